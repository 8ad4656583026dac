"""An upgrade loses no batch that is open, and no webhook event that is waiting."""

import json
import tarfile
from contextlib import chdir

from evalfarm_simulator import Simulator
from evalfarm_simulator.wire import Request
from tests.compatibility.make_open_work import CASES, PORT, STORES
from tests.support.webhooks import receiving
from tests.support.workspace import Workspace


# One test for all, since every store's run needs the same port.
def test_each_release_s_open_work_is_finished(tmp_path, monkeypatch):
    archives = sorted(STORES.glob("*.tar.xz"))
    assert len(archives) >= 2
    for archive in archives:
        folder = tmp_path / archive.name
        folder.mkdir()
        with (
            chdir(folder),
            Simulator(port=PORT) as simulator,
            Workspace(folder, simulator) as space,
            receiving(monkeypatch) as receiver,
        ):
            with tarfile.open(archive) as opened:
                opened.extractall(filter="data")
            for request in json.loads((folder / "requests.json").read_text(encoding="utf-8")):
                simulator.batches.serve(Request(**request | {"body": request["body"].encode()}))
            assert simulator.batches.queue.created == 1

            [left] = space.json("runs", "list")
            run = space.json("runs", "resume", left["id"])

            assert (run["status"], run["usage"]["calls"], space.calls) == ("completed", 2 * CASES, 2 * CASES)
            assert (simulator.batches.queue.created, simulator.batches.kept) == (2, [])
            assert [event["type"] for _, event in receiver.heard] == ["pointer.moved", "run.ended"]
            assert space.json("verify")["ok"]
