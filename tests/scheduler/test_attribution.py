"""Whose fault a failure is. The outcome and code are varied, since they must not be what decides."""

import pytest

from benchmarks.provider_faults import neighbour, split_is_lost
from evalfarm_core.model.jobs import PROBE, Job, Step
from evalfarm_core.protocol.broker import Limits
from evalfarm_scheduler.orders.queue import JobQueue
from evalfarm_scheduler.pacing.endpoints import Endpoints
from tests.support import virtual_farm
from tests.support.virtual_farm import VirtualFarm, make_settings
from tests.support.virtual_provider import (
    FILTERED,
    NO_CONNECTION,
    OVERLOADED,
    SERVER_ERROR,
    Answer,
    throttled,
)

LIMITED = {"requests_per_minute": 600}
REFUSED = Answer("fault", "request_refused", words="Ledger 7 is frozen.")
TOO_LARGE = REFUSED._replace(outcome="impossible", code="request_too_large")
FAILURES = [
    SERVER_ERROR,
    REFUSED,
    OVERLOADED,
    throttled(1),
    throttled(3600),
    Answer("blocked", "bad_credentials"),
    Answer("blocked", "unknown_model"),
    Answer("fault", "timeout", "unknown", seconds=8),
    TOO_LARGE,
]


@pytest.fixture(autouse=True)
def fewer_ticks(monkeypatch):
    monkeypatch.setattr(virtual_farm, "TICK_SECONDS", 0.1)


def calls_of(farm, run, episode):
    return [each for each in farm.provider.log if (each.ask.run, each.ask.episode) == (run.name, episode)]


@pytest.mark.parametrize("answer", FAILURES, ids=lambda answer: answer.code)
@pytest.mark.parametrize("cases", [1, 20])
def test_a_case_that_always_fails_goes_missing_and_pauses_nobody(answer, cases):
    farm = VirtualFarm(make_settings(LIMITED, run={"max_attempts": 2, "stall_seconds": 40}))
    run, other = farm.submit(cases, arms=2), farm.submit(40)
    farm.provider.rule = lambda ask: answer if ask.run == run.name and ask.episode in (0, 1) else None
    assert farm.finish(other) < 18
    farm.finish(run, seconds=200)
    assert (run.missing(), other.missing()) == ({0: answer.code, 1: answer.code}, {})
    assert len(farm.provider.probes) <= 8


@pytest.mark.parametrize("answer", [SERVER_ERROR, throttled(1), FAILURES[5]], ids=lambda answer: answer.code)
def test_the_default_attempts_spread_over_two_to_three_minutes_which_is_no_stall(answer):
    farm = VirtualFarm(make_settings(run={"stall_seconds": 20, "outage_seconds": 10}))
    farm.provider.rule = lambda ask: answer if ask.episode == 0 else None
    run = farm.submit(1)
    farm.advance(100)
    assert run.progress.waiting_for.startswith("failed calls to be tried again: the next in")
    farm.finish(run)
    times = [each.time for each in calls_of(farm, run, 0)]
    assert 120 < times[-1] - times[0] < 180
    assert len(run.attempts()) == 5
    assert run.calls == farm.provider.billed <= 6


@pytest.mark.parametrize("answer", [REFUSED, throttled()], ids=lambda answer: answer.code)
def test_many_cases_that_always_fail_at_the_end_of_a_pack_go_missing(answer):
    farm = VirtualFarm(make_settings(LIMITED, run={"max_attempts": 2, "outage_seconds": 30}))
    farm.provider.rule = lambda ask: answer if ask.episode >= 20 else None
    run = farm.submit(40)
    farm.finish(run)
    assert set(run.missing()) == set(range(20, 40))


@pytest.mark.parametrize("interruption", ["pause", "new scheduler"])
def test_attempts_are_not_given_back(interruption):
    farm = VirtualFarm()
    farm.provider.rule = lambda ask: SERVER_ERROR if ask.episode == 0 else None
    run = farm.submit(3)
    farm.advance(20)
    if interruption == "pause":
        run.pause()
        farm.advance(2)
        run.resume()
    else:
        farm.schedulers[0].kill()
        farm.add_scheduler()
    farm.finish(run)
    assert len(calls_of(farm, run, 0)) == 5


def test_a_neighbour_keeps_its_rate_beside_a_case_that_is_always_throttled():
    assert neighbour(None, 0) >= 0.9


@pytest.mark.parametrize(
    "answer", [throttled(), throttled(10), OVERLOADED._replace(limits=Limits(retry_after=10))]
)
@pytest.mark.parametrize("limit", [600, None])
def test_a_run_whose_every_case_is_refused_pauses_and_starves_no_neighbour(answer, limit):
    farm = VirtualFarm(make_settings({"requests_per_minute": limit, "max_in_flight": 8}), requests=limit)
    run = farm.submit(10_000)
    farm.advance(10)
    alone = len(farm.provider.served("done", run=run.name)) / 10
    farm.provider.rule = lambda ask: answer if ask.run != run.name and ask.episode != PROBE else None
    refused = farm.submit(40)
    farm.advance(70)
    assert len(farm.provider.served("done", run=run.name, since=60)) / 20 > 0.8 * alone
    assert (farm.halted(refused, seconds=120).code, refused.progress.missing) == ("provider_unavailable", 0)


@pytest.mark.parametrize("cases", [1, 20])
def test_filtered_replies_are_results_once_a_probe_is_answered(cases):
    farm = VirtualFarm(make_settings(LIMITED))
    farm.provider.rule = lambda ask: FILTERED if ask.role == "actor" and ask.episode != PROBE else None
    run = farm.submit(cases)
    assert farm.finish(run) < 20
    assert (run.missing(), farm.provider.billed_jobs, run.calls) == ({}, 2 * cases, farm.provider.billed)


def test_looking_through_the_lanes_adds_none_for_a_job_that_is_not_released_yet():
    farm = VirtualFarm()
    queue = JobQueue(farm.submit(1).order, Endpoints(farm.settings))
    queue.open(Job(0, 1, None), Step(None, 0))
    assert [lane.role for lane in queue.lanes.values() if queue.has_jobs(lane)] == [None]


def test_the_rate_that_one_cases_429_taught_is_dropped_when_that_case_is_refused_again():
    farm = VirtualFarm()
    farm.provider.rule = lambda ask: throttled() if ask.episode == 0 else None
    run = farm.submit(2000)
    farm.run_until(lambda: len(calls_of(farm, run, 0)) == 2)
    farm.advance(1.5)
    assert len(calls_of(farm, run, 0)) <= 3
    assert {pool.source for pool in run.progress.pools} == {"none"}


@pytest.mark.parametrize("seed", range(3))
def test_a_brief_partial_outage_loses_no_split(seed):
    assert not split_is_lost(seed)


def test_a_partial_outage_that_outlasts_the_backoff_loses_nothing():
    farm = VirtualFarm(make_settings({"requests_per_minute": 120}))
    farm.provider.rule = lambda ask: SERVER_ERROR if farm.random.random() < 0.5 else None
    run = farm.submit(150)
    farm.finish(run, seconds=2000)
    assert run.missing() == {}
    assert max(len(calls_of(farm, run, episode)) for episode in range(150)) > 7


@pytest.mark.parametrize(
    "answer",
    [
        REFUSED,
        REFUSED._replace(outcome="blocked", code="account_blocked"),
        TOO_LARGE,
        FILTERED._replace(words=REFUSED.words),
    ],
)
@pytest.mark.parametrize(("cases", "start"), [(1, 0), (5, 0), (50, 0), (50, 3)])
def test_a_refused_account_pauses_with_the_providers_words_and_blames_no_episode(answer, cases, start):
    farm = VirtualFarm(make_settings(LIMITED, run={"max_attempts": 1, "outage_seconds": 10}))
    farm.provider.rule = lambda ask: answer if farm.timeline.now >= start else None
    run = farm.submit(cases)
    assert 'The provider said: "Ledger 7 is frozen."' in farm.halted(run, seconds=20).message
    farm.provider.rule = lambda ask: None
    run.resume()
    farm.finish(run)
    assert len(run.attempts()) == 2 * cases


def test_a_slow_probe_is_no_outage():
    farm = VirtualFarm(make_settings(run={"max_attempts": 1, "outage_seconds": 5}), probe_latency=30)
    farm.provider.rule = lambda ask: Answer("blocked", "bad_credentials") if ask.episode == 0 else None
    run = farm.submit(1)
    farm.finish(run)
    assert run.missing() == {0: "bad_credentials"}


def test_requests_that_are_really_too_large_are_sent_once_however_many_there_are():
    farm = VirtualFarm(make_settings(LIMITED))
    farm.provider.rule = lambda ask: TOO_LARGE if ask.episode != PROBE else None
    run = farm.submit(20)
    assert farm.finish(run) < 20
    assert (len(run.missing()), len(farm.provider.served("impossible"))) == (20, 20)


def test_a_second_actor_model_whose_every_job_fails_pauses_the_run():
    farm = VirtualFarm(make_settings(LIMITED, run={"max_attempts": 2, "outage_seconds": 10}))
    actor = farm.settings.model("actor")
    farm.provider.rule = lambda ask: REFUSED if ask.model == "cheap" and ask.episode != PROBE else None
    run = farm.submit(8, actors=[actor, actor.model_copy(update={"name": "cheap"})])
    assert "main/cheap" in farm.halted(run, seconds=60).message


def test_one_case_that_is_always_refused_for_credit_goes_missing():
    farm = VirtualFarm(make_settings(LIMITED, run={"max_attempts": 2}))
    farm.provider.rule = lambda ask: Answer("blocked", "quota_exhausted") if ask.episode == 3 else None
    farm.finish(run := farm.submit(10))
    assert run.missing() == {3: "quota_exhausted"}


def test_credit_that_covers_only_a_probe_is_used_up():
    farm = VirtualFarm(make_settings(LIMITED, run={"max_attempts": 1}))
    spent = Answer("blocked", "quota_exhausted")
    farm.provider.rule = lambda ask: spent if ask.episode != PROBE and farm.provider.billed > 10 else None
    run = farm.submit(50)
    assert (farm.halted(run, seconds=15).code, run.progress.missing) == ("quota_exhausted", 0)


def test_a_run_at_a_dead_address_does_not_slow_one_at_the_corrected_address():
    farm = VirtualFarm(make_settings(LIMITED, run={"outage_seconds": 20}, base_url="http://127.0.0.1:2/v1"))
    farm.provider.rule = lambda ask: NO_CONNECTION if ":2/" in ask.address else None
    dead = farm.submit(50)
    farm.advance(3)
    farm.settings = make_settings(LIMITED, run={"outage_seconds": 20})
    assert farm.finish(farm.submit(50)) < 8
    assert "base_url of [providers.main] has changed" in farm.halted(dead).message


def test_an_outage_that_another_run_met_pauses_no_run_that_has_not_tried():
    farm = VirtualFarm(make_settings(run={"outage_seconds": 5}))
    farm.provider.rule = lambda ask: NO_CONNECTION if ask.role == "judge" else None
    farm.halted(first := farm.submit(1))
    first.pause()
    farm.provider.rule = lambda ask: Answer("done", "", "yes", seconds=10) if ask.role == "actor" else None
    farm.finish(farm.submit(1))


def test_a_second_served_model_pauses_the_run_and_its_replies_are_asked_for_again():
    farm = VirtualFarm(make_settings(LIMITED))
    farm.provider.served_name = lambda ask: (
        "other" if ask.role == "judge" and ask.episode >= 10 else ask.model
    )
    run = farm.submit(200)
    reason = farm.halted(run)
    assert (reason.code, 'served_as = ["judge", "other"]' in reason.message) == ("model_changed", True)
    assert farm.provider.billed < 80
    farm.schedulers[0].kill()
    farm.add_scheduler()
    run.resume()
    assert farm.halted(run).code == "model_changed"
    farm.advance(5)
    farm.provider.served_name = lambda ask: ask.model
    run.resume()
    farm.finish(run)
    assert (run.missing(), {each.served for each in run.attempts()}) == ({}, {"actor", "judge"})
    assert run.calls == farm.provider.billed > 400


def test_two_arms_that_ask_for_one_model_are_not_served_by_two():
    farm = VirtualFarm(make_settings(LIMITED))
    run = farm.submit(100, arms=2)
    farm.provider.served_name = lambda ask: f"name-{ask.role == 'actor' and run.order.slot(ask.episode).arm}"
    assert (farm.halted(run).code, farm.provider.billed < 60) == ("model_changed", True)


def test_blank_names_listed_names_and_another_arms_name_pause_nothing():
    farm = VirtualFarm(make_settings(role={"served_as": ["a", "b"]}))
    actor = farm.settings.model("actor")
    farm.provider.served_name = lambda ask: "c" if ask.model == "cheap" else ("a", "b", "")[ask.episode % 3]
    run = farm.submit(10, actors=[actor, actor.model_copy(update={"name": "cheap", "served_as": ()})])
    farm.finish(run)
    assert run.missing() == {}


def test_a_retry_after_an_unusable_reply_is_told_what_was_wrong_and_differs_after_a_repair_too():
    farm = VirtualFarm(make_settings(run={"max_attempts": 3}))
    farm.provider.rule = lambda ask: Answer("unusable", "wrong_criteria", "yes") if ask.step else None
    farm.finish(run := farm.submit(1))
    for _ in range(2):
        farm.schedulers[-1].kill()
        farm.schedulers.append(farm.add_scheduler())
        run.resume(repair=True)
        farm.finish(run)
    told = [batch.jobs[0].unusable for batch in farm.broker.sent if batch.role == "judge"]
    assert told == [("wrong_criteria",) * earlier for earlier in range(9)]
