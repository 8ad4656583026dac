"""Admits a run, or refuses it before anything is spent. Submitting twice with one key gives one run."""

from __future__ import annotations

from typing import Literal

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.errors import BadInput, EvalfarmError, Unreachable
from evalfarm_core.protocol.run_control import Caps
from evalfarm_core.records import Digest, Stored, canonical_bytes, digest_of
from evalfarm_gate.project import ledger
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.names import note_project
from evalfarm_gate.project.packs import StoredPack
from evalfarm_gate.runs.batching import one_of_each_provider
from evalfarm_gate.runs.kinds import kind_of
from evalfarm_gate.runs.promotion import no_worse
from evalfarm_gate.runs.state import Run, Spec, State, find_run, load_run, post
from evalfarm_gate.runs.submitting import admission
from evalfarm_gate.runs.submitting.draft import Draft
from evalfarm_gate.runs.submitting.spec import freeze
from evalfarm_storage.open_runs import run_ref


class _Claim(Stored):
    """Holds all that is needed to open the run, in case the submission that wrote it crashed."""

    format: Literal["run-key/1"] = "run-key/1"
    request: Digest
    run: str
    spec: Digest
    caps: Caps


def submit(project: Project, request: RunRequest, pack: StoredPack, by: str) -> Run:
    # The request's identity leaves out the incumbent: a retry
    # after the run has moved the pointer must still find its run.
    essence = {"pack": pack.digest, "key": None, "force": False, "max_calls": None, "max_cost": None}
    asked = digest_of(canonical_bytes(request.model_copy(update={**essence, "run_labels": {}})))
    claim = _claimed(project, request.key)
    if claim is None:
        try:
            spec = _admit(project, request, pack, by)
        except EvalfarmError as refusal:
            # A concurrent request with the same key may have caused the refusal, by starting the cooldown.
            if isinstance(refusal, Unreachable) or (claim := _claimed(project, request.key)) is None:
                raise
        else:
            claim = _Claim(request=asked, run=spec.id, spec=project.store.put(spec), caps=request.caps)
            if request.key:
                mine = claim
                claim = project.store.update_ref(_key_ref(request.key), _Claim, lambda first: first or mine)
    if claim.request != asked:
        raise BadInput(
            f"That key already started run {claim.run}, with another pack, candidate, kind or option. "
            "Use a new key for a new request.",
            code="key_reused",
        )
    return find_run(project, claim.run) or _open(project, claim)


def _admit(project: Project, request: RunRequest, pack: StoredPack, by: str) -> Spec:
    kind = kind_of(request)
    kind.check(request)
    if kind.activates(request):  # Before anything is asked of a pack that could not be used anyway.
        no_worse.require_allowed(request, project.farm.settings())
    draft = Draft(project, request, pack)
    for check in admission.prerequisites(draft):
        check()
    # Counted first, so that an entry added during the checks is checked again before the holdout runs.
    spec = freeze(draft, by, ledger.length(project.store) if "holdout" in draft.splits else 0)
    for check in admission.checks(draft, spec.called(), naming_cases=True):
        check()
    kind.begin(project, request)
    return spec


def _open(project: Project, claim: _Claim) -> Run:
    note_project(project)
    post(project, claim.run, 0)
    state = State(spec=claim.spec, status="running", epoch=0, changed=project.farm.clock(), caps=claim.caps)
    if (spec := project.store.get(claim.spec, Spec)).batch:
        state = state.model_copy(update={"batch": one_of_each_provider(spec.called())})
    project.store.swap_ref(run_ref(claim.run), None, state)
    return load_run(project, claim.run)


def _claimed(project: Project, key: str | None) -> _Claim | None:
    held = project.store.read_ref(_key_ref(key), _Claim) if key else None
    return held.value if held else None


def _key_ref(key: str) -> str:
    return "keys/" + digest_of(key.encode()).removeprefix("sha256:")
