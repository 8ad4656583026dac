"""Deletes the episodes of old runs. A pruned run keeps its spec, orders, reports and verdict.

The tombstone is written first, and marked as finished last. So no reader takes a pruned run for a damaged
one, and the next prune completes one that was interrupted.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import timedelta

from evalfarm_core.api.maintenance import KeptRun, PruneDocument, PrunedRun, PruneRequest
from evalfarm_core.errors import Damaged
from evalfarm_core.protocol.run_control import Manifest, ManifestPage
from evalfarm_core.records import Digest
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Project, time_of_id
from evalfarm_gate.runs.catalog import index
from evalfarm_gate.runs.catalog.summary import RunSummary
from evalfarm_gate.runs.promotion.repair import is_repairable
from evalfarm_gate.runs.state import Run, Tombstone, Verdict, find_run, load_run
from evalfarm_gate.scoring.reports import DrawPage, SplitReport
from evalfarm_gate.trend.figures import keep_figures
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.submissions import orders_with_open_batches

_FOLDERS = ("runs", "refs/journal", "refs/batches")
# A run that has claimed another's episodes may still be on its way into the store.
_SUBMISSION_TIME = timedelta(days=1)


def prune(project: Project, request: PruneRequest, by: str) -> PruneDocument:
    cutoff = project.farm.now() - timedelta(days=request.older_than)
    old = [
        run for run in index.summaries(project) if run.ended_at and run.ended_at <= cutoff and not run.pruned
    ]
    pruner = _Pruner(project, request, by)
    # Newest first, so that pruning a run frees the older ones that it used.
    for summary in old:
        try:
            pruner.prune(summary)
        except Damaged as error:
            pruner.kept.append(KeptRun(id=summary.id, reason="damaged", message=error.message))
    runs = [PrunedRun(id=run, bytes=size) for run, size in pruner.pruned.items()]
    return PruneDocument(
        dry_run=request.dry_run, runs=runs, bytes=sum(pruner.pruned.values()), kept=pruner.kept
    )


class _Pruner:
    def __init__(self, project: Project, request: PruneRequest, by: str) -> None:
        self._project, self._dry_run, self._by = project, request.dry_run, by
        self._promotions = {each.run for each in pointer.history(project.store)}
        batches = orders_with_open_batches(project.farm.backend)
        self._collecting = {order.run for order in batches if order.project == project.name}
        self.pruned: dict[str, int] = {}
        self.kept: list[KeptRun] = []

    def prune(self, summary: RunSummary) -> None:
        project = self._project
        while True:
            run = load_run(project, summary.id)
            if run.state.ended_at != summary.ended_at:
                return  # It has been resumed since it was listed.
            if not run.state.pruned and (kept := self._reason_to_keep(run)):
                self.kept.append(kept)
                return
            # Read before the tombstone is written, so that a damaged run stays whole and `verify` names it.
            pages = dict(_pages(run))
            if run.state.pruned or self._dry_run:
                break
            if summary.bench and summary.bench.score is not None:
                keep_figures(run)
            if run.change(pruned=Tombstone(at=project.farm.now(), by=self._by)):
                break
        prefixes = [f"{project.name}/{folder}/{run.id}/" for folder in _FOLDERS]
        self.pruned[run.id] = sum(pages.values()) + sum(map(project.farm.backend.size, prefixes))
        if not self._dry_run:
            self._delete(run, list(pages), prefixes)

    def _delete(self, run: Run, pages: list[Digest], prefixes: list[str]) -> None:
        project, backend = self._project, self._project.farm.backend
        list(prefetched(project.store.delete, pages))
        list(prefetched(backend.delete, [key for prefix in prefixes for key in backend.keys(prefix)]))
        while (tombstone := (run := load_run(project, run.id)).state.pruned) and not tombstone.finished:
            run.change(pruned=tombstone.model_copy(update={"finished": True}))
        index.record(project, [run.id])

    def _reason_to_keep(self, run: Run) -> KeptRun | None:
        if run.state.activated or run.id in self._promotions:
            return KeptRun(id=run.id, reason="pointer", message="The pointer's history rests on it.")
        if run.stages_of("holdout") and is_repairable(run):
            return KeptRun(id=run.id, reason="repairable", message="Its holdout can still be repaired.")
        if run.id in self._collecting:
            return KeptRun(
                id=run.id, reason="open_batch", message="A provider still has a batch of its calls."
            )
        if user := next(filter(self._is_kept, run.state.used_by), None):
            return KeptRun(id=run.id, reason="in_use", message=f"Run {user} uses its episodes.")
        return None

    def _is_kept(self, run_id: str) -> bool:
        if run_id in self.pruned:
            return False
        if run := find_run(self._project, run_id):
            return not run.state.pruned
        return self._project.farm.now() - time_of_id(run_id) < _SUBMISSION_TIME


def _pages(run: Run) -> Iterator[tuple[Digest, int]]:
    """The run's pages of attempts and of draws that are still there, with their sizes.

    Only a page that names a segment is certainly this run's alone, because each segment has a nonce.
    """
    store = run.project.store
    for digest in _attempt_pages(run):
        data = store.find_bytes(digest)
        if data and any(attempt.place for attempt in ManifestPage.model_validate_json(data).attempts):
            yield digest, len(data)
    # A search's rounds are replayed from its draws, both to show them and to verify them.
    for digest in () if run.spec.search else _draw_pages(run):
        data = store.find_bytes(digest)
        draws = DrawPage.model_validate_json(data).draws if data else ()
        if data and any(side.judgment for draw in draws for side in draw.arms):
            yield digest, len(data)


def _attempt_pages(run: Run) -> Iterator[Digest]:
    for stage in run.state.stages:
        for manifest in filter(None, (*stage.earlier_manifests, stage.manifest)):
            yield from run.project.store.get(manifest, Manifest).pages


def _draw_pages(run: Run) -> Iterator[Digest]:
    store = run.project.store
    reports = {stage.report for stage in run.state.stages if stage.report}
    for verdict in run.state.repaired_verdicts:
        reports.update(store.get(verdict, Verdict).reports)
    for data in map(store.get_bytes, reports):
        if json.loads(data)["format"].startswith("split-report/"):
            report = SplitReport.model_validate_json(data)
            yield from (each.page for each in (*report.draws, *report.confirmation_draws))
