import pytest

from evalfarm_core.protocol.fleet_status import FleetStatus
from evalfarm_scheduler.orders.feeder import MOST_WAITING
from evalfarm_storage.open_runs import FLEET_REF
from evalfarm_storage.store import FARM, Store
from tests.support.virtual_farm import VirtualFarm, make_settings
from tests.support.virtual_fleet import PlainEpisodes

LIMITED = make_settings({"requests_per_minute": 1200})


def test_a_small_run_is_not_stuck_behind_a_huge_one():
    farm = VirtualFarm(LIMITED)
    huge = farm.submit(100_000, arms=2)
    farm.advance(10)
    assert farm.finish(farm.submit(20)) < 5
    assert 0 < huge.progress.finished < 400


def test_taking_up_a_huge_order_reads_little_of_it():
    farm = VirtualFarm(LIMITED)
    run = farm.submit(100_000, arms=2)
    farm.advance(3)
    assert run.progress.expected == 200_000
    assert farm.schedulers[0].backend.reads < 150


@pytest.mark.parametrize("scarce", ["limit", "workers"])
def test_runs_get_equal_shares_whenever_they_join(scarce):
    farm = VirtualFarm(LIMITED if scarce == "limit" else None, workers=0)
    worker = farm.add_worker(max_in_flight=256 if scarce == "limit" else 12)
    runs = [farm.submit(5000)]
    farm.advance(10)
    runs += [farm.submit(5000), farm.submit(5000)]
    farm.advance(25)
    shares = [len(farm.provider.served("done", run=run.name, since=15)) for run in runs]
    assert min(shares) >= 0.8 * max(shares) > 0
    assert worker.most_held <= worker.max_in_flight


def test_the_actor_cannot_run_far_ahead_of_a_slow_judge():
    farm = VirtualFarm(latency=0.05)
    farm.provider.rule = lambda ask: setattr(farm.provider, "requests", 600 if ask.role == "judge" else None)
    farm.submit(5000)
    farm.advance(10)
    acted, judged = (len(farm.provider.served("done", role=role)) for role in ("actor", "judge"))
    assert judged < acted <= judged + 2 * MOST_WAITING


def test_later_steps_go_before_new_episodes():
    farm = VirtualFarm(LIMITED, episodes=PlainEpisodes(turns=5))
    run = farm.submit(1000)
    farm.advance(20)
    begun = {each.ask.episode for each in farm.provider.log}
    assert len(begun) - run.progress.finished <= 30


def test_jobs_that_make_no_call_wait_for_no_limit_and_count_against_no_cap():
    farm = VirtualFarm(LIMITED, episodes=PlainEpisodes(judged=False))
    run = farm.submit(30, max_calls=30)
    farm.finish(run)
    assert (run.missing(), run.calls) == ({}, 30)


def test_a_scheduler_for_one_run_spends_on_no_other_and_says_nothing_of_the_fleet():
    farm = VirtualFarm(schedulers=0)
    other, named = farm.submit(10), farm.submit(10)
    farm.add_scheduler(only=("default", named.name))
    farm.finish(named)
    assert farm.provider.served("done", run=other.name) == []
    assert Store(farm.memory, FARM).read_ref(FLEET_REF, FleetStatus) is None


def test_the_fleet_status_gives_backlog_and_what_the_limit_admits():
    farm = VirtualFarm(LIMITED, workers=2)
    farm.submit(1000)
    farm.advance(11)
    status = Store(farm.memory, FARM).read_ref(FLEET_REF, FleetStatus).value
    actor = next(pool for pool in status.pools if pool.use.name == "main/actor")
    assert (status.workers, status.max_in_flight) == (2, 512)
    assert 780 < actor.backlog < 850
    assert 7 <= actor.admissible <= 14
    assert actor.use.used > 0.9
    assert actor.outcomes["done"] == sum(actor.latency_counts) > 150
