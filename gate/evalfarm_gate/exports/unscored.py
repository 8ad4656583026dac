"""Finds what a stage has judged before it is scored, so that a paused or cancelled run shows its work."""

from __future__ import annotations

from collections.abc import Iterator

from evalfarm_core.model.cases import Split
from evalfarm_core.model.jobs import Place
from evalfarm_core.model.results import Judgment
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_gate.runs.state import Run
from evalfarm_gate.scoring.episodes import OrderEpisodes
from evalfarm_gate.scoring.marking import expected_draws
from evalfarm_gate.scoring.reports import Draw, Side
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.segments import Segments

_NOT_YET = Side(None, ())


def draws_so_far(run: Run, split: Split, episodes: OrderEpisodes) -> Iterator[Draw]:
    """Those with a judgment on any arm, in the pack's order."""
    store, order = run.project.store, episodes.order
    judged = _judged(Segments(store, order.run, order.number))
    families = store.get(run.spec.splits[split], StoredSplit)
    for case, part, item, repeat, by_arm in expected_draws(store, order):
        sides = tuple(judged.get(episode, _NOT_YET) for episode in by_arm)
        if any(side.judgment for side in sides):
            yield Draw(case.id, families.family_of(case), part, item, repeat, sides)


def _judged(segments: Segments) -> dict[int, Side]:
    """A job that was delivered twice has two results, and the scheduler may yet choose the other one."""
    found: dict[int, Side] = {}
    digests = list(segments.digests())
    for digest, segment in zip(digests, prefetched(segments.get, digests, ahead=4), strict=True):
        for number, entry in enumerate(segment.entries):
            if isinstance(entry.body, Judgment):
                failed = tuple(mark.criterion_id for mark in entry.body.marks if not mark.passed)
                found.setdefault(entry.attempt.episode, Side(Place(digest, number), failed))
    return found
