from collections import Counter

import pytest

from evalfarm_core.model.jobs import PROBE
from tests.support.virtual_farm import VirtualFarm, make_settings
from tests.support.virtual_provider import NO_CONNECTION, OVERLOADED, SERVER_ERROR, Answer, throttled

UNREADABLE = Answer("unusable", "unreadable_reply", "yes")


def farm_with(rule, **run):
    farm = VirtualFarm(make_settings({"requests_per_minute": 1200, "api_key_env": "MAIN_KEY"}, run=run))
    farm.provider.rule = rule
    return farm


def failing(answer, *episodes, role="judge"):
    return lambda ask: answer if ask.role == role and ask.episode in episodes else None


def failures(run):
    return Counter(each.episode for each in run.attempts() if each.outcome != "done")


@pytest.mark.parametrize("answer", [SERVER_ERROR, UNREADABLE], ids=lambda answer: answer.outcome)
@pytest.mark.parametrize("cases", [2, 60])
def test_jobs_that_fail_where_others_succeed_use_up_their_attempts(answer, cases):
    farm = farm_with(failing(answer, 1), max_attempts=3)
    run = farm.submit(cases)
    farm.finish(run, seconds=15)
    assert run.missing() == {1: answer.code}
    assert failures(run) == {1: 3}
    assert len(farm.provider.served(answer.outcome)) == 3


def test_a_lone_failing_job_goes_missing_only_after_one_probe_is_answered():
    farm = farm_with(failing(SERVER_ERROR, 0, role="actor"), max_attempts=2)
    run = farm.submit(1)
    farm.finish(run)
    assert run.missing() == {0: "server_error"}
    assert [each.ask.episode for each in farm.provider.log] == [0, 0, PROBE]
    assert run.calls == 1


def test_a_job_that_cannot_be_done_is_not_asked_again():
    farm = farm_with(failing(Answer("impossible", "request_refused"), 2))
    run = farm.submit(5)
    farm.finish(run)
    assert run.missing() == {2: "request_refused"}
    assert len(farm.provider.log) == 10


def test_a_flaky_provider_is_paid_once_a_job_and_its_faults_are_in_the_manifest():
    farm = farm_with(lambda ask: SERVER_ERROR if farm.random.random() < 0.1 else None, max_attempts=8)
    run = farm.submit(300)
    farm.finish(run)
    assert run.missing() == {}
    assert run.calls == farm.provider.billed == 600
    assert failures(run).total() == len(farm.provider.served("fault")) > 30


@pytest.mark.parametrize(
    "answer", [SERVER_ERROR, NO_CONNECTION, OVERLOADED], ids=lambda answer: answer.outcome
)
@pytest.mark.parametrize(("cases", "start"), [(1, 0), (6, 0), (200, 0), (200, 4)])
def test_an_outage_costs_no_attempts(answer, cases, start):
    farm = farm_with(lambda ask: answer if start <= farm.timeline.now < start + 20 else None, max_attempts=1)
    run = farm.submit(cases)
    farm.advance(start + 15)
    assert "to answer again" in run.progress.waiting_for
    assert farm.finish(run) < 25
    assert failures(run) == {}
    assert len(farm.provider.served(answer.outcome)) < 60


@pytest.mark.parametrize(
    "answer", [SERVER_ERROR, NO_CONNECTION, OVERLOADED], ids=lambda answer: answer.outcome
)
def test_a_long_outage_pauses_the_run_and_a_resume_finishes_it(answer):
    farm = farm_with(lambda ask: answer if ask.role == "judge" else None, outage_seconds=20, max_attempts=2)
    run = farm.submit(1000)
    halt = farm.halted(run, seconds=27)
    assert halt.code == "provider_unavailable"
    assert "judge" in halt.message
    assert farm.provider.billed < 100
    farm.provider.rule = lambda ask: None
    run.resume()
    farm.run_until(lambda: run.progress.finished > 100, 12)
    assert (run.halt, run.progress.missing) == (None, 0)


def test_every_job_failing_is_an_outage_even_if_probes_are_answered():
    farm = farm_with(
        lambda ask: None if ask.episode == PROBE else SERVER_ERROR, outage_seconds=20, max_attempts=2
    )
    run = farm.submit(12)
    assert farm.halted(run).code == "provider_unavailable"
    assert run.progress.missing == 0


def test_failing_jobs_at_the_start_of_a_pack_do_not_hide_the_good_ones_behind_them():
    farm = farm_with(failing(SERVER_ERROR, *range(10), role="actor"), max_attempts=2)
    farm.settings = make_settings(run={"max_attempts": 2})
    run = farm.submit(30)
    farm.finish(run)
    assert run.missing() == dict.fromkeys(range(10), "server_error")


def test_spent_quota_pauses_the_run_keeps_what_was_paid_for_and_a_resume_finishes_it():
    blocked = Answer("blocked", "quota_exhausted")
    farm = farm_with(lambda ask: blocked if farm.provider.billed >= 20 else None)
    run = farm.submit(50)
    halt = farm.halted(run)
    assert halt.code == "quota_exhausted"
    assert "resume" in halt.message
    farm.advance(5)
    sent = len(farm.provider.log)
    farm.advance(30)
    assert (len(farm.provider.log), run.calls) == (sent, 20)
    farm.provider.rule = lambda ask: None
    run.resume()
    farm.finish(run)
    assert (failures(run), farm.provider.billed_jobs) == ({}, 100)


@pytest.mark.parametrize(
    ("code", "named"),
    [("unknown_model", '"judge"'), ("bad_credentials", "MAIN_KEY"), ("missing_key", "MAIN_KEY")],
)
def test_a_judge_that_cannot_be_called_pauses_the_run_within_a_few_calls(code, named):
    farm = VirtualFarm(make_settings({"api_key_env": "MAIN_KEY"}))
    farm.provider.rule = lambda ask: Answer("blocked", code) if ask.role == "judge" else None
    run = farm.submit(1000)
    halt = farm.halted(run)
    farm.advance(10)
    assert halt.code == code
    assert named in halt.message
    assert "judge" in halt.message
    assert farm.provider.billed <= 8


def test_a_halt_outlives_the_scheduler_that_made_it():
    farm = farm_with(lambda ask: Answer("blocked", "quota_exhausted"))
    run = farm.submit(5)
    halt = farm.halted(run)
    farm.advance(2)
    sent = len(farm.provider.log)
    farm.schedulers[0].kill()
    farm.add_scheduler()
    farm.advance(15)
    assert (run.halt, len(farm.provider.log)) == (halt, sent)


@pytest.mark.parametrize("retry_after", [None, 86_400])
def test_endless_throttling_pauses_the_run_and_a_resume_tries_again(retry_after):
    farm = farm_with(lambda ask: throttled(retry_after), stall_seconds=90)
    run = farm.submit(5)
    halt = farm.halted(run, seconds=95)
    assert halt.code == "stalled"
    assert "main/actor" in halt.message
    assert len(farm.provider.log) < 50
    farm.provider.rule = lambda ask: None
    run.resume()
    farm.finish(run, seconds=20)
    assert failures(run) == {}


def test_a_wait_longer_than_a_stall_pauses_at_once_and_a_shorter_one_is_sat_through():
    farm = farm_with(lambda ask: throttled(7200))
    run = farm.submit(5)
    assert "120 min" in farm.halted(run, seconds=6).message
    farm.provider.rule = lambda ask: throttled(100)
    run.resume()
    farm.advance(3)
    farm.provider.rule = lambda ask: None
    farm.finish(run, seconds=120)
    assert failures(run) == {}


def test_a_run_without_workers_says_so_and_pauses():
    farm = VirtualFarm(make_settings(run={"outage_seconds": 10}), workers=0)
    run = farm.submit(5)
    farm.advance(5)
    assert run.progress.waiting_for.startswith("workers")
    assert farm.halted(run, seconds=10).code == "no_workers"
    farm.add_worker()
    run.resume()
    farm.finish(run)


def test_a_run_whose_first_episodes_all_go_missing_is_given_up_and_can_be_repaired():
    farm = VirtualFarm(make_settings(run={"max_attempts": 1}), latency=0.05)
    farm.provider.rule = lambda ask: UNREADABLE if ask.role == "judge" else None
    run = farm.submit(1500)
    farm.finish(run)
    codes = Counter(run.missing().values())
    assert 64 <= codes["unreadable_reply"] <= 72
    assert codes["unreadable_reply"] + codes["not_run"] == 1500
    farm.provider.rule = lambda ask: None
    run.resume(repair=True)
    farm.finish(run)
    assert run.missing() == {}
    assert len(farm.provider.served("done")) == 3000


def test_a_repair_runs_only_what_is_missing_with_fresh_attempts():
    farm = farm_with(failing(UNREADABLE, 3, 4), max_attempts=2)
    run = farm.submit(10)
    farm.finish(run)
    run.pause()
    farm.advance(1)
    farm.provider.rule, before = failing(UNREADABLE, 4), len(farm.provider.log)
    run.resume(repair=True)
    farm.finish(run)
    assert sorted((each.ask.episode, each.ask.role) for each in farm.provider.log[before:]) == [
        (3, "judge"),
        (4, "judge"),
        (4, "judge"),
    ]
    assert run.missing() == {4: "unreadable_reply"}
