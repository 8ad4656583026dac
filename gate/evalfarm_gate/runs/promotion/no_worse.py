"""Promoting a candidate that is only no worse: who may, the single try, and how margins add up."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from evalfarm_core.api import phrases
from evalfarm_core.api.requests import RunRequest
from evalfarm_core.errors import Forbidden, Refused
from evalfarm_core.records import Digest, Stored, canonical_json, digest_of
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_gate.project.pointer import Generation
from evalfarm_gate.runs.state import Run, find_run


class _Try(Stored):
    """The latest run that could promote a candidate on validation alone."""

    format: Literal["validation-try/1"] = "validation-try/1"
    run: str


def require_allowed(request: RunRequest, settings: Settings) -> None:
    if request.goal == "no-worse" and settings.gate.promote_no_worse == "never":
        raise Forbidden(
            "This farm promotes only a candidate that is better. `evalfarm compare --goal no-worse` asks "
            'without promoting. To allow it, an admin sets promote_no_worse = "holdout" under [gate].'
        )


def try_of(validation: StoredSplit, incumbent: Digest, identity: Digest) -> str:
    """The name of the ref that records this candidate's try against this incumbent on these cases."""
    # Not the split's digest, which covers fingerprints that depend on the rest of the pack.
    cases = [part.source for part in validation.parts]
    return "tries/" + digest_of(canonical_json([cases, incumbent, identity])).removeprefix("sha256:")


def require_untried(project: Project, name: str) -> None:
    _refuse_after(project, _holder(project, name))


def claim_try(run: Run) -> None:
    """With no holdout behind it, a candidate that could try again would pass by luck in the end."""

    def claim(held: _Try | None) -> _Try:
        if held and held.run != run.id:
            _refuse_after(run.project, held.run)
        return _Try(run=run.id)

    if run.spec.single_try:
        run.project.store.update_ref(run.spec.single_try, _Try, claim)


def taken_over_by(run: Run) -> str | None:
    """The run that has had the try since this one was invalid."""
    holder = _holder(run.project, run.spec.single_try) if run.spec.single_try else None
    return None if holder == run.id else holder


def sum_so_far(generation: Generation) -> tuple[float, int]:
    """The gains of the no-worse promotions that led to this generation, and the generation before them."""
    basis = generation.basis
    return basis.summed_change or 0, generation.number if basis.summed_since is None else basis.summed_since


def summed_change(run: Run) -> float | None:
    """This run's gain, plus those of the no-worse promotions since the last revision that was better."""
    if run.spec.summed_since is None:
        return None
    # The holdout's gain is the better estimate, since no candidate was chosen on it.
    report = run.split_report("holdout" if "holdout" in run.spec.splits else "validation")
    return run.spec.summed_before + report.decision.mean_delta if report and report.decision else None


def notes(run: Run) -> Iterator[str]:
    spec = run.spec
    if spec.single_try:
        yield (
            'This promotion rests on validation alone (promote_no_worse = "validation"): no holdout checks '
            "it. A candidate that is rejected cannot try again on these cases against this incumbent."
        )
    if run.state.status == "accepted" and (summed := summed_change(run)) is not None:
        yield phrases.summed_change(summed, spec.summed_since or 0, spec.margin)


def _holder(project: Project, name: str) -> str | None:
    held = project.store.read_ref(name, _Try)
    return held.value.run if held else None


def _refuse_after(project: Project, earlier: str | None) -> None:
    """A run that ended without a verdict on the candidate leaves it its try."""
    run = find_run(project, earlier) if earlier else None
    if run and run.state.status == "rejected":
        raise Refused(
            f"Run {earlier} rejected this candidate, on the same validation cases and against the same "
            "incumbent. With no holdout to check it, a candidate gets one try. Change the candidate.",
            code="already_tried",
        )
    if run and run.state.status in ("running", "paused"):
        raise Refused(
            f"Run {earlier} is giving this candidate its one try on validation alone. "
            f"To see it through: evalfarm runs resume {earlier}",
            code="already_tried",
        )
