import json
import signal
import subprocess
import sys
import threading

import pytest
import redis

from evalfarm_storage.folder import FolderBackend
from tests.support.servers import wait_until
from tests.worker.bench import Bench, settings_for

FOREGROUND = """if True:
    import sys
    from pathlib import Path
    from evalfarm_core.settings.schema import Settings
    from evalfarm_storage.folder import FolderBackend
    from evalfarm_worker.service import Worker
    Worker(sys.argv[1], FolderBackend(Path(sys.argv[2])), Settings).run()
"""


@pytest.fixture
def broker(redis_server):
    return redis_server.url


def test_a_result_is_reported_after_redis_dies_and_comes_back_empty(bench, server, redis_server):
    release, usual = threading.Event(), server.answer
    server.answer = lambda seen: release.wait(30) and usual(seen)
    batch = bench.send()
    wait_until(lambda: server.seen, "the call")
    redis_server.kill()
    release.set()
    wait_until(lambda: list(bench.segments.digests()), "the result to be stored")
    redis_server.start()
    bench.close()
    bench.connect()
    (turn,) = bench.attempts(batch)
    assert bench.attempt("judge", [(0, 1, turn.place)]).outcome == "done"
    assert len(server.seen) == 2


def test_reports_go_on_after_a_flush(bench, redis_server):
    bench.episode()
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
    assert bench.episode()[-1].outcome == "done"


def test_task_events_name_the_batch_and_hold_no_text(bench):
    events, listening = [], threading.Event()
    with bench.app.connection_for_read() as connection:
        receiver = bench.app.events.Receiver(connection, handlers={"*": events.append})
        receiver.on_consume_ready = lambda *_, **__: listening.set()
        thread = threading.Thread(target=receiver.capture, kwargs={"wakeup": False}, daemon=True)
        thread.start()
        wait_until(lambda: listening.is_set() and events, "a heartbeat")
        bench.attempt()
        wait_until(lambda: any(event["type"] == "task-succeeded" for event in events), "the task's events")
        receiver.should_stop = True
        thread.join()
    by_type = {event["type"]: event for event in events}
    assert by_type["task-received"]["args"] == "run=run1 role=actor pool=main/actor jobs=1"
    assert by_type["task-succeeded"]["result"] == "{'done': 1}"
    assert not any(word in str(events) for word in ("1/8", "What does"))


@pytest.mark.parametrize(("signals", "outcome"), [(1, "done"), (2, "returned")])
def test_a_signal_drains_the_worker_and_a_second_hurries_it(broker, server, tmp_path, signals, outcome):
    release = threading.Event()
    server.answer = lambda _: release.wait(30) and "Late."
    bench = Bench(broker, FolderBackend(tmp_path), settings_for(server.url))
    bench.order()
    command = [sys.executable, "-c", FOREGROUND, broker, str(tmp_path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as worker:
        try:
            batch = bench.send()
            wait_until(lambda: server.seen, "the call")
            worker.send_signal(signal.SIGTERM)
            bench.until(lambda: bench.reports and bench.reports[-1].max_in_flight == 0)
            bench.send()
            if signals == 1:
                release.set()
            else:
                worker.send_signal(signal.SIGINT)
            out, err = worker.communicate(timeout=30)
            assert bench.attempts(batch)[0].outcome == outcome
        finally:
            release.set()
            worker.kill()
            bench.close()
    assert (worker.returncode, out, len(server.seen)) == (0, "", 1)
    events = [json.loads(line)["event"] for line in err.splitlines()]
    assert events == ["worker_started", "worker_draining", "worker_stopped"]
