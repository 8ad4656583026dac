"""Tells a draw in full: each arm's conversation, and how each criterion was marked."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from evalfarm_core.api.base import Document
from evalfarm_core.model.cases import SPLITS, Case, Split
from evalfarm_core.model.conversations import Conversation, as_read, numbered
from evalfarm_core.model.images import ImageFile
from evalfarm_core.model.results import Flag
from evalfarm_core.records import Digest
from evalfarm_gate.exports.unscored import draws_so_far
from evalfarm_gate.runs import sealing
from evalfarm_gate.runs.state import Run
from evalfarm_gate.scoring.episodes import Episode, Episodes, OrderEpisodes
from evalfarm_gate.scoring.grades import grade_of
from evalfarm_gate.scoring.reports import Draw


class MarkDocument(Document):
    criterion_id: str
    description: str
    critical: bool
    weight: float = 1
    passed: bool
    rationale: str


class EpisodeDocument(Document):
    split: Split
    case_id: str
    family: str
    domain: str | None
    metadata: dict[str, Any]
    vars: dict[str, str]
    repeat: int
    """Counts from 0."""
    arm: str
    missing: bool
    provisional: bool
    """Its stage has not been scored, so it counts for nothing yet. Only exports hold such episodes."""
    scored: bool = True
    """False if it was run only to test a family in doubt, and enters no score."""
    score: float | None
    """The weighted share of its criteria that it passed. Null if it is missing."""
    flipped: bool
    """The arms differ on a criterion, in this repeat of this case."""
    flags: tuple[Flag, ...]
    reply: str | None
    """The actor's last."""
    conversations: tuple[Conversation, ...]
    marks: tuple[MarkDocument, ...]


class ToldDraw(NamedTuple):
    case: Case
    episodes: tuple[EpisodeDocument, ...]
    """One for each arm."""
    image: Callable[[Digest], ImageFile]
    """Reads an image of the case."""


def tell(episodes: OrderEpisodes, draw: Draw) -> ToldDraw:
    case, scored = episodes.case(draw), isinstance(episodes, Episodes)
    arms = zip(episodes.order.arms, map(episodes.episode, draw.arms), strict=True)
    return ToldDraw(
        case, tuple(_document(case, draw, arm.name, episode, scored) for arm, episode in arms), episodes.image
    )


def open_draws(run: Run) -> Iterator[tuple[Split, Iterator[ToldDraw]]]:
    """For each split that the run has begun and that is not sealed, its draws."""
    for split in SPLITS:
        stage = run.stage(split)
        if stage is None or sealing.is_sealed(run, split):
            continue
        if run.split_report(split):
            scored = sealing.episodes_of(run, split)
            yield split, map(partial(tell, scored), scored.draws())
        else:
            unscored = OrderEpisodes(run.project.store, stage.order)
            yield split, map(partial(tell, unscored), draws_so_far(run, split, unscored))


def open_episodes(run: Run) -> Iterator[EpisodeDocument]:
    """Until its stage is scored, an episode with no judgment is not missing, only not done."""
    for _, draws in open_draws(run):
        for draw in draws:
            yield from (each for each in draw.episodes if not (each.provisional and each.missing))


def _document(case: Case, draw: Draw, arm: str, episode: Episode | None, scored: bool) -> EpisodeDocument:
    conversations = episode.execution.conversations if episode else ()
    replies = [
        turn.content for turns in numbered(conversations) for _, turn in as_read(turns) if turn.by_actor
    ]
    marks = tuple(
        MarkDocument(
            criterion_id=row.id,
            description=row.description,
            critical=row.critical,
            weight=row.weight,
            passed=mark.passed,
            rationale=mark.rationale,
        )
        for row, mark in (zip(case.rubric, episode.judgment.marks, strict=True) if episode else ())
    )
    return EpisodeDocument(
        split=case.split,
        case_id=draw.case_id,
        family=draw.family,
        domain=case.domain,
        metadata=case.metadata,
        vars=case.vars,
        repeat=draw.repeat,
        arm=arm,
        missing=episode is None,
        provisional=not scored,
        scored=draw.scored,
        score=grade_of(case.rubric, [mark.passed for mark in marks]).score if marks else None,
        flipped=draw.flipped,
        flags=episode.judgment.flags if episode else (),
        reply=replies[-1] if replies else None,
        conversations=conversations,
        marks=marks,
    )
