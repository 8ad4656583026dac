"""Writes this release's stores with work left open: `python -m tests.compatibility.make_open_work`.

Each has a batch at the provider and a webhook event that was not accepted. Its archive also holds the
requests that made the batch, so that a later simulator can be given the same one.
"""

import json
import math
import os
import tarfile
import tempfile
from contextlib import chdir
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from evalfarm_simulator import Simulator
from tests.compatibility import make_store
from tests.support.packs import make_cases
from tests.support.webhooks import NOTIFY_SETTINGS, SECRET
from tests.support.workspace import Workspace

STORES = make_store.STORES / "open-work"
PORT = make_store.PORT + 1
CASES = 6


def leave_work_open(space, api):
    """Returns the requests that the provider has to remember."""
    requests, serve = [], space.simulator.batches.serve

    def recording(request):
        if request.method == "POST" and request.path != "/hook":
            requests.append(asdict(request) | {"body": request.body.decode()})
        return serve(request)

    space.simulator.batches.serve = recording
    space.simulator.behaviour.batch.seconds = math.inf
    space.configure(NOTIFY_SETTINGS, api=api, provider_extra="batch_poll_seconds = 0.05")
    space.init()
    space.json("teaching-bench", "--cases", space.pack(make_cases(["train"], CASES)), "--batch", "--detach")
    return requests


def main():
    # The simulator answers this address with a 404, so the events stay in the outbox.
    os.environ |= {"LOGNAME": "fixture", "HOOK": f"http://127.0.0.1:{PORT}/hook", "HOOK_SECRET": SECRET}
    STORES.mkdir(exist_ok=True)
    for api in ("openai", "anthropic"):
        with (
            tempfile.TemporaryDirectory() as folder,
            chdir(folder),
            Simulator(port=PORT) as simulator,
            Workspace(Path(folder), simulator) as space,
        ):
            space.write("requests.json", json.dumps(leave_work_open(space, api)))
            with tarfile.open(STORES / f"{version('evalfarm')}-{api}.tar.xz", "x:xz") as archive:
                for name in (".evalfarm", "evalfarm.toml", "requests.json"):
                    archive.add(name, filter=make_store.anonymous)


if __name__ == "__main__":
    main()
