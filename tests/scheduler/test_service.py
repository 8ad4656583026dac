"""The scheduler with real threads, a real Celery worker, and a real broker and store."""

import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import pytest

from evalfarm_core.protocol.broker import EMBEDDED_BROKER
from evalfarm_scheduler.runtime.lease import LEASE_REF, Claim
from evalfarm_scheduler.runtime.processes import this_process
from evalfarm_scheduler.service import SchedulerService
from evalfarm_storage.folder import FolderBackend
from evalfarm_storage.store import FARM, Store
from evalfarm_worker.service import Worker
from tests.support.scripted import ScriptedServer, verdict
from tests.support.servers import free_port, wait_until
from tests.support.virtual_farm import VirtualFarm, VirtualRun, make_settings


class Rig(ExitStack):
    def __init__(self, broker, folder):
        super().__init__()
        self.broker, self.backend = broker, FolderBackend(folder)
        self.provider = self.enter_context(
            ScriptedServer(lambda seen: verdict(kind=True) if seen.body["model"] == "judge" else "Hello.")
        )
        self.settings = make_settings({"requests_per_minute": 1800}, base_url=self.provider.url)

    def add_worker(self):
        worker = Worker(self.broker, self.backend, lambda: self.settings)
        worker.start()
        self.callback(worker.stop)

    @contextmanager
    def scheduler(self):
        service, stop = SchedulerService(self.broker, self.backend, lambda: self.settings), threading.Event()
        thread = threading.Thread(target=service.run, args=(stop,), daemon=True)
        thread.start()
        try:
            yield service
        finally:
            stop.set()
            thread.join(30)
        assert not thread.is_alive()

    def submit(self, cases):
        return VirtualRun(self.backend, self.settings, "run", cases)


def test_an_order_is_done_on_the_embedded_broker_and_the_lease_is_released(tmp_path):
    with Rig(EMBEDDED_BROKER, tmp_path) as rig, rig.scheduler() as service:
        rig.add_worker()
        run = rig.submit(10)
        wait_until(lambda: run.progress.manifest, "the manifest")
        assert service.leading
    assert (run.missing(), run.calls, len(rig.provider.seen)) == ({}, 20, 20)
    assert not service.leading
    assert Store(rig.backend, FARM).read_ref(LEASE_REF, Claim).value.released


def test_an_order_survives_an_emptied_redis_and_a_change_of_leader(redis_server, tmp_path):
    with Rig(redis_server.url, tmp_path) as rig:
        rig.add_worker()
        with rig.scheduler() as leader:
            wait_until(lambda: leader.leading, "a leader")
            standby = rig.enter_context(rig.scheduler())
            run = rig.submit(90)
            wait_until(lambda: len(rig.provider.seen) >= 30, "the first calls")
            redis_server.kill()
            redis_server.start()
            seen = len(rig.provider.seen)
            wait_until(lambda: len(rig.provider.seen) >= min(180, seen + 30), "calls on the empty Redis")
            assert not standby.leading
        wait_until(lambda: run.progress.manifest, "the manifest")
        assert (run.missing(), run.calls, len(rig.provider.seen)) == ({}, 180, 180)


def test_a_run_waits_for_a_broker_that_is_away_and_says_so(tmp_path):
    with Rig(f"redis://127.0.0.1:{free_port()}/0", tmp_path) as rig, rig.scheduler():
        run = rig.submit(1)
        wait_until(lambda: run.progress.waiting_for == "the broker", "word of the broker")


@pytest.mark.skipif(this_process() is None, reason="this system does not name its processes")
@pytest.mark.parametrize("holder", ["ended", "running", "on another machine"])
def test_a_lease_is_taken_at_once_only_from_a_process_that_is_known_to_have_ended(holder):
    ended = subprocess.Popen([sys.executable, "-S", "-c", ""])
    ended.wait()
    changes = {
        "ended": {"pid": ended.pid},
        "running": {},
        "on another machine": {"pid": ended.pid, "space": "elsewhere"},
    }
    farm = VirtualFarm(schedulers=0)
    claim = Claim(holder="other", beat=0, process=this_process().model_copy(update=changes[holder]))
    Store(farm.memory, FARM).swap_ref(LEASE_REF, None, claim)
    scheduler = farm.add_scheduler(process=this_process()).scheduler
    assert farm.run_until(lambda: scheduler.leading) == pytest.approx(
        0 if holder == "ended" else 4.2, abs=0.4
    )
