"""The seal on holdouts. This is the one place that decides whether a split's detail may leave the gate."""

from __future__ import annotations

from evalfarm_core.errors import BadInput, Forbidden, NotFound
from evalfarm_core.model.cases import Split
from evalfarm_core.model.images import ImageFile
from evalfarm_core.model.orders import Order
from evalfarm_core.records import Digest
from evalfarm_gate.project import ledger
from evalfarm_gate.project.packs import images_of
from evalfarm_gate.runs.retention import require_kept
from evalfarm_gate.runs.state import Run
from evalfarm_gate.scoring.episodes import Episodes
from evalfarm_gate.scoring.reports import SplitReport


def is_sealed(run: Run, split: Split) -> bool:
    return split == "holdout" and not ledger.is_unsealed(run.project.store, run.id)


def require_unsealed(run: Run, split: Split) -> None:
    if is_sealed(run, split):
        raise Forbidden(
            "A holdout is sealed: only its aggregates are shown. "
            f"Once it is consumed, an admin can run `evalfarm holdout unseal {run.id}`."
        )


def image_of(run: Run, split: Split, digest: Digest) -> ImageFile:
    """An image of a case that the run has used in that split."""
    require_unsealed(run, split)
    store = run.project.store
    parts = (part for stage in run.stages_of(split) for part in store.get(stage.order, Order).parts)
    if digest not in images_of(store, parts):
        raise NotFound(f"No {split} case of run {run.id} has that image. Its episodes name their images.")
    return store.get(digest, ImageFile)


def episodes_of(run: Run, split: Split) -> Episodes:
    """The split's scored episodes, those of a confirmation apart."""
    require_unsealed(run, split)
    require_kept(run)
    stage, report = run.stage(split), run.split_report(split)
    if stage is None or report is None:
        raise NotFound(f"Run {run.id} has scored no {split} episodes. See `evalfarm runs show {run.id}`.")
    return Episodes(run.project.store, stage.order, report)


def aggregates(report: SplitReport) -> SplitReport:
    """What may be shown of a sealed split: no case, family, criterion or provider's text."""
    decision = report.decision and report.decision.model_copy(update={"by_family": ()})
    # Built from what may be shown, so that a field added later is sealed until someone decides otherwise.
    return SplitReport(
        expected=report.expected,
        families=report.families,
        gaps=report.gaps.model_copy(update={"first": ()}),
        reasons=report.reasons,
        arms=report.arms,
        actor_models=report.actor_models,
        judge_models=report.judge_models,
        criteria=(),
        draws=(),
        decision=decision,
        confirmation_episodes=report.confirmation_episodes,
        unscored_episodes=report.unscored_episodes,
        warnings=report.warnings,
    )


def unseal(run: Run, by: str) -> None:
    """It is permanent, and the ledger records who did it."""
    store = run.project.store
    spent = next(
        (each for each in ledger.entries(store) if (each.run, each.use) == (run.id, "holdout")), None
    )
    if spent is None:
        raise BadInput(
            f"Run {run.id} consumed no holdout. `evalfarm holdout status` lists the runs that did."
        )
    if run.state.status in ("running", "paused"):
        raise BadInput(f"Run {run.id} is still using its holdout. Let it finish, or cancel it, first.")
    ledger.record(store, spent.model_copy(update={"use": "unsealed", "by": by, "at": run.project.farm.now()}))
