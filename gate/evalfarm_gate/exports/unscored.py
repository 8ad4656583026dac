"""Finds what a stage has done before it is scored, so that an open or cancelled run shows its work."""

from __future__ import annotations

from collections.abc import Sequence

from evalfarm_core.model.jobs import Place
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Failure, Judgment
from evalfarm_core.records import Digest
from evalfarm_gate.exports.stops import Stop, Stops
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_gate.scoring.marking import expected_draws
from evalfarm_gate.scoring.reports import Draw, Side
from evalfarm_gate.scoring.results import Gap
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.segments import Segments
from evalfarm_storage.store import Store

_NOT_YET = Side(None, ())


def draws_so_far(
    store: Store, order: Order, split: StoredSplit, digests: Sequence[Digest]
) -> tuple[list[Draw], Stops]:
    """The draws of which these segments hold anything, in the pack's order."""
    judged, unfinished = _scan(Segments(store, order.run, order.number), digests)
    draws, stops = [], Stops()
    for case, part, item, repeat, by_arm in expected_draws(store, order):
        if any(episode in judged or episode in unfinished for episode in by_arm):
            sides = tuple(judged.get(episode, _NOT_YET) for episode in by_arm)
            draws.append(Draw(case.id, split.family_of(case), part, item, repeat, sides))
            for arm, episode in enumerate(by_arm):
                if episode in unfinished:
                    stops[case.id, repeat, arm] = unfinished[episode]
    return draws, stops


def _scan(segments: Segments, digests: Sequence[Digest]) -> tuple[dict[int, Side], dict[int, Stop]]:
    """A job that was delivered twice has two results, and the scheduler may yet choose the other one."""
    judged: dict[int, Side] = {}
    reached: dict[int, tuple[int, Place]] = {}
    failed: dict[tuple[int, int], Gap] = {}
    for digest, segment in zip(digests, prefetched(segments.get, digests, ahead=4), strict=True):
        for number, entry in enumerate(segment.entries):
            attempt, place = entry.attempt, Place(digest, number)
            if isinstance(entry.body, Judgment):
                unmet = tuple(mark.criterion_id for mark in entry.body.marks if not mark.passed)
                judged.setdefault(attempt.episode, Side(place, unmet))
            elif isinstance(entry.body, Failure):
                failed[attempt.episode, attempt.step] = Gap(attempt.code, attempt.role, place)
            elif attempt.episode not in reached or attempt.step > reached[attempt.episode][0]:
                reached[attempt.episode] = attempt.step, place
    unfinished = {}
    for episode in {*reached, *(episode for episode, _ in failed)} - judged.keys():
        step, last = reached.get(episode, (-1, None))
        unfinished[episode] = Stop(last, failed.get((episode, step + 1)))
    return judged, unfinished
