"""Each test breaks the product in one way, to show that the simulation would notice."""

import pytest

from evalfarm_core.errors import Unreachable
from evalfarm_core.model.increments import Increment
from evalfarm_core.model.results import Execution
from evalfarm_gate.policy.schedule import Schedule
from evalfarm_gate.policy.suspects import Screen
from evalfarm_gate.project import ledger, pointer
from evalfarm_gate.runs import control, steps
from evalfarm_gate.runs.course import next_move
from evalfarm_gate.runs.kinds.paired import Look
from evalfarm_gate.runs.promotion import holdout_queue
from evalfarm_gate.runs.state import Spec, Verdict
from evalfarm_gate.runs.submitting import submission
from evalfarm_gate.scoring import marking
from evalfarm_gate.scoring.gaps import GapCount
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders import backoff
from evalfarm_scheduler.orders.budget import Budget
from evalfarm_scheduler.orders.lane_health import LaneHealth
from evalfarm_scheduler.orders.recorder import Recorder
from evalfarm_scheduler.orders.served_models import ServedModels
from evalfarm_scheduler.orders.state import OrderTally
from evalfarm_scheduler.pacing.circuit_breaker import Charge, CircuitBreaker
from evalfarm_scheduler.pacing.endpoints import Endpoint
from evalfarm_storage.memory import MemoryBackend
from evalfarm_worker.jobs import loading
from evalfarm_worker.outcomes import NoResult
from tests.simulation import provider_faults, scenarios
from tests.simulation.histories import seeds_of, stormy
from tests.simulation.marker import reply_in
from tests.simulation.models import PRIVATE
from tests.simulation.observer import Violation


@pytest.fixture
def wrap(monkeypatch):
    """Replaces a function by one that is handed the real one first."""

    def replace(owner, name, mutant):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: mutant(real, *given, **named))

    return replace


def broken_rule(scenario):
    for seed in seeds_of(scenario):
        try:
            stormy(seed)
        except Violation as violation:
            return violation.rule
    return None


def write_blindly(wrap, ref):
    def replace(real, backend, key, data, version):
        return real(backend, key, data, backend.read(key).version if key.endswith(f"/{ref}") else version)

    wrap(MemoryBackend, "replace", replace)


def test_consuming_a_holdout_after_ordering_it_is_caught(wrap):
    record = Look.record
    wrap(Look, "record", lambda real, look, run: {} if look.split == "holdout" else real(look, run))
    wrap(steps, "_collect", lambda real, run: (record(next_move(run), run), real(run))[1])
    assert broken_rule(scenarios.promotion) == "consume, then run"


def test_checking_a_holdout_only_at_submission_is_caught(wrap):
    wrap(ledger, "record", lambda real, store, entry, check=None: real(store, entry))
    assert broken_rule(scenarios.race_on_overlapping_holdouts) == "a holdout is used once"


def test_two_holdouts_at_once_are_caught(wrap):
    wrap(holdout_queue, "run_ahead", lambda *_: None)
    assert broken_rule(scenarios.race_on_different_holdouts) == "one holdout at a time"


def test_drawing_a_spent_family_is_caught(wrap):
    wrap(ledger, "used", lambda *_: iter(()))
    assert broken_rule(scenarios.portions) == "a holdout is used once"


def test_running_a_swapped_model_on_the_incumbents_is_caught(wrap):
    wrap(Spec, "actor_of", lambda _, spec, revision: spec.models["actor"])
    assert broken_rule(scenarios.model_swap) == "missing is never scored"


def test_a_ledger_without_compare_and_swap_is_caught(wrap):
    write_blindly(wrap, "ledger")
    assert broken_rule(scenarios.race_on_one_holdout) == "the ledger only grows"


def test_a_pointer_without_compare_and_swap_is_caught(wrap):
    write_blindly(wrap, "pointer")
    assert broken_rule(scenarios.race_on_validation_alone) == "one winner"


def test_a_promotion_over_a_generation_that_was_not_evaluated_is_caught(wrap):
    def promote(real, project, _, revision, **rest):
        return real(project, pointer.active(project.store).number, revision, **rest)

    wrap(pointer, "promote", promote)
    assert broken_rule(scenarios.race_on_validation_alone) == "one winner"


def test_moving_the_pointer_before_the_verdict_is_durable_is_caught(wrap):
    def step(real, run):
        verdict = next_move(run) if run.stage("holdout") and run.state.stages[-1].report else None
        if isinstance(verdict, Verdict) and verdict.status == "accepted":
            digest = run.project.store.put(verdict)
            pointer.promote(
                run.project,
                0,
                verdict.candidate,
                run=run.id,
                verdict=digest,
                by="user",
                basis=pointer.Basis(),
            )
        return real(run)

    wrap(steps, "step", step)
    assert broken_rule(scenarios.promotion) == "verdict, then pointer"


def test_taking_a_duplicate_for_a_second_result_is_caught(wrap):
    wrap(OrderTally, "awaits", lambda _, tally, attempt: tally.is_open(attempt.episode))
    assert broken_rule(scenarios.promotion) == "one job, one result"


def test_accepting_the_judgment_of_a_duplicate_is_caught(wrap):
    async def latest(real, name, role, job, inputs):
        if job.after is None:
            return await real(name, role, job, inputs)
        segments = inputs.segments_of(name)
        try:
            entries = [entry for digest in segments.digests() for entry in segments.get(digest).entries]
        except Unreachable:
            raise NoResult("returned", "store_away") from None
        twins = [
            entry.body
            for entry in entries
            if (entry.attempt.episode, entry.attempt.step) == (job.episode, job.step - 1)
            and isinstance(entry.body, Execution)
        ]
        return [
            Increment(
                job.after, job.step - 1, max(twins, key=lambda twin: reply_in(twin.model_dump())["serial"])
            )
        ]

    wrap(loading, "_results_before", latest)
    assert broken_rule(scenarios.promotion) == "the judge graded the chosen execution"


def test_sending_the_judge_before_the_choice_is_journaled_is_caught(wrap):
    def result(real, recorder, attempt):
        real(recorder, attempt)
        while recorder._unjournaled:
            recorder._queue.release(recorder._unjournaled.pop())

    wrap(Recorder, "result", result)
    assert broken_rule(scenarios.promotion) == "chosen before it is built on"


def test_dropping_a_missing_episode_from_the_score_is_caught(wrap):
    wrap(GapCount, "add", lambda *_: None)
    assert broken_rule(scenarios.repair) == "missing is never scored"


def test_accepting_before_every_family_has_run_is_caught(wrap):
    wrap(Schedule, "_steps", lambda real, *given: [real(*given)[0]._replace(accepting=True)])
    wrap(Screen, "in_doubt", lambda *_: [])
    assert broken_rule(scenarios.sequential) == "verdicts follow from judgments"


def test_a_wrong_score_is_caught(wrap):
    wrap(marking, "_grade", lambda real, case, graded: real(case, graded)._replace(total=9))
    assert broken_rule(scenarios.promotion) == "scores follow from judgments"


def test_repairing_an_unsealed_holdout_is_caught(wrap):
    wrap(control, "is_repairable", lambda _, run: run.state.status == "invalid")
    assert broken_rule(scenarios.repair) == "an end is final"


def test_a_cap_that_overlooks_calls_in_flight_is_caught(wrap):
    for name in ("reserve", "release"):
        wrap(Budget, name, lambda *_: None)
    assert broken_rule(scenarios.caps) == "caps are hard"


def test_a_key_that_starts_two_runs_is_caught(wrap):
    wrap(submission, "submit", lambda real, project, request, *rest: real(project, _keyless(request), *rest))
    assert broken_rule(scenarios.resubmission) == "one key, one run"


def test_a_resumed_run_that_nobody_is_told_of_is_caught(wrap):
    wrap(control, "post", lambda *_: None)
    assert broken_rule(scenarios.caps) == "liveness"


def test_text_in_a_message_is_caught(wrap):
    wrap(Context, "new_id", lambda real, context: real(context) + PRIVATE)
    assert broken_rule(scenarios.promotion) == "messages carry ids"


def test_blaming_a_job_for_a_refused_account_is_caught(wrap):
    wrap(CircuitBreaker, "charge", lambda *_, **__: Charge(0, 0, fault="job"))
    wrap(LaneHealth, "failed", lambda *_: None)
    wrap(backoff, "attempts_allowed", lambda *_: 1)
    assert broken_rule(provider_faults.refused_account) == "nothing is lost"


def test_pausing_for_one_cases_fault_is_caught(wrap):
    def failed(real, endpoint, call, *rest):
        real(endpoint, call._replace(demand=call.demand._replace(is_probe=True)), *rest)

    wrap(Endpoint, "_failed", failed)
    # Whichever is noticed first: the false pause, or that resuming never ends the run.
    assert broken_rule(provider_faults.sticky_case) in ("pauses are true", "liveness")


def test_a_dead_address_that_holds_back_its_whole_pool_is_caught(wrap):
    def failed(real, endpoint, call, attempt, now):
        real(endpoint, call, attempt, now)
        endpoint.pool.hold(4, now)

    wrap(Endpoint, "_failed", failed)
    assert broken_rule(provider_faults.dead_address) == "no neighbour starves"


def test_taking_a_second_models_reply_for_a_result_is_caught(wrap):
    wrap(ServedModels, "accepts", lambda *_: True)
    assert broken_rule(provider_faults.changing_names) == "one model an arm"


def _keyless(request):
    return request.model_copy(update={"key": None, "force": True})
