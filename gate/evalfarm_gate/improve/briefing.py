"""Writes the brief for the maintainer and the proposer, from the training stage and from knowledge alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import islice
from operator import itemgetter
from typing import TypeVar

from evalfarm_core.model.briefs import (
    Brief,
    FailedCriterion,
    Pattern,
    TrainingFailure,
    TrainingSuccess,
    Trial,
)
from evalfarm_core.model.conversations import Conversation, ToolCall, Turn
from evalfarm_core.model.revisions import Revision
from evalfarm_core.records import Record, canonical_bytes, digest_of
from evalfarm_gate.improve import history, knowledge
from evalfarm_gate.project.context import Project
from evalfarm_gate.runs.state import Run
from evalfarm_gate.scoring.episodes import Episodes
from evalfarm_gate.scoring.reports import Draw

R = TypeVar("R", bound=Record)

MOST_FAILURES = 24
FAILURE_BYTES = 80_000
SUCCESS_BYTES = 20_000
_MOST_SUCCESSES = 6
_PATTERN_BYTES = 30_000
_TRIAL_BYTES = 24_000
_MOST_TRIALS = 20
_TEXT_CHARACTERS = 3_000
_TURNS_KEPT = 12
_CONVERSATIONS_KEPT = 4
_TOOL_CALLS_KEPT = 4
_CRITERIA_KEPT = 12


def write_brief(run: Run, incumbent: Revision, training: Episodes) -> Brief:
    return background(run.project, incumbent).model_copy(update={"failures": failures(training, run.id)})


def background(project: Project, incumbent: Revision) -> Brief:
    """What a brief holds besides its run's failures."""
    return Brief(
        base=incumbent.base,
        skills=incumbent.skills,
        failures=(),
        patterns=known_patterns(project),
        tried=within_trial_bytes(trial for _, trial in islice(trials(project), _MOST_TRIALS)),
    )


def known_patterns(project: Project) -> tuple[Pattern, ...]:
    return _within(_PATTERN_BYTES, knowledge.patterns(project.store))


def within_trial_bytes(records: Iterable[R]) -> tuple[R, ...]:
    return _within(_TRIAL_BYTES, records)


def trials(project: Project) -> Iterator[tuple[str, Trial]]:
    """Each skill that the gate accepted or rejected, with its run's id, newest first."""
    for proposal in history.proposals(project):
        run = proposal.run
        if proposal.skill and run.state.status in ("accepted", "rejected") and proposal.candidate():
            yield run.id, Trial(skill=proposal.skill, accepted=run.state.status == "accepted")


def failures(training: Episodes, seed: str, arm: int = 0) -> tuple[TrainingFailure, ...]:
    found = (_failure(training, draw) for draw in spread(_on_arm(training, arm), seed))
    return _within(FAILURE_BYTES, islice(filter(None, found), MOST_FAILURES))


def successes(training: Episodes, arm: int) -> tuple[TrainingSuccess, ...]:
    """The episodes that failed least, one a family. They show what a new skill must not disturb."""
    best: dict[str, Draw] = {}
    for draw in sorted(_on_arm(training, arm), key=lambda draw: len(draw.arms[0].failed)):
        best.setdefault(draw.family, draw)
    found = (_success(training, draw) for draw in best.values())
    return _within(SUCCESS_BYTES, islice(filter(None, found), _MOST_SUCCESSES))


def _on_arm(training: Episodes, arm: int) -> Iterator[Draw]:
    return (draw._replace(arms=(draw.arms[arm],)) for draw in training.draws())


def spread(draws: Iterable[Draw], seed: str) -> Iterator[Draw]:
    """Orders failing draws, one a case, so that the criteria and families shown least come next.

    Among equals the commonest criterion goes first. The seed shuffles the rest, so that successive runs
    on a large pack see different failures.
    """
    failing = {draw.case_id: draw for draw in draws if draw.arms[0].failed}
    shuffled = sorted(failing.values(), key=lambda draw: digest_of((seed + draw.case_id).encode()))
    queues = list(_queues(shuffled))
    shown: defaultdict[str, int] = defaultdict(int)
    # Each is (times shown with its best family, turns taken, queue). The first only rises, so it is
    # brought up to date when it comes to the top.
    waiting = [(0, 0, number) for number in range(len(queues))]
    while waiting:
        known, turns, number = heappop(waiting)
        left = (draw for draw in queues[number] if draw.case_id in failing)
        chosen = min(left, key=lambda draw: shown[draw.family], default=None)
        if chosen is None:
            continue
        repetition = turns + shown[chosen.family]
        if repetition <= known:
            shown[chosen.family] += 1
            repetition, turns = repetition + 1, turns + 1
            yield failing.pop(chosen.case_id)
        heappush(waiting, (repetition, turns, number))


def _queues(failing: Iterable[Draw]) -> Iterator[list[Draw]]:
    """Each criterion's failures, the commonest criterion first, cut to what one sample could use."""
    by_criterion: defaultdict[str, list[Draw]] = defaultdict(list)
    for draw in failing:
        for criterion in draw.arms[0].failed:
            by_criterion[criterion].append(draw)
    queued: defaultdict[str, int] = defaultdict(int)
    for draws in sorted(by_criterion.values(), key=len, reverse=True):
        by_family = {draw.family: draw for draw in draws if queued[draw.family] < MOST_FAILURES}
        varied = list(islice(by_family.values(), MOST_FAILURES))
        for draw in varied:
            queued[draw.family] += 1
        if varied:
            yield [*varied, *draws[:MOST_FAILURES]]


def _failure(training: Episodes, draw: Draw) -> TrainingFailure | None:
    case, episode = training.case(draw), training.episode(draw.arms[0])
    if episode is None or case.split != "train":
        return None
    failed = (
        FailedCriterion(id=row.id, description=_clipped(row.description), rationale=_clipped(mark.rationale))
        for row, mark in zip(case.rubric, episode.judgment.marks, strict=True)
        if not mark.passed
    )
    return TrainingFailure(
        split=case.split,
        case_id=case.id,
        family=draw.family,
        conversations=tuple(map(_shortened, episode.execution.conversations[-_CONVERSATIONS_KEPT:])),
        failed=tuple(islice(failed, _CRITERIA_KEPT)),
    )


def _success(training: Episodes, draw: Draw) -> TrainingSuccess | None:
    case, episode = training.case(draw), training.episode(draw.arms[0])
    met = [_clipped(row.description) for row in case.rubric if row.id not in draw.arms[0].failed]
    if episode is None or case.split != "train" or 2 * len(met) <= len(case.rubric):
        return None
    return TrainingSuccess(
        split=case.split,
        case_id=case.id,
        family=draw.family,
        conversations=tuple(map(_shortened, episode.execution.conversations[-_CONVERSATIONS_KEPT:])),
        met=tuple(met[:_CRITERIA_KEPT]),
    )


def _shortened(conversation: Conversation) -> Conversation:
    if len(conversation) > _TURNS_KEPT:
        gap = Turn(role="system", content=f"[{len(conversation) - _TURNS_KEPT} messages left out]")
        conversation = (*conversation[:2], gap, *conversation[2 - _TURNS_KEPT :])
    return tuple(map(_clipped_turn, conversation))


def _clipped_turn(turn: Turn) -> Turn:
    calls = tuple(
        ToolCall(
            name=_clipped(call.name),
            arguments=_clipped(call.arguments),
            result=call.result and _clipped(call.result),
        )
        for call in turn.tool_calls[:_TOOL_CALLS_KEPT]
    )
    return turn.model_copy(update={"content": _clipped(turn.content), "tool_calls": calls})


def _clipped(text: str) -> str:
    half = _TEXT_CHARACTERS // 2
    return text if len(text) <= _TEXT_CHARACTERS else f"{text[:half]}\n[...]\n{text[-half:]}"


def _within(budget: int, records: Iterable[R]) -> tuple[R, ...]:
    """The records that fit the budget, skipping any that is too long. If none fits, the shortest."""
    sized = [(len(canonical_bytes(record)), record) for record in records]
    kept = []
    for size, record in sized:
        if size <= budget:
            budget -= size
            kept.append(record)
    return tuple(kept) if kept or not sized else (min(sized, key=itemgetter(0))[1],)
