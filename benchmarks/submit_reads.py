"""How many store reads it takes to submit a promotion, as a project's history grows.

python -m benchmarks.submit_reads [OTHER_PYTHON...]

Each argument is the Python of an install of the first release, which is measured in the same way.
A history is that many promotions on one validation split, each with a holdout of its own.
The count is exact, so the machine does not matter.
"""

from __future__ import annotations

import subprocess
import sys
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from evalfarm_gate.runs.submitting.submission import submit
from evalfarm_storage.memory import MemoryBackend
from tests.support.packs import BASE, BETTER, make_cases

HISTORIES = (30, 254, 300)
"""254 is the worst below 300, since the fingerprints of its 255 splits lie in eight bundles."""

_IS_FIRST_RELEASE = find_spec("evalfarm_packs") is None


def _find(now: str, in_the_first_release: str) -> Any:
    return resolve_name(f"evalfarm_{in_the_first_release if _IS_FIRST_RELEASE else now}")


Case = _find("core.model.cases:Case", "core.cases:Case")
Farm = _find("gate.project.context:Farm", "gate.farm:Farm")
RunRequest = _find("core.api.requests:RunRequest", "gate.runs.requests:RunRequest")
Settings = _find("core.settings.schema:Settings", "core.settings:Settings")
ledger = _find("gate.project.ledger", "gate.ledger")
pack_of = _find("packs.pack:pack_of", "core.packs.pack:pack_of")
packs = _find("gate.project.packs", "gate.packs")
pointer = _find("gate.project.pointer", "gate.pointer")


def reads_by_history() -> list[int]:
    roles = {role: {"provider": "main", "model": role} for role in ("actor", "judge")}
    settings = Settings.model_validate({"providers": {"main": {"base_url": "http://127.0.0.1:1"}}, **roles})
    backend, counts = MemoryBackend(), []
    project = Farm(backend, lambda: settings).project("default")
    pointer.initialise(project, BASE, "benchmark")
    for number in range(max(HISTORIES) + 1):
        cases = make_cases("validation") + make_cases("holdout", seed=number)
        pack = packs.store_pack(project.store, pack_of(map(Case.model_validate, cases)))
        if number in HISTORIES:
            request = RunRequest(kind="promote", pack=pack.digest, instructions=BETTER, key=str(number))
            with patch.object(backend, "read", wraps=backend.read) as read:
                submit(project, request, packs.find_pack(project.store, pack.digest), "benchmark")
            counts.append(read.call_count)
        for use, split in pack.splits.items():
            fields = {"pack": pack.digest, "run": str(number), "by": "benchmark", "at": project.farm.now()}
            ledger.record(project.store, ledger.LedgerEntry(use=use, split=split, **fields))
    return counts


def main() -> None:
    counts = reads_by_history()
    reads = ", ".join(f"{count} at {history}" for count, history in zip(counts, HISTORIES, strict=True))
    name = "first release" if _IS_FIRST_RELEASE else "this release"
    print(
        f"{name}: {reads} promotions; {counts[-1] / counts[0]:.2f} times at ten times the history", flush=True
    )
    for python in sys.argv[1:]:
        subprocess.run([python, "-m", __spec__.name], check=True)


if __name__ == "__main__":
    main()
