import pytest

from evalfarm_scheduler.orders import journal
from tests.support.virtual_farm import VirtualFarm, make_settings
from tests.support.virtual_fleet import PlainEpisodes

LIMITED = make_settings({"requests_per_minute": 1200}, run={"max_attempts": 1})


def under_way(cases=200, **options):
    farm = VirtualFarm(LIMITED, requests=1200, **options)
    run = farm.submit(cases)
    farm.advance(5)
    return farm, run


def seconds_until_calls_resume(farm):
    farm.advance(0.1)
    sent = len(farm.provider.log)
    return farm.run_until(lambda: len(farm.provider.log) > sent)


def damage(farm, prefix):
    key = next(farm.memory.keys(prefix))
    blob = farm.memory.read(key)
    farm.memory.replace(key, blob.data[:-1], blob.version)
    return key, blob.data


def test_a_successor_adopts_the_running_calls_and_pays_for_none_twice():
    farm, run = under_way(schedulers=2, workers=2, latency=4)
    farm.advance(10)
    next(each for each in farm.schedulers if each.scheduler.leading).kill()
    assert seconds_until_calls_resume(farm) < 7
    farm.finish(run)
    assert (run.missing(), run.calls, farm.provider.billed_jobs) == ({}, farm.provider.billed, 400)


def test_killed_with_four_workers_restarted_with_one_and_killed_again():
    farm, run = under_way(workers=4)
    processes, in_flight = [*farm.workers, *farm.schedulers], 0
    for seconds in (6.5, 0):
        in_flight += sum(process.held for process in processes[:-1])
        for process in processes:
            process.kill()
        processes = [farm.add_worker(), farm.add_scheduler()]
        farm.advance(seconds)
    farm.finish(run)
    assert run.missing() == {}
    assert 400 < farm.provider.billed <= 400 + in_flight


def test_a_dead_workers_stored_results_are_adopted_and_only_its_running_calls_are_sent_again():
    farm, run = under_way(workers=2)
    victim = farm.workers[0]
    victim.frozen = True
    farm.advance(0.3)
    victim.kill()
    farm.finish(run, seconds=12)
    assert (run.missing(), run.calls) == ({}, 400)
    assert farm.provider.billed == 400 + victim.held


@pytest.mark.parametrize("seconds", [0, 3, 45])
def test_losing_the_broker_and_its_contents_pays_for_nothing_twice(seconds):
    farm, run = under_way(workers=3, latency=2)
    farm.broker.go_down(seconds)
    farm.advance(seconds)
    assert seconds_until_calls_resume(farm) < 5
    farm.finish(run)
    assert (run.missing(), run.calls, farm.provider.billed) == ({}, 400, 400)


def test_a_store_outage_only_stalls():
    farm, run = under_way(schedulers=2)
    farm.backend.away = True
    farm.advance(1)
    sent = len(farm.provider.log)
    farm.advance(100)
    assert len(farm.provider.log) == sent
    farm.backend.away = False
    farm.finish(run, seconds=20)
    assert (run.missing(), run.calls, run.unsure_calls, farm.provider.billed) == ({}, 400, 0, 400)


def test_a_journal_write_whose_reply_is_lost_is_recognised(caplog):
    farm, run = under_way()
    backend = farm.schedulers[0].backend
    backend.loses_reply = lambda key: "/journal/" in key
    farm.run_until(lambda: backend.away)
    backend.loses_reply, backend.away = lambda key: False, False
    farm.finish(run)
    assert (run.missing(), run.calls) == ({}, 400)
    assert "journal_fenced" not in caplog.text


def test_a_slow_store_does_not_slow_pacing():
    farm = VirtualFarm(LIMITED, requests=1200)
    farm.store_delay = lambda: 0.2
    farm.submit(1000)
    farm.advance(20)
    assert len(farm.provider.served("done", role="actor", since=10)) >= 195


def test_two_schedulers_never_double_the_rate_though_one_freezes_and_wakes():
    farm, run = under_way(400, schedulers=2)
    first, second = sorted(farm.schedulers, key=lambda each: not each.scheduler.leading)
    first.frozen = True
    farm.advance(10)
    first.frozen = False
    farm.advance(1)
    assert (first.scheduler.leading, second.scheduler.leading) == (False, True)
    farm.finish(run)
    assert (run.missing(), farm.provider.billed, farm.provider.throttled_share) == ({}, 400 * 2, 0)


def test_a_scheduler_that_stops_journals_what_is_in_flight_and_hands_over_at_once():
    farm, run = under_way()
    standby, leader = farm.add_scheduler(), farm.schedulers[0].scheduler
    leader.stop()
    farm.advance(0.1)
    sent = len(farm.provider.log)
    farm.run_until(lambda: leader.stopped, 5)
    assert (run.progress.in_flight, run.calls) == (0, sent)
    farm.run_until(lambda: standby.scheduler.leading, 0.5)


def test_a_paused_run_sends_no_more_and_keeps_what_was_in_flight():
    farm, run = under_way()
    run.pause()
    farm.advance(0.3)
    sent = len(farm.provider.log)
    farm.advance(5)
    assert (len(farm.provider.log), run.calls, run.progress.in_flight) == (sent, sent, 0)
    assert not farm.schedulers[0].scheduler.busy


def test_a_finished_order_is_sealed_again_for_a_new_epoch_with_no_calls_and_no_workers():
    farm, run = under_way(20)
    farm.finish(run)
    manifest = run.progress.manifest
    farm.workers[0].kill()
    for restart in (False, True):
        if restart:
            farm.schedulers[0].kill()
            farm.add_scheduler()
        run.resume()
        farm.finish(run, seconds=6)
        assert (run.progress.manifest, farm.provider.billed) == (manifest, 40)


def test_a_task_delivered_twice_gives_one_result_and_both_calls_are_counted():
    farm = VirtualFarm(LIMITED, workers=3)
    farm.broker.doubling = 0.5
    run = farm.submit(100)
    farm.finish(run)
    farm.advance(5)
    assert run.missing() == {}
    assert run.calls == farm.provider.billed > 220
    assert len(farm.provider.log) > len(run.attempts()) == 200


def test_two_runs_on_the_same_cases_share_no_result():
    farm = VirtualFarm()
    runs = farm.submit(20), farm.submit(20)
    farm.finish(*runs)
    assert [run.missing() for run in runs] == [{}, {}]
    assert not {each.place for each in runs[0].attempts()} & {each.place for each in runs[1].attempts()}


@pytest.mark.parametrize("skew", [-3600, 3600])
def test_a_workers_clock_may_be_wrong(skew):
    farm = VirtualFarm(workers=0)
    farm.add_worker(skew=skew)
    farm.finish(farm.submit(20), seconds=10)
    assert abs(farm.broker.sent[-1].expires - farm.timeline.wall_clock() - skew) < 10


def test_a_job_that_kills_its_workers_is_tried_alone_and_only_it_goes_missing():
    farm = VirtualFarm(LIMITED, workers=0, latency=2)
    workers = []

    def keep_one_running():
        if not (workers and workers[-1].alive):
            workers.append(farm.add_worker())
            workers[-1].dies_of = lambda batch, job: job.episode == 5

    farm.timeline.every(2, keep_one_running)
    run = farm.submit(40)
    farm.finish(run)
    assert run.missing() == {5: "worker_lost"}
    assert len(workers) == 5


def test_recovery_reads_snapshots_and_not_every_entry(monkeypatch):
    monkeypatch.setattr(journal, "ENTRIES_PER_SNAPSHOT", 32)
    farm, run = under_way(500)
    farm.finish(run)
    entries, manifest = len(list(farm.memory.keys("default/refs/journal/"))), run.manifest
    farm.schedulers[0].kill()
    successor = farm.add_scheduler()
    run.resume()
    farm.finish(run)
    assert run.manifest == manifest
    assert successor.backend.reads < entries / 2


@pytest.mark.parametrize("harm", ["altered", "deleted"])
def test_a_damaged_journal_halts_its_run_alone_until_it_is_restored(harm):
    farm, run = under_way()
    other, calls = farm.submit(50), run.calls
    farm.schedulers[0].kill()
    key, data = damage(farm, f"default/refs/journal/{run.name}/")
    if harm == "deleted":
        farm.memory.delete(key)
    farm.add_scheduler()
    farm.finish(other)
    assert run.halt.code == "damaged"
    assert key in run.halt.message
    assert run.calls >= calls > 0
    farm.memory.delete(key)
    farm.memory.create(key, data)
    run.resume()
    farm.finish(run)
    assert run.missing() == {}


@pytest.mark.parametrize("prefix", ["default/refs/runs/", "default/refs/progress/", "_farm/refs/"])
def test_damage_to_a_ref_does_not_disturb_other_runs(prefix):
    farm, _ = under_way()
    damage(farm, prefix)
    farm.finish(farm.submit(20), seconds=10)


def test_a_damaged_lease_runs_out_and_is_replaced():
    farm, run = under_way()
    key = "_farm/refs/scheduler"
    farm.memory.replace(key, b"{}", farm.memory.read(key).version)
    farm.finish(run, seconds=20)
    assert farm.provider.billed == 400


@pytest.mark.parametrize("when", ["crash_before", "crash_after"])
def test_a_crash_at_any_store_write_loses_nothing_and_pays_for_nothing_twice(when, monkeypatch):
    monkeypatch.setattr(journal, "ENTRIES_PER_SNAPSHOT", 3)
    for write in range(1, 200):
        farm = VirtualFarm(latency=0.1)
        setattr(farm.schedulers[0].backend, when, write)
        run = farm.submit(3)
        farm.run_until(lambda farm=farm, run=run: run.progress.manifest or not farm.schedulers[0].alive)
        if farm.schedulers[0].alive:
            break
        farm.add_scheduler()
        farm.finish(run, seconds=12)
        assert (run.missing(), run.calls, farm.provider.billed) == ({}, 6, 6)
    assert 10 < write < 199


@pytest.mark.parametrize("seed", range(12))
def test_lost_doubled_and_late_messages_with_kills_leave_one_result_a_job_and_honest_books(seed):
    farm = VirtualFarm(LIMITED, seed=seed, workers=3, schedulers=2, episodes=PlainEpisodes(turns=2))
    farm.broker.loss = farm.broker.doubling = 0.1
    farm.broker.delay = lambda: farm.random.choice([0.01] * 8 + [0.5, 4])
    run = farm.submit(40)
    for victim in (farm.workers[0], farm.schedulers[0]):
        farm.timeline.after(farm.random.uniform(1, 12), victim.kill)
    farm.finish(run)
    assert run.missing() == {}
    assert 120 <= run.calls <= farm.provider.billed


@pytest.mark.parametrize("seconds", [6, 14])
def test_a_frozen_worker_is_not_paid_for_twice(seconds):
    farm, run = under_way(560, workers=2)
    farm.workers[0].frozen = True
    farm.advance(seconds)
    assert farm.workers[1].held, "the other worker ran out of work"
    farm.workers[0].frozen = False
    farm.finish(run)
    assert (run.missing(), run.unsure_calls, farm.provider.billed_jobs) == ({}, 0, 1120)


@pytest.mark.parametrize("late", ["heartbeats", "batches"])
@pytest.mark.parametrize("seconds", [3, 8])
def test_deadlines_follow_a_slow_broker(late, seconds):
    farm = VirtualFarm(LIMITED, workers=2)
    queue, post = farm.broker.reports if late == "heartbeats" else farm.broker.batches, farm.broker.post
    farm.broker.post = lambda to, message: farm.timeline.after(
        seconds * (to is queue), lambda: post(to, message)
    )
    run = farm.submit(20)
    farm.finish(run, seconds=30 * seconds)
    assert (run.missing(), farm.provider.billed_jobs) == ({}, 40)


def test_a_scheduler_that_is_short_of_cpu_is_slow_and_never_stuck():
    farm = VirtualFarm(LIMITED)
    process = farm.schedulers[0]
    farm.timeline.every(0.1, lambda: setattr(process, "frozen", farm.timeline.now % 2 > 0.25))
    run = farm.submit(20)
    farm.finish(run, seconds=120)
    assert (run.missing(), farm.provider.billed_jobs) == ({}, 40)


def test_the_results_in_a_lost_heartbeat_are_found_in_the_store():
    farm, run = under_way(300, workers=2)
    post, heard = farm.broker.post, []

    def lose_some(queue, message):
        segments = {
            each.place.segment for batch in getattr(message, "batches", ()) for each in batch.attempts
        }
        assert not segments & set(heard), "one segment's results are in two heartbeats"
        heard.extend(segments)
        if not segments or farm.random.random() > 0.2:
            post(queue, message)

    farm.broker.post = lose_some
    farm.finish(run)
    assert (run.missing(), farm.provider.billed_jobs) == ({}, 600)
