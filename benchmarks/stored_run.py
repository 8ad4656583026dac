"""Writes the results of a submitted comparison straight into its store, in place of scheduler and workers.

The gate then scores them as it scores any others. It takes a small share of the time of 400,000 calls.
"""

import random
import time
from itertools import islice

from evalfarm_core.episodes import opening, with_turn
from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import Turn
from evalfarm_core.model.jobs import Attempt, Place, Step
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Entry, Execution, Flag, Judgment, Mark, Segment
from evalfarm_core.protocol.run_control import Manifest, ManifestPage, Progress
from evalfarm_core.records import Digest
from evalfarm_gate.project.context import Project
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.steps import step
from evalfarm_gate.scoring.marking import expected_draws
from evalfarm_storage.open_runs import progress_ref
from evalfarm_storage.segments import Segments
from evalfarm_storage.store import Store

RARE_WORD = "quincunx"
"""It is in one reply in 5,000. As few are cut off, and as few fail their critical criterion."""

_RARE = 1 / 5000
_ENTRIES_A_SEGMENT = 32
_ATTEMPTS_A_PAGE = 1024
_REPLY = "Good start, and you are close. Look again at the second step. What must stay equal there? " * 2


def finish(project: Project, run_id: str) -> None:
    while step(run := load_run(project, run_id)):
        pass
    digest = run.state.stages[0].order
    progress = Progress(
        epoch=run.state.epoch, updated=time.time(), expected=0, manifest=_results(project.store, digest)
    )
    project.store.swap_ref(progress_ref(run_id, 0), None, progress)
    while (run := load_run(project, run_id)).state.status == "running":
        step(run)


def _results(store: Store, digest: Digest) -> Digest:
    order, chance = store.get(digest, Order), random.Random(0)
    segments = Segments(store, order.run, order.number)
    episodes = ((number, draw.case) for draw in expected_draws(store, order) for number in draw.episodes)
    attempts: list[Attempt] = []
    pages = []

    def put(entries: list[Entry]) -> list[Place]:
        segment = segments.put(Segment(order=digest, nonce="", entries=tuple(entries)))
        places = [Place(segment, number) for number in range(len(entries))]
        attempts.extend(
            entry.attempt.model_copy(update={"place": place})
            for entry, place in zip(entries, places, strict=True)
        )
        return places

    while group := list(islice(episodes, _ENTRIES_A_SEGMENT)):
        places = put([_execution(number, case, chance) for number, case in group])
        put([_judgment(*each, place, chance) for each, place in zip(group, places, strict=True)])
        if len(attempts) >= _ATTEMPTS_A_PAGE:
            pages.append(store.put(ManifestPage(attempts=tuple(attempts))))
            attempts.clear()
    pages.append(store.put(ManifestPage(attempts=tuple(attempts))))
    return store.put(Manifest(order=digest, pages=tuple(pages), spend={}))


def _execution(episode: int, case: Case, chance: random.Random) -> Entry:
    turn = Turn(role="assistant", content=_REPLY + RARE_WORD * (chance.random() < _RARE), by_actor=True)
    return Entry(
        attempt=Attempt(episode=episode, step=0, role="actor", outcome="done", next=Step("judge", 1)),
        body=Execution(kind="execution", conversations=with_turn(opening(case), turn)),
    )


def _judgment(episode: int, case: Case, after: Place, chance: random.Random) -> Entry:
    marks = tuple(
        Mark(
            criterion_id=row.id,
            rationale="The second sentence of the reply decides this criterion.",
            passed=chance.random() > (_RARE if row.critical else 0.15),
        )
        for row in case.rubric
    )
    flags: tuple[Flag, ...] = ("cut_off",) if chance.random() < _RARE else ()
    return Entry(
        attempt=Attempt(episode=episode, step=1, role="judge", outcome="done", after=after),
        body=Judgment(kind="judgment", case_id=case.id, marks=marks, flags=flags),
    )
