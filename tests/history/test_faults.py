import errno
import logging
import time

from evalfarm_gate.runs import control
from evalfarm_gate.runs.driver import Driver
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.view import run_document
from evalfarm_storage import files
from evalfarm_storage.open_runs import open_runs
from tests.history.stores import on


def test_a_run_that_is_stuck_on_a_full_disk_says_so(workspace, monkeypatch):
    workspace.init()
    run = workspace.json("teaching-bench", "--cases", workspace.pack(), "--detach")
    later = on(workspace.farm().project("default"), clock=lambda: time.time() + 60)

    def waiting_for():
        return run_document(load_run(later, run["id"])).progress.waiting_for

    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert "a gate and a scheduler" in waiting_for()
    monkeypatch.setattr(files, "staged", no_space)
    assert "No space left on device. Free some space" in waiting_for()


def test_the_driver_logs_a_damaged_run_once_backs_off_and_takes_it_up_when_restored(history, caplog):
    project, backend = history.project, history.project.farm.backend
    control.cancel(project, history.paused, "admin")
    key = f"default/refs/runs/{history.paused}"
    sound, driver, (opened,) = backend.read(key).data, Driver(project.farm), open_runs(backend)
    backend.replace(key, b"{", backend.version(key))
    with caplog.at_level(logging.WARNING, "evalfarm_gate"):
        for _ in range(20):
            driver.drive(opened)
    assert [(record.msg, key in record.problem) for record in caplog.records] == [("run_not_tended", True)]
    assert not driver._is_due(opened)
    backend.replace(key, sound, backend.version(key))
    driver.drive(opened)
    assert open_runs(backend) == []
