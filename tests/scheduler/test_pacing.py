import pytest

from benchmarks.provider_faults import promotion, slow_reply
from tests.support.virtual_farm import VirtualFarm, make_settings
from tests.support.virtual_fleet import PlainEpisodes
from tests.support.virtual_provider import OVERLOADED, Answer, throttled

LIMITED = {"requests_per_minute": 1200}


def used(farm, calls_a_second):
    """The share of one model's allowance, from the first call to the last reply."""
    done = farm.provider.served("done")
    busy = max(each.time + each.answer.seconds for each in done) - farm.provider.log[0].time
    return len(done) / 2 / calls_a_second / busy


def busiest_second(served):
    times = [each.time for each in served]
    return max(sum(start <= time < start + 1 for time in times) for start in times)


def test_three_runs_use_the_allowance_for_two_minutes_and_are_never_refused():
    farm = VirtualFarm(make_settings(LIMITED), workers=3, requests=1200)
    farm.finish(*(farm.submit(800) for _ in range(3)))
    assert used(farm, 20) >= 0.97
    assert farm.provider.throttled_share == 0


@pytest.mark.parametrize(
    ("provider", "role"),
    [
        ({"tokens": 150_000}, None),
        ({"tokens": 600_000}, {"max_tokens": 1000}),
        ({"output_tokens": 60_000}, None),
    ],
    ids=["prompt", "cap larger than the prompt", "output"],
)
def test_a_token_limit_from_headers_is_used_and_kept(provider, role):
    farm = VirtualFarm(make_settings(role=role), **provider)
    run = farm.submit(400)
    farm.finish(run)
    assert used(farm, 10) >= 0.9
    assert farm.provider.throttled_share <= 0.01
    assert {pool.source for pool in run.progress.pools} == {"headers"}


def test_a_provider_that_saves_up_little_is_not_met_with_a_burst_after_each_wait():
    farm = VirtualFarm(make_settings(LIMITED), requests=1200, burst_seconds=0.25)
    farm.finish(farm.submit(1200))
    assert used(farm, 20) >= 0.9
    assert farm.provider.throttled_share <= 0.01


def test_the_lower_of_settings_and_headers_holds():
    farm = VirtualFarm(make_settings({"requests_per_minute": 300}), requests=1200)
    run = farm.submit(100)
    farm.advance(10)
    assert run.progress.waiting_for.startswith("the request limit of pool main/")
    farm.finish(run)
    assert busiest_second(farm.provider.served("done", role="actor")) <= 7
    assert (run.progress.pools[0].source, run.progress.pools[0].requests_per_minute) == ("settings", 300)


def test_a_limit_changed_in_the_settings_takes_effect_mid_run():
    farm = VirtualFarm(make_settings({"requests_per_minute": 60}))
    run = farm.submit(200)
    farm.advance(10)
    farm.settings = make_settings(LIMITED)
    assert farm.finish(run) < 14


def test_models_that_name_one_pool_share_its_limit():
    farm = VirtualFarm(make_settings({"requests_per_minute": 600, "pool": "account"}))
    assert 20 < farm.finish(farm.submit(100)) < 24


def test_sixty_a_minute_enforced_by_the_second_is_never_refused():
    farm = VirtualFarm(make_settings({"requests_per_minute": 60}), requests=60)
    farm.finish(farm.submit(40))
    assert used(farm, 1) >= 0.9
    assert farm.provider.throttled_share == 0


def test_max_in_flight_is_never_passed():
    farm = VirtualFarm(make_settings({"max_in_flight": 3}), max_in_flight=3)
    farm.finish(farm.submit(60))
    assert farm.provider.throttled_share == 0


@pytest.mark.parametrize(
    ("provider", "cases", "rate", "least_used", "most_refused"),
    [
        ({"requests": 1200}, 600, 20, 0.9, 0.03),
        ({"requests": 1200, "rejections_count": True}, 400, 20, 0.85, 0.03),
        ({"requests": 60}, 120, 1, 0.6, 0.08),
        ({"requests": 120, "fixed_window": True}, 600, 2, 0.85, 0.1),
        ({"requests": 300, "burst_seconds": 60}, 700, 5, 1, 0.05),
        ({"max_in_flight": 10}, 400, 20, 0.65, 0.04),
        ({"max_in_flight": 4}, 300, 8, 0.7, 0.02),
    ],
    ids=["bucket", "refusals count", "slow", "fixed window", "deep bucket", "connections", "few connections"],
)
def test_a_limit_that_is_not_announced_is_learned(provider, cases, rate, least_used, most_refused):
    farm = VirtualFarm(headers=False, **provider)
    run = farm.submit(cases)
    farm.finish(run)
    assert used(farm, rate) >= least_used
    assert farm.provider.throttled_share <= most_refused
    assert len(run.attempts()) == 2 * cases


def test_someone_else_on_the_key_lowers_the_rate_and_it_recovers_when_they_leave():
    farm = VirtualFarm(make_settings(LIMITED), requests=600, headers=False)
    run = farm.submit(5000)
    farm.advance(25)
    assert farm.provider.throttled_share < 0.04
    assert run.progress.pools[0].source == "learned"
    farm.provider.requests = 1200
    farm.advance(45)
    assert len(farm.provider.served("done", role="actor", since=65)) >= 95


@pytest.mark.parametrize(("share", "seed"), [(0.05, 0), (0.1, 1), (0.2, 0), (0.2, 1)])
def test_refusals_that_no_rate_would_avoid_do_not_stall_the_run(share, seed):
    farm = VirtualFarm(seed=seed)
    farm.provider.rule = lambda ask: throttled() if farm.random.random() < share else None
    farm.finish(farm.submit(300), seconds=150)


def test_a_low_limit_is_not_taken_for_noise():
    farm = VirtualFarm(seed=4, requests=20, latency=3, headers=False)
    farm.advance(1)
    farm.finish(farm.submit(50))
    assert farm.provider.throttled_share <= 0.16


def test_an_unlimited_fast_provider_is_soon_at_hundreds_of_calls_a_second():
    farm = VirtualFarm(latency=0.05)
    farm.advance(1)
    farm.submit(2000)
    farm.advance(2)
    assert len(farm.provider.served("done", since=2)) >= 500
    assert farm.workers[0].most_held <= farm.workers[0].max_in_flight


def test_one_retry_after_holds_every_worker_and_run():
    farm = VirtualFarm(make_settings(LIMITED), workers=4, requests=1200)
    runs = [farm.submit(150), farm.submit(150)]
    farm.advance(5)
    refusals = iter([throttled(retry_after=3)])
    farm.provider.rule = lambda ask: next(refusals, None) if ask.role == "actor" else None
    farm.advance(2)
    assert "main/actor, which refused a call" in runs[0].progress.waiting_for
    farm.finish(*runs)
    (refusal,) = farm.provider.served("throttled")
    after = farm.provider.served("done", role="actor", since=refusal.time + 0.15)
    assert after[0].time >= refusal.time + 3
    assert len(farm.provider.served("done", role="actor", since=12)) > 0
    assert farm.timeline.now < 24


@pytest.mark.parametrize("seconds", [0.8, 1.2, 2])
def test_a_stalled_fleet_does_not_burst_when_it_wakes(seconds):
    farm = VirtualFarm(make_settings(LIMITED), requests=1200)
    run = farm.submit(200)
    farm.advance(5)
    farm.workers[0].frozen = True
    farm.advance(seconds)
    assert sum(len(batch.jobs) for batch in farm.broker.batches if batch.role == "actor") < 20
    farm.workers[0].frozen = False
    farm.finish(run)
    assert farm.provider.throttled_share == 0


def test_random_overload_loses_no_episode_and_teaches_no_limit():
    farm = VirtualFarm(make_settings(run={"max_attempts": 2}))
    farm.provider.rule = lambda ask: OVERLOADED if farm.random.random() < 0.3 else None
    run = farm.submit(100)
    farm.finish(run)
    assert run.missing() == {}
    assert {pool.source for pool in run.progress.pools} == {"none"}


def test_a_request_larger_than_the_whole_token_limit_is_missing_at_once():
    episodes = PlainEpisodes(size=lambda episode: 400_000 if episode == 3 else 1000)
    farm = VirtualFarm(make_settings({"tokens_per_minute": 60_000}), episodes=episodes)
    run = farm.submit(10)
    farm.finish(run, seconds=15)
    assert run.missing() == {3: "request_too_large"}
    assert len(farm.provider.log) == 19


@pytest.mark.parametrize(
    ("limit", "known", "most"), [(600, True, 1.25), (5000, True, 1.25), (60, False, 1.5)]
)
def test_slow_models_go_at_the_full_allowance(limit, known, most):
    ratio, refused = promotion(limit, 0, known=known)
    assert ratio <= most
    assert refused <= (0 if known else 0.029)


def test_a_slow_actor_does_not_run_ahead_of_a_judge_whose_probe_is_refused():
    farm = VirtualFarm(make_settings(LIMITED))
    farm.provider.rule = lambda ask: (
        Answer("blocked", "unknown_model") if ask.role == "judge" else slow_reply(ask)
    )
    assert farm.halted(farm.submit(1000)).code == "unknown_model"
    assert farm.provider.billed_jobs < 48


def test_a_server_that_queues_its_calls_is_not_flooded():
    farm, busy_until = VirtualFarm(), [0.0]

    def one_at_a_time(ask):
        busy_until[0] = max(busy_until[0], farm.timeline.now) + (10 if ask.episode >= 0 else 0.2)
        return Answer("done", "", "yes", busy_until[0] - farm.timeline.now)

    farm.provider.rule = one_at_a_time
    farm.submit(1000)
    farm.advance(30)
    assert farm.workers[0].most_held <= 16


def test_progress_is_right_at_five_requests_a_minute_and_shows_no_use_while_paused():
    farm = VirtualFarm(make_settings({"requests_per_minute": 5}), requests=5)
    run = farm.submit(30)
    farm.advance(30)
    for _ in range(8):
        farm.advance(5)
        assert run.progress.episodes_per_second == pytest.approx(5 / 60, rel=0.2)
        assert run.progress.pools[0].used >= 0.9
    run.pause()
    farm.advance(5)
    assert (run.progress.episodes_per_second, run.progress.pools[0].used) == (0, None)
