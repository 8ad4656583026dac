"""Describes a draw in full: each arm's conversation, and how each criterion was marked."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from evalfarm_core.api.base import Document
from evalfarm_core.model.cases import SPLITS, Case, Split
from evalfarm_core.model.conversations import Conversation, as_read, numbered
from evalfarm_core.model.images import ImageFile
from evalfarm_core.model.results import Flag
from evalfarm_core.records import Digest
from evalfarm_gate.exports.reader import Reader, read_split, stage_numbers
from evalfarm_gate.exports.stops import FailureDocument
from evalfarm_gate.runs import sealing
from evalfarm_gate.runs.state import Run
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
    stage: int
    """The number of the run's stage that ran it, from 0."""
    confirmation: bool
    """`large-pack` ran it to confirm a loss."""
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
    failure: FailureDocument | None
    """Why it is missing. `conversations` then holds what had been said by that time."""


class DescribedDraw(NamedTuple):
    case: Case
    episodes: tuple[EpisodeDocument, ...]
    """One for each arm."""
    image: Callable[[Digest], ImageFile]
    """Reads an image of the case."""


def describe_draw(reader: Reader, draw: Draw) -> DescribedDraw:
    case, store = reader.episodes.case(draw), reader.run.project.store
    episodes = tuple(episode_document(reader, draw, arm) for arm in range(len(draw.arms)))
    return DescribedDraw(case, episodes, partial(store.get, kind=ImageFile))


def open_readers(run: Run, *, all_stages: bool = False) -> Iterator[Reader]:
    """One for each split that the run has begun and that is not sealed; or one for each of their stages."""
    for split in SPLITS:
        if (stages := stage_numbers(run, split)) and not sealing.is_sealed(run, split):
            for stage in stages if all_stages else [None]:
                yield read_split(run, split, stage=stage)


def open_episodes(run: Run, *, all_stages: bool = False) -> Iterator[EpisodeDocument]:
    """Until its stage is scored, an episode with no judgment is not missing, only not done."""
    for reader in open_readers(run, all_stages=all_stages):
        for draw in reader.draws():
            for arm, side in enumerate(draw.arms):
                if side.judgment or not reader.provisional:
                    yield episode_document(reader, draw, arm)


def episode_document(reader: Reader, draw: Draw, arm: int) -> EpisodeDocument:
    case, episode = reader.episodes.case(draw), reader.episodes.episode(draw.arms[arm])
    conversations, failure = (
        (episode.execution.conversations, None) if episode else reader.unfinished(draw, arm)
    )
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
        arm=reader.arms[arm],
        stage=reader.stage_of(draw),
        confirmation=reader.is_confirmation(draw),
        missing=episode is None,
        provisional=reader.provisional,
        scored=draw.scored,
        score=grade_of(case.rubric, [mark.passed for mark in marks]).score if marks else None,
        flipped=draw.flipped,
        flags=episode.judgment.flags if episode else (),
        reply=replies[-1] if replies else None,
        conversations=conversations,
        marks=marks,
        failure=failure,
    )
