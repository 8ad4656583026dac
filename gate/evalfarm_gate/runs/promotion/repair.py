"""When an invalid run may ask again for its missing evidence.

A repair is no second look: an invalid split has shown no score, and no result is drawn again.
"""

from __future__ import annotations

from collections.abc import Iterator

from evalfarm_core.errors import Refused
from evalfarm_core.model.jobs import Place
from evalfarm_core.protocol.run_control import Manifest, ManifestPage
from evalfarm_core.records import Digest, short
from evalfarm_gate.project import ledger, pointer
from evalfarm_gate.runs.promotion import no_worse
from evalfarm_gate.runs.state import Run, Stage, Verdict
from evalfarm_storage.store import Store


def is_repairable(run: Run) -> bool:
    return _lacks_only_evidence(run) and _obstacle(run) is None


def reopened(stage: Stage) -> Stage:
    """The stage, open again. The scheduler sees `repairs` rise, and asks for what is missing."""
    earlier = (*stage.earlier_manifests, *filter(None, [stage.manifest]))
    return stage.model_copy(
        update={"manifest": None, "report": None, "repairs": stage.repairs + 1, "earlier_manifests": earlier}
    )


def require_still_allowed(run: Run) -> None:
    """A repair can race with what forbids it, so that is checked again before the verdict."""
    if run.state.repaired_verdicts and (second_look := _second_look(run)):
        raise Refused(f"The repair can decide nothing, because {second_look}.", code="repair_refused")


def keeps_earlier_results(store: Store, stage: Stage) -> bool:
    """Whether every result from before a repair is still the one that counts."""
    if not stage.earlier_manifests or stage.manifest is None:
        return True
    now = _results(store, stage.manifest)
    return all(_results(store, earlier) <= now for earlier in stage.earlier_manifests)


def notes(run: Run) -> Iterator[str]:
    if earlier := run.state.repaired_verdicts:
        yield (
            "This run was invalid for missing evidence, and was resumed to ask again for only that. "
            f"On record from before: verdict {', '.join(map(short, earlier))}."
        )
    if _lacks_only_evidence(run) and (obstacle := _obstacle(run)):
        yield f"The missing evidence can no longer be asked for, because {obstacle}."


def _lacks_only_evidence(run: Run) -> bool:
    state = run.state
    if state.pruned or state.status != "invalid" or not state.verdict:
        return False
    return run.project.store.get(state.verdict, Verdict).reasons == ("missing_evidence",)


def _obstacle(run: Run) -> str | None:
    if run.stages_of("holdout") and pointer.active(run.project.store).number != run.spec.generation:
        return "the active revision has changed since the run began"
    return _second_look(run)


def _second_look(run: Run) -> str | None:
    if run.stages_of("holdout") and ledger.is_unsealed(run.project.store, run.id):
        return "its holdout has been unsealed"
    later = no_worse.taken_over_by(run)
    return later and f"run {later} has had the candidate's one try since"


def _results(store: Store, manifest: Digest) -> set[tuple[int, int, Place | None]]:
    pages = (store.get(digest, ManifestPage) for digest in store.get(manifest, Manifest).pages)
    done = (attempt for page in pages for attempt in page.attempts if attempt.outcome == "done")
    return {(attempt.episode, attempt.step, attempt.place) for attempt in done}
