"""Finds the replies of an earlier run, and the rubrics to grade them on, when a rejudge is submitted."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from evalfarm_core.errors import BadInput, Forbidden
from evalfarm_core.model.cases import Case, Split
from evalfarm_core.model.orders import CaseChunk, Order, Part
from evalfarm_core.model.sources import ResultRef, Source
from evalfarm_core.protocol.run_control import Manifest, ManifestPage
from evalfarm_core.records import Digest, Record, Stored
from evalfarm_gate.project.packs import StoredPack, cases_of, split_of
from evalfarm_gate.runs.retention import require_kept
from evalfarm_gate.runs.state import Run, Stage, required
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_gate.scoring.sources import with_sources
from evalfarm_storage.store import Store

OPEN_SPLITS: tuple[Split, ...] = ("train", "validation")
"""A holdout is never graded again, even once it is unsealed: that would be a second look at it."""

_GRADING = {"rubric", "reference"}
_LABELS = {"id", "family", "split", "domain", "metadata"}


class RejudgedSplit(Record):
    order: Digest
    """The earlier run's scored episodes as one order, with a source for each. It names no model."""
    earlier_order: Digest
    earlier_report: Digest
    """With `earlier_order`, the judgments that the new ones are compared with."""
    paired: bool = False
    """Its arms are an incumbent and a candidate, whose gain is reported."""


class Rejudgment(Stored):
    """Frozen at submission, so that a later repair of the earlier run changes nothing here."""

    format: Literal["rejudgment/1"] = "rejudgment/1"
    run: str
    splits: dict[Split, RejudgedSplit]


class Rubrics:
    """The rubrics and references of another pack's unsealed splits, by case id."""

    def __init__(self, store: Store, pack: StoredPack) -> None:
        splits = (split_of(store, pack, name) for name in OPEN_SPLITS if name in pack.splits)
        self._cases = {case.id: case for split in splits for case in cases_of(store, split.parts)}
        self.found: set[str] = set()
        self.not_found: set[str] = set()

    def applied(self, case: Case) -> Case:
        if (newer := self._cases.get(case.id)) is None:
            self.not_found.add(case.id)
            return case
        if newer.model_dump(exclude=_GRADING | _LABELS) != case.model_dump(exclude=_GRADING | _LABELS):
            raise BadInput(
                f'Case "{case.id}" has changed in more than its rubric and reference, so the stored replies '
                "do not answer it. Put its conversation back, give it a new id, or start a new run."
            )
        self.found.add(case.id)
        return case.model_copy(update={name: getattr(newer, name) for name in _GRADING})


def splits_to_rejudge(earlier: Run) -> list[Split]:
    """Raises unless the run has scored replies that may be graded again."""
    require_kept(earlier)
    if splits := [split for split in OPEN_SPLITS if earlier.split_report(split)]:
        return splits
    if earlier.state.status in ("running", "paused"):
        raise BadInput(
            f"Run {earlier.id} has not finished a split yet. `evalfarm runs resume {earlier.id}` lets it."
        )
    if earlier.split_report("holdout"):
        raise Forbidden(f"Run {earlier.id} has only a holdout's replies, which are never graded again.")
    raise BadInput(f"Run {earlier.id} holds no scored replies. Choose another from `evalfarm runs list`.")


class Scored(NamedTuple):
    """An order of the earlier run whose episodes entered a score, with each one's reply."""

    order: Order
    replies: dict[int, ResultRef]


def scored_orders(earlier: Run, split: Split) -> Iterator[Scored]:
    store, stages = earlier.project.store, earlier.stages_of(split)
    # Looks that only tested doubtful families enter no score, and are left out.
    pages = store.get(required(earlier.report_digest(split)), SplitReport).draws
    scored = {page.order or stages[0].order for page in pages if page.scored}
    for stage in (stage for stage in stages if stage.order in scored):
        order = store.get(stage.order, Order)
        replies = dict(_replies(store, stage, order))
        if len(replies) < order.episodes:
            raise BadInput(
                f"Run {earlier.id} has no reply for {order.episodes - len(replies):,} of its {split} "
                f"episodes, and a rejudge calls no actor. `evalfarm runs resume {earlier.id}` asks for them."
            )
        yield Scored(order, replies)


def rejudged_split(earlier: Run, split: Split, rubrics: Rubrics | None) -> RejudgedSplit:
    store, stages = earlier.project.store, earlier.stages_of(split)
    parts: list[Part] = []
    sources: dict[int, Source] = {}
    for order, replies in scored_orders(earlier, split):
        first = len(sources)
        sources |= {first + episode: Source(reply) for episode, reply in replies.items()}
        parts += [_regraded(store, part, rubrics) if rubrics else part for part in order.parts]
    arms = store.get(stages[0].order, Order).arms
    joined = Order(run=earlier.id, number=0, kind="cases", parts=tuple(parts), arms=arms, models={})
    return RejudgedSplit(
        order=store.put(with_sources(store, joined, sources)),
        earlier_order=stages[0].order,
        earlier_report=required(earlier.report_digest(split)),
        paired=[arm.name for arm in arms] == ["incumbent", "candidate"],
    )


def _replies(store: Store, stage: Stage, order: Order) -> Iterator[tuple[int, ResultRef]]:
    """Each episode's finished conversation, whether or not its judgment succeeded."""
    for page in store.get(required(stage.manifest), Manifest).pages:
        for attempt in store.get(page, ManifestPage).attempts:
            if attempt.place and attempt.next and attempt.next.role in ("judge", None):
                yield attempt.episode, ResultRef(order.run, order.number, attempt.place)


def _regraded(store: Store, part: Part, rubrics: Rubrics) -> Part:
    """It stays one part, however it grows: arms take turns by their place in a part."""
    cases = tuple(map(rubrics.applied, cases_of(store, [part])))
    return part.model_copy(update={"source": store.put(CaseChunk(cases=cases))})
