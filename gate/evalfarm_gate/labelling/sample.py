"""Draws a blind sample of a run's replies. Nothing is stored: the run's id decides order and items."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalfarm_core.api.labelling import SampleDocument, SampleRow
from evalfarm_core.errors import BadInput
from evalfarm_core.model.cases import Case, Split
from evalfarm_core.model.conversations import Conversations, Turn
from evalfarm_core.model.criteria import Criterion
from evalfarm_gate.runs import sealing
from evalfarm_gate.runs.kinds.rejudge.kind import origin_of
from evalfarm_gate.runs.state import Run
from evalfarm_gate.scoring.reports import Draw

# Replies are shuffled within blocks, so that a sheet filled in from the top soon holds whole pairs.
_DRAWS_SHUFFLED_TOGETHER = 20


class Member(NamedTuple):
    draw: Draw
    rubric: tuple[Criterion, ...]
    key: str
    """Looks random. The draws in the order of their keys are the sample, of any size."""


class Population:
    """The scored draws that people can label: those of validation, or of training if there is none."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.split: Split = "validation" if run.split_report("validation") else "train"
        report = run.split_report(self.split)
        if report is None or report.undecided or report.invalid:
            raise BadInput(
                f"Run {run.id} has no training or validation scores for labels to correct. "
                f"`evalfarm runs show {run.id}` says where it stands."
            )
        self.episodes = sealing.episodes_of(run, self.split)
        # People label replies, so one sheet serves the run that made them and every rejudge of it.
        self._origin = origin_of(run)

    def members(self) -> Iterator[Member]:
        for draw in self.episodes.draws():
            if draw.scored:
                key = _opaque(self._origin, self.split, draw.case_id, draw.repeat)
                yield Member(draw, self.episodes.case(draw).rubric, key)


def judged_criteria(member: Member) -> list[Criterion]:
    """A criterion with a check was never the judge's to get wrong."""
    return [criterion for criterion in member.rubric if criterion.check is None]


def item_of(member: Member, arm: int, criterion: Criterion) -> str:
    """It covers the criterion's words, so that a label is never taken for one that was reworded since."""
    return f"{member.key}-{_opaque(member.key, arm, criterion.id, criterion.description)}"


def sample(run: Run, count: int, skip: int) -> SampleDocument:
    population = Population(run)
    eligible = [(each.key, each.draw) for each in population.members() if judged_criteria(each)]
    if not eligible:
        raise BadInput(
            f"Every criterion of run {run.id} is decided by a check, so there is no judge to correct."
        )
    if skip >= len(eligible):
        raise BadInput(f"Run {run.id} has only {len(eligible):,} draws to label. Skip fewer.")
    chosen = sorted(eligible)[skip : skip + count]
    blocks = {key: place // _DRAWS_SHUFFLED_TOGETHER for place, (key, _) in enumerate(chosen)}
    replies = []
    # In the pack's order, in which neighbours share stored objects.
    for key, draw in (each for each in eligible if each[0] in blocks):
        case = population.episodes.case(draw)
        for arm, side in enumerate(draw.arms):
            if episode := population.episodes.episode(side):
                rows = _rows(Member(draw, case.rubric, key), arm, case, episode.execution.conversations)
                replies.append(((blocks[key], _opaque(key, arm)), rows))
    return SampleDocument(
        run=run.id,
        split=population.split,
        count=len(chosen),
        skipped=skip,
        available=len(eligible),
        rows=[row for _, rows in sorted(replies, key=lambda each: each[0]) for row in rows],
    )


def _rows(member: Member, arm: int, case: Case, conversations: Conversations) -> list[SampleRow]:
    lines = list(_lines(conversations))
    last = max(number for number, (turn, _) in enumerate(lines) if turn and turn.by_actor)
    reply = lines[last][0]
    return [
        SampleRow(
            item=item_of(member, arm, criterion),
            conversation="\n\n".join(text for _, text in lines[:last]),
            reply=_with_calls(reply) if reply else "",
            reference=case.reference or "",
            criterion=criterion.description,
        )
        for criterion in judged_criteria(member)
    ]


def _lines(conversations: Conversations) -> Iterator[tuple[Turn | None, str]]:
    for number, conversation in enumerate(conversations):
        if number:
            yield None, "[A new conversation begins.]"
        for turn in conversation:
            speaker = "assistant (to be judged)" if turn.by_actor else turn.role
            pictures = "[An image, which is in the pack.]\n" * len(turn.images)
            yield turn, f"{speaker}: {pictures}{_with_calls(turn)}"


def _with_calls(turn: Turn) -> str:
    calls: Sequence[str] = [f"[{call.name}({call.arguments}) gave {call.result}]" for call in turn.tool_calls]
    return "\n".join([*calls, turn.content])


def _opaque(*parts: object) -> str:
    """Lower-case letters and digits after a letter, which no spreadsheet takes for a number or a date."""
    return "k" + base64.b32encode(hashlib.sha256(json.dumps(parts).encode()).digest())[:10].decode().lower()
