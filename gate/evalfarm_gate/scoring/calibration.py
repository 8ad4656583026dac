"""Compares the judge's marks with people's labels of recorded replies."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from evalfarm_core.api.requests import Label
from evalfarm_core.errors import BadInput
from evalfarm_core.model.cases import Case
from evalfarm_core.model.orders import Part, RecordedReply, ReplyChunk
from evalfarm_core.model.results import Judgment
from evalfarm_core.records import Record, Stored, canonical_bytes
from evalfarm_gate.policy.agreement import Agreement, agreement
from evalfarm_gate.project.packs import StoredPack, StoredSplit, cases_of, in_chunks
from evalfarm_gate.scoring.criteria import same_criteria, titled, wording_of
from evalfarm_gate.scoring.gaps import GapCount
from evalfarm_gate.scoring.reports import Gaps
from evalfarm_gate.scoring.results import OrderResults
from evalfarm_packs.formats.rows import name_key
from evalfarm_storage.store import Store

_WORST_KEPT = 10
_CRITERIA_KEPT = 100
_TEXT_CHARACTERS = 1_000


class _Labelled(Record):
    family: str
    source: str
    labels: dict[str, bool]


class Labels(Stored):
    """`rows` runs parallel to the replies in `parts`."""

    format: Literal["labels/1"] = "labels/1"
    parts: tuple[Part, ...]
    rows: tuple[_Labelled, ...]
    skipped: int
    """Replies to holdout cases, or to cases that the pack does not have."""
    unknown_criteria: tuple[str, ...]


class Difference(Record):
    criterion_id: str
    label: bool
    judged: bool
    rationale: str


class Disagreement(Record):
    case_id: str
    source: str
    response: str
    differences: tuple[Difference, ...]


class CalibrationReport(Stored):
    format: Literal["calibration/1"] = "calibration/1"
    expected: int
    skipped: int
    gaps: Gaps
    overall: Agreement | None = None
    by_criterion: dict[str, Agreement] = {}
    worst: tuple[Disagreement, ...] = ()


def store_labels(store: Store, pack: StoredPack, labels: Sequence[Label]) -> Labels:
    """The holdout's chunks are never opened, so a label of a holdout case finds no case and is skipped."""
    by_case = defaultdict(list)
    for label in labels:
        by_case[label.case_id].append(label)
    rows, lines, unknown = [], [], set()
    for split in (
        store.get(digest, StoredSplit) for name, digest in pack.splits.items() if name != "holdout"
    ):
        for case in cases_of(store, split.parts):
            for label in by_case.get(case.id, ()):
                ids = _criterion_ids(case, label)
                unknown |= label.labels.keys() - ids.keys()
                if known := {criterion_id: label.labels[name] for name, criterion_id in ids.items()}:
                    rows.append(_Labelled(family=split.family_of(case), source=label.source, labels=known))
                    lines.append(canonical_bytes(RecordedReply(case=case, reply=label.response)))
    if not rows:
        raise BadInput(
            "No label names a training or validation case of the pack together with one of its criteria. "
            "Check that case_id and the keys of labels are the pack's ids."
        )
    parts = (
        Part(
            source=store.put_bytes(b'{"format":"replies/1","replies":[%s]}' % b",".join(chunk)),
            count=len(chunk),
        )
        for chunk in in_chunks(lines)
    )
    return Labels(
        parts=tuple(parts),
        rows=tuple(rows),
        skipped=len(labels) - len(rows),
        unknown_criteria=tuple(sorted(unknown)[:20]),
    )


def _criterion_ids(case: Case, label: Label) -> dict[str, str]:
    """The criterion that each name means: a column headed "No answer" is "no-answer", unless in doubt."""
    exact = {criterion.id for criterion in case.rubric}
    ids = {name: name for name in label.labels if name in exact}
    others = [name for name in label.labels if name not in exact]
    if others:
        free = [(name_key(criterion_id), criterion_id) for criterion_id in exact - ids.keys()]
        rivals = Counter([*map(name_key, others), *(key for key, _ in free)])
        wanted = {name_key(name): name for name in others}
        ids |= {wanted[key]: found for key, found in sorted(free) if key in wanted and rivals[key] == 2}
    return ids


def calibrate(store: Store, labels: Labels, results: OrderResults) -> CalibrationReport:
    gaps = GapCount()
    by_wording = defaultdict(list)
    badness: Counter[int] = Counter()
    for episode, (recorded, row) in enumerate(zip(_replies(store, labels), labels.rows, strict=True)):
        graded = results.graded(episode, recorded.case)
        if graded is None:
            gaps.add(results, episode, recorded.case.id)
            continue
        for criterion, judged in zip(recorded.case.rubric, graded.passed, strict=True):
            if (name := criterion.id) in row.labels:
                by_wording[wording_of(criterion)].append((row.family, row.labels[name], judged))
                if row.labels[name] != judged:
                    badness[episode] += _weight(recorded.case, name)
    report = CalibrationReport(expected=len(labels.rows), skipped=labels.skipped, gaps=gaps.gaps())
    if report.gaps.count:
        return report
    triples = {
        title: [triple for wording in group for triple in by_wording[wording]]
        for title, group in titled(same_criteria(by_wording)).items()
    }
    commonest = sorted(triples, key=lambda name: -len(triples[name]))[:_CRITERIA_KEPT]
    worst = (
        _disagreement(store, labels, results, episode) for episode, _ in badness.most_common(_WORST_KEPT)
    )
    return report.model_copy(
        update={
            "overall": agreement(triple for found in triples.values() for triple in found),
            "by_criterion": {name: agreement(triples[name]) for name in commonest},
            "worst": tuple(worst),
        }
    )


def _replies(store: Store, labels: Labels) -> Iterator[RecordedReply]:
    for part in labels.parts:
        yield from store.get(part.source, ReplyChunk).replies


def _weight(case: Case, criterion_id: str) -> int:
    """A critical criterion decides verdicts by itself, so getting one wrong counts double."""
    return 2 if any(row.critical and row.id == criterion_id for row in case.rubric) else 1


def _disagreement(store: Store, labels: Labels, results: OrderResults, episode: int) -> Disagreement:
    slot, row = results.order.slot(episode), labels.rows[episode]
    recorded = store.get(labels.parts[slot.part].source, ReplyChunk).replies[slot.item]
    judgment = results.result(episode)
    marks = judgment.marks if isinstance(judgment, Judgment) else ()
    differences = (
        Difference(
            criterion_id=mark.criterion_id,
            label=not mark.passed,
            judged=mark.passed,
            rationale=mark.rationale[:_TEXT_CHARACTERS],
        )
        for mark in marks
        if row.labels.get(mark.criterion_id, mark.passed) != mark.passed
    )
    return Disagreement(
        case_id=recorded.case.id,
        source=row.source,
        response=recorded.reply[:_TEXT_CHARACTERS],
        differences=tuple(differences),
    )
