"""Store requests and seconds to list, filter and plot runs, as their number grows tenfold.

python -m benchmarks.history
"""

from __future__ import annotations

import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

from evalfarm.client.http import SLOW, Connection
from evalfarm_gate.project.context import Project
from evalfarm_gate.runs.catalog import index
from evalfarm_simulator import Simulator
from evalfarm_storage.folder import FolderBackend
from tests.history.stores import Watched, add_copies, contents, copy_of
from tests.support.packs import make_cases
from tests.support.workspace import ADMIN_TOKEN, Workspace

SIZES = (1_000, 10_000)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        Simulator() as simulator,
        Workspace(Path(folder), simulator) as workspace,
    ):
        workspace.init()
        bench = workspace.json("teaching-bench", "--cases", workspace.pack(make_cases("train", 200, 5)))
        found = {size: measure(workspace, bench["id"], bench["pack"], size) for size in SIZES}
    print("| Request | " + " | ".join(f"{size:,} runs" for size in SIZES) + " |\n|---|---|---|")
    for name in found[SIZES[0]]:
        print(f"| {name} | " + " | ".join(found[size][name] for size in SIZES) + " |")


def measure(workspace: Workspace, run: str, pack: str, size: int) -> dict[str, str]:
    """Every run is a bench of one pack, which is the worst case for the index and for `trend`."""
    project = copy_of(workspace.farm().project("default"))
    add_copies(project, run, size - 1)
    store = Watched(in_a_folder(project, Path(f"store-{size}")))
    requests = {
        "The first list, which builds the index": ("runs", {"limit": 50}),
        "The newest 50": ("runs", {"limit": 50}),
        "One run, by its label": ("runs", {"label": f"commit={7:040x}"}),
        "A status that no run has": ("runs", {"status": "paused"}),
        "The first `trend`, which stores 31 benches' figures": ("trend", {"pack": pack}),
        "`trend`": ("trend", {"pack": pack}),
    }
    results = {}
    with closing(Connection(workspace.serve(working=False, backend=store).url, ADMIN_TOKEN)) as gate:
        for name, (path, query) in requests.items():
            index._snapshot.cache_clear()  # An embedded command starts with nothing in memory.
            store.requests.clear()
            started = time.perf_counter()
            gate.get(path, timeout=SLOW, **query)
            results[name] = f"{store.requests.total():,} in {time.perf_counter() - started:.2f} s"
    return results


def in_a_folder(project: Project, folder: Path) -> FolderBackend:
    """Plain files, since syncing 20,000 of them one at a time would take most of the benchmark's time."""
    for key, data in contents(project).items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(data)
    return FolderBackend(folder)


if __name__ == "__main__":
    main()
