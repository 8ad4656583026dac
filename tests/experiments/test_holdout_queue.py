"""How long a promotion waits for another's holdout. No scheduler runs, and the clock is the test's."""

import time

from evalfarm_core.protocol.run_control import Caps, PauseReason
from evalfarm_gate.runs import control, steps
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.view import run_document
from tests.support.packs import BETTER, make_cases


def test_a_run_waits_for_a_holdout_that_is_at_work_or_paused_by_a_fault_but_not_for_ever(workspace):
    workspace.init()
    first, second = (
        workspace.experiment("promote", make_cases(seed=seed), BETTER, "--max-calls", 30, exit=5)["id"]
        for seed in (0, 1)
    )
    now = [time.time()]
    project = workspace.farm(clock=lambda: now[0]).project("default")

    def queue_up():
        for run in (first, second):
            control.pause(project, run, "test")
        for run in (first, second):
            control.resume(project, run, Caps())

    def waits_after(seconds):
        now[0] += seconds
        steps.step(load_run(project, second))
        state = load_run(project, second).state
        assert (state.assignment is None) == (state.queued_behind == first)
        return state.assignment is None

    queue_up()
    assert waits_after(40)
    progress = run_document(load_run(project, second)).progress
    assert (progress.waiting_for, progress.untended) == (f"run {first} to finish its holdout", False)
    assert not waits_after(10)

    queue_up()
    steps.pause(load_run(project, first), PauseReason(code="provider_unavailable", message=""))
    assert waits_after(890)
    assert not waits_after(20)

    queue_up()
    control.pause(project, first, "someone")
    assert not waits_after(0)
