import logging
import subprocess
import sys
import threading
import time

import pytest

from evalfarm_core.errors import BadInput
from evalfarm_core.model.revisions import Revision
from evalfarm_core.protocol.broker import ACT, Limits
from evalfarm_worker.jobs import turns
from evalfarm_worker.runtime import heartbeat_sender, segment_writer
from evalfarm_worker.runtime.inputs import Cache, weight_of
from evalfarm_worker.service import Worker
from tests.support.scripted import Answer, completion
from tests.support.servers import wait_until
from tests.worker.bench import a_case, settings_for

KEY = "sk-live-0123456789abcdef"


def first_turns(count, start=0):
    return [(episode, 0, None) for episode in range(start, start + count)]


@pytest.fixture
def held(server):
    """Replies wait until this is set."""
    release = threading.Event()
    server.answer = lambda _: release.wait(30) and "Late."
    yield release
    release.set()


def test_a_batch_shares_segments_and_reads_each_input_once(bench, server):
    bench.order(repeats=60)
    attempts = bench.attempts(bench.send(jobs=first_turns(60)), 60)
    assert len(bench.backend.reads) == len(set(bench.backend.reads)) == 3
    judged = bench.attempts(bench.send("judge", [(each.episode, 1, each.place) for each in attempts]), 60)
    assert [key.partition("refs/")[2] for key in bench.backend.reads[3:]] == ["styles/run1/judge"] * 2
    assert len(server.seen) == 120
    assert len({attempt.place.segment for attempt in attempts}) < 30
    for attempt in attempts + judged:
        entry = bench.segments.get(attempt.place.segment).entries[attempt.place.entry]
        assert entry.attempt == attempt.model_copy(update={"place": None})


def test_segments_are_bounded_in_bytes(bench, server):
    server.answer = "x" * 200_000
    bench.order(repeats=20)
    bench.attempts(bench.send(jobs=first_turns(20)), 20)
    assert (
        max(len(bench.backend.read(key).data) for key in bench.backend.keys(""))
        <= segment_writer.MAX_SEGMENT_BYTES
    )


def test_the_cache_stays_within_its_bytes():
    cache, value = Cache(None, 100_000), Revision(base="x" * 5000)
    for key in range(1000):
        cache.put(key, value, weight_of(value))
    assert 90_000 < cache.bytes <= 100_000


def test_a_slow_reply_holds_back_no_other(bench, server, held):
    slow = server.answer
    server.answer = lambda seen: slow(seen) if "Slow" in seen.text else "Quick."
    bench.order(a_case(messages=[{"role": "user", "content": "Slow"}]), a_case(id="b"), a_case(id="c"))
    batch = bench.send(jobs=first_turns(3))
    assert {attempt.episode for attempt in bench.attempts(batch, 2)} == {1, 2}
    assert bench.news(batch)[-1].running == (0,)
    held.set()
    assert len(bench.attempts(batch, 3)) == 3


def test_hundreds_of_lone_jobs_wait_at_once_and_the_rest_stay_in_the_queue(bench, server, held):
    bench.order(repeats=260)
    batches = [bench.send(jobs=first_turns(1, episode)) for episode in range(256)]
    wait_until(lambda: len(server.seen) == 256, "every call")
    batches += [bench.send(jobs=first_turns(1, episode)) for episode in range(256, 260)]
    bench.reports.clear()
    sent = time.time()
    bench.until(lambda: bench.reports and bench.reports[-1].clock > sent + 0.1)
    assert (len(bench.reports[-1].batches), len(server.seen)) == (256, 256)
    held.set()
    assert bench.attempts(batches[-1])[0].outcome == "done"


def test_an_expired_batch_is_returned_with_no_call(bench, server):
    attempt = bench.attempt(seconds=-1)
    assert (attempt.outcome, attempt.code, attempt.place, server.seen) == ("returned", "expired", None, [])


def test_a_batch_delivered_twice_is_done_once(bench, server):
    bench.send(id="twice")
    bench.attempt(id="twice")
    bench.send(id="twice")
    bench.attempt()
    assert (len(bench.attempts("twice")), len(server.seen)) == (1, 2)


def test_a_throttle_is_reported_with_its_limits_though_the_store_is_away(bench, server):
    server.answer = Answer({}, 429, {"retry-after": 30, "x-ratelimit-limit-requests": 60})
    bench.backend.writes_fail = True
    batch = bench.send()
    assert bench.attempts(batch)[0].outcome == "throttled"
    limits = bench.news(batch)[-1].limits
    assert limits == Limits(requests=60, retry_after=limits.retry_after)
    assert 20 < limits.retry_after <= 30


def test_a_paid_result_outlasts_an_outage_of_the_store(bench, server):
    bench.backend.writes_fail = True
    batch = bench.send()
    bench.until(lambda: len(bench.news(batch)) >= 3)
    assert {(news.running, news.attempts) for news in bench.news(batch)} == {((0,), ())}
    bench.backend.writes_fail = False
    assert bench.body(bench.attempts(batch)[0]).kind == "execution"
    assert len(server.seen) == 1


def test_inputs_out_of_reach_are_returned_and_damaged_ones_are_impossible(bench, server):
    bench.backend.reads_fail = True
    assert bench.attempt().outcome == "returned"
    bench.backend.reads_fail = False
    bench.backend.delete(
        next(key for key in bench.backend.keys("") if bench.latest.parts[0].source[7:] in key)
    )
    attempt = bench.attempt()
    assert (attempt.outcome, attempt.code, server.seen) == ("impossible", "damaged_input", [])


def test_a_bug_fails_one_job_keeps_its_bill_and_logs_no_text(bench, server, monkeypatch, caplog):
    def buggy(text):
        if "Boom" in text:
            raise ValueError(text)
        return text

    monkeypatch.setattr(turns, "without_thinking", buggy)
    server.answer = lambda seen: seen.text
    bench.order(a_case(messages=[{"role": "user", "content": "Boom"}]), a_case(id="b"))
    attempts = bench.attempts(bench.send(jobs=first_turns(2)), 2)
    assert {(each.episode, each.code, each.billed) for each in attempts} == {
        (0, "worker_error", "yes"),
        (1, "", "yes"),
    }
    logged = str([vars(record) for record in caplog.records])
    assert "ValueError" in logged
    assert "Boom" not in logged


@pytest.mark.parametrize(
    "answer",
    [
        Answer({"error": {"message": f"Incorrect API key: {KEY}"}}, 401, {"x-request-id": KEY}),
        Answer(b"x" * 1980 + KEY.encode(), 500),
        completion(f"Your key is {KEY}", model=KEY),
    ],
)
def test_an_echoed_key_is_in_no_object_report_or_log(bench, server, monkeypatch, caplog, answer):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("A_KEY", KEY)
    bench.settings, server.answer = settings_for(server.url, api_key_env="A_KEY"), answer
    bench.episode()
    stored = b"".join(bench.backend.read(key).data for key in bench.backend.keys("")).decode()
    assert KEY in server.seen[0].headers["authorization"]
    assert "[redacted]" in stored
    assert KEY[:9] not in f"{stored}{bench.reports}{[vars(record) for record in caplog.records]}"


def test_a_broken_message_or_settings_file_stops_nothing(idle_bench):
    good = [idle_bench.settings]

    def settings():
        if not good:
            raise BadInput("Half written.")
        return good.pop()

    worker = Worker(idle_bench.broker, idle_bench.backend, settings)
    worker.start()
    try:
        idle_bench.app.send_task(ACT, args=["nonsense"], ignore_result=True)
        assert idle_bench.attempt().outcome == "done"
    finally:
        worker.stop()


def test_stopping_hands_back_calls_in_flight_and_the_worker_can_start_again(bench, server, held):
    batch = bench.send()
    wait_until(lambda: server.seen, "the call")
    bench.worker.stop(grace=0)
    (attempt,) = bench.attempts(batch)
    assert (attempt.outcome, attempt.billed, bench.reports[-1].max_in_flight) == ("returned", "unknown", 0)
    wait_until(
        lambda: not any("evalfarm" in each.name for each in threading.enumerate()), "its threads to end"
    )
    held.set()
    bench.worker.start()
    assert bench.attempt().outcome == "done"
    assert len({report.worker for report in bench.reports}) == 2


def test_idle_heartbeats_stop_piling_up_when_nobody_reads(bench, monkeypatch):
    monkeypatch.setattr(heartbeat_sender, "MOST_UNREAD", 3)
    monkeypatch.setattr(heartbeat_sender, "HEARTBEAT_SECONDS", 0.03)
    wait_until(lambda: bench.queue.qsize() == 3, "three heartbeats")
    publish, heartbeats = heartbeat_sender.HeartbeatSender._publish, []
    monkeypatch.setattr(
        heartbeat_sender.HeartbeatSender, "_publish", lambda *given: heartbeats.append(publish(*given))
    )
    wait_until(lambda: len(heartbeats) >= 3, "three more to fall due")
    assert bench.queue.qsize() == 3
    bench.until(lambda: len(bench.reports) > 3)


def test_a_worker_left_running_is_silent_and_lets_the_process_exit():
    script = """if True:
        import threading
        from evalfarm_storage.memory import MemoryBackend
        from evalfarm_worker.service import Worker
        from tests.support.scripted import ScriptedServer
        from tests.support.servers import wait_until
        from tests.worker.bench import Bench, settings_for
        server = ScriptedServer(lambda _: threading.Event().wait()).__enter__()
        bench = Bench("memory://", MemoryBackend(), settings_for(server.url))
        bench.order()
        Worker("memory://", bench.backend, lambda: bench.settings).start()
        bench.send()
        wait_until(lambda: server.seen, "the call")
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
