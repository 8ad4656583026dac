"""The kinds of run. Each is a `RunKind` in a file of its own, which holds all that it does differently."""

from __future__ import annotations

from functools import cache
from pkgutil import resolve_name

from evalfarm_core.api.requests import RunRequest
from evalfarm_gate.runs.kinds.base import RunKind
from evalfarm_gate.runs.state import Spec

# Named, not imported, so that a kind can live in a package that builds on this one.
_KINDS = {
    "teaching-bench": "evalfarm_gate.runs.kinds.teaching_bench:TeachingBench",
    "try": "evalfarm_gate.runs.kinds.trying:Try",
    "sweep": "evalfarm_gate.runs.kinds.sweep:Sweep",
    "compare": "evalfarm_gate.runs.kinds.compare:Compare",
    "promote": "evalfarm_gate.runs.kinds.promote:Promote",
    "calibrate": "evalfarm_gate.runs.kinds.calibrate:Calibrate",
    "rejudge": "evalfarm_gate.runs.kinds.rejudge.kind:Rejudge",
    "auto-improve": "evalfarm_gate.improve.kind:AutoImprove",
}


def kind_of(run: RunRequest | Spec) -> RunKind:
    return _kind(run.kind)


@cache
def _kind(name: str) -> RunKind:
    kind: RunKind = resolve_name(_KINDS[name])()
    return kind
