"""Walks a stored run through its course again, from judgments up, and says where the record disagrees."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from evalfarm_core.model.orders import Order
from evalfarm_core.model.revisions import Revision
from evalfarm_core.protocol.run_control import Manifest, ManifestPage
from evalfarm_core.records import Digest, Stored, canonical_bytes, digest_of
from evalfarm_gate.runs.course import moves
from evalfarm_gate.runs.kinds.base import MISSING_EVIDENCE
from evalfarm_gate.runs.promotion.repair import keeps_earlier_results
from evalfarm_gate.runs.savings.reuse import source_problems
from evalfarm_gate.runs.state import Run, Stage, Verdict, required
from evalfarm_gate.runs.work import Work, results_of
from evalfarm_gate.scoring.calibration import CalibrationReport
from evalfarm_gate.scoring.families import Families
from evalfarm_gate.scoring.reports import SplitReport, agree
from evalfarm_gate.scoring.sources import altered_copies
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.segments import Segments


def replay(run: Run) -> Iterator[str]:
    """Each problem. Raises `Damaged` at the first object that cannot be read."""
    state, store = run.state, run.project.store
    for revision in filter(None, (run.spec.incumbent, run.spec.candidate)):
        store.get(revision, Revision)
    course = moves(run)
    for number, stage in enumerate(state.stages):
        before, work = run.before(number), next(course, None)
        if not isinstance(work, Work) or not _follows(before, work, stage):
            yield f"its {stage.name} stage is not the work that its pack and settings call for"
        elif stage.manifest and stage.report and not state.pruned:
            yield from source_problems(before, stage)
            yield from _reassess(before, work, stage)
    for digest in state.repaired_verdicts:
        earlier = store.get(digest, Verdict)
        if (earlier.spec, earlier.status, earlier.reasons) != (state.spec, *MISSING_EVIDENCE):
            yield "it was repaired after a verdict that was not its own for missing evidence"
    repairs = [(stage.repairs, len(stage.earlier_manifests)) for stage in state.stages]
    if any(count != kept for count, kept in repairs) or sum(kept for _, kept in repairs) != len(
        state.repaired_verdicts
    ):
        yield "its record lacks a verdict or a manifest from before a repair"
    if state.verdict:
        verdict = store.get(state.verdict, Verdict)
        if verdict != next(course, None) or (state.ended_at and state.status != verdict.status):
            yield "its verdict does not follow from its reports"
    elif state.status not in ("running", "paused", "cancelled", "refused"):
        yield f"it is {state.status} without a verdict"


def _reassess(before: Run, work: Work[Any], stage: Stage) -> Iterator[str]:
    store = before.project.store
    _read_segments(before, len(before.state.stages), required(stage.manifest))
    yield from altered_copies(store, store.get(stage.order, Order), required(stage.manifest))
    if not keeps_earlier_results(store, stage):
        yield f"the repair of its {stage.name} stage replaced a result"
    derived = work.assess(before, results_of(before, stage), _name)
    stored = store.get(required(stage.report), type(derived))
    if not _follows_from(stored, derived):
        yield f"its {stage.name} report does not follow from the judgments"
    if isinstance(stored, SplitReport):
        for digest in (
            *Families(store, stored.by_family).pages,
            *(each.page for each in (*stored.draws, *stored.confirmation_draws)),
        ):
            store.get_bytes(digest)


def _follows(before: Run, work: Work[Any], stage: Stage) -> bool:
    order = before.project.store.get(stage.order, Order)
    if stage.reused:
        order = order.model_copy(update={"sources": {}})  # `source_problems` checks those.
    if work.name != stage.name:
        return False
    return not work.reproducible or canonical_bytes(work.order(before)) == canonical_bytes(order)


def _read_segments(run: Run, number: int, manifest: Digest) -> None:
    store = run.project.store
    pages = (store.get(digest, ManifestPage) for digest in store.get(manifest, Manifest).pages)
    named = {attempt.place.segment for page in pages for attempt in page.attempts if attempt.place}
    for _ in prefetched(Segments(store, run.id, number).get, sorted(named), ahead=8):
        pass


def _name(record: Stored) -> Digest:
    return digest_of(canonical_bytes(record))


def _follows_from(stored: Stored, derived: Stored) -> bool:
    if isinstance(stored, SplitReport) and isinstance(derived, SplitReport):
        return stored.follows_from(derived)
    return agree(_substance(stored), _substance(derived))


def _substance(report: Stored) -> list[Any]:
    """What a verdict rests on. Wording and the choice of examples may differ between releases."""
    if isinstance(report, CalibrationReport):
        return [report.expected, report.gaps.count, report.overall and report.overall.agreement.value]
    return [report.model_dump(exclude={"gaps"})]
