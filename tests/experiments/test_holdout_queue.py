"""How long a promotion waits for another's holdout. No scheduler runs, and the clock is the test's."""

import time

import pytest

from evalfarm_core.protocol.run_control import Caps, PauseReason
from evalfarm_gate.project import ledger
from evalfarm_gate.runs import control, steps
from evalfarm_gate.runs.promotion import holdout_queue
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.view import run_document
from tests.support.packs import BETTER, make_cases


class Queue:
    """One promotion on its holdout, and two that have passed validation behind it."""

    def __init__(self, workspace, goal="better", **farm):
        workspace.init()
        self.now = time.time()
        self.project = workspace.farm(clock=lambda: self.now, **farm).project("default")
        self.first = workspace.experiment("promote", None, BETTER, "--max-calls", 30, exit=5)["id"]
        control.resume(self.project, self.first, Caps())
        with pytest.MonkeyPatch.context() as patch:
            # The commands leave their runs at the point where they would begin to wait.
            patch.setattr(
                steps, "_wait", lambda run, _: steps.pause(run, PauseReason(code="paused", message=""))
            )
            patch.setattr(holdout_queue, "_has_lost_its_process", lambda _: False)
            self.behind = [
                workspace.experiment("promote", make_cases(seed=n), f"{BETTER} {n}", "--goal", goal, exit=5)[
                    "id"
                ]
                for n in (1, 2)
            ]
        self.now = time.time()
        control.pause(self.project, self.first, "test")
        for run in (self.first, *self.behind):
            control.resume(self.project, run, Caps())

    def holdouts_after(self, seconds):
        """How many are consumed by then."""
        self.now += seconds
        for run_id in self.behind:
            while (run := load_run(self.project, run_id)).state.status == "running" and steps.step(run):
                pass
        return sum(entry.use == "holdout" for entry in ledger.entries(self.project.store))

    def waiting(self):
        return [run_document(load_run(self.project, run)) for run in self.behind]


def test_with_no_scheduler_the_runs_behind_pause_with_their_holdouts_fresh(workspace):
    queue = Queue(workspace)
    assert queue.holdouts_after(3600) == 1
    progress = queue.waiting()[0].progress
    assert (progress.waiting_for, progress.untended) == (f"run {queue.first} to finish its holdout", False)

    steps.pause(load_run(queue.project, queue.first), PauseReason(code="no_scheduler", message=""))
    assert (queue.holdouts_after(890), queue.waiting()[0].status) == (1, "running")
    assert queue.holdouts_after(20) == 1
    assert [(run.status, run.error.code) for run in queue.waiting()] == [("paused", "no_scheduler")] * 2

    for run in queue.behind:
        control.resume(queue.project, run, Caps())
    assert queue.holdouts_after(0) == 2


def test_a_command_does_not_wait_for_ever_for_one_that_was_killed(workspace):
    queue = Queue(workspace, drives_every_run=False)
    assert [queue.holdouts_after(seconds) for seconds in (40, 10)] == [1, 2]


def test_a_promotion_on_validation_alone_does_not_move_the_pointer_under_a_holdout(workspace):
    workspace.configure('[gate]\npromote_no_worse = "validation"\n')
    queue = Queue(workspace, "no-worse")
    queue.holdouts_after(3600)
    assert workspace.generation == 0

    control.pause(queue.project, queue.first, "someone")
    queue.holdouts_after(0)
    assert [run.activated for run in queue.waiting()] == [True, False]
