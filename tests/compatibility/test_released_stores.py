"""Every release's store opens whole, verifies, and can be carried on with."""

import json
import tarfile
import tomllib
from contextlib import chdir

from evalfarm_simulator import Simulator
from tests.compatibility.make_store import NEWER, PORT, STORES
from tests.support.packs import BETTER, make_cases
from tests.support.workspace import Workspace

PROSE = {"message", "measures", "notes", "waiting_for"}


def still_says(then, now):
    """Fields may be added, and sentences reworded."""
    if isinstance(then, dict):
        for name in then.keys() - PROSE:
            still_says(then[name], now[name])
    elif isinstance(then, list):
        for pair in zip(then, now, strict=True):
            still_says(*pair)
    else:
        assert now == then


def test_this_release_has_a_store_too():
    project = tomllib.loads((STORES.parents[2] / "pyproject.toml").read_text(encoding="utf-8"))["project"]

    assert {"0.1.0.tar.xz", f"{project['version']}.tar.xz"} <= {each.name for each in STORES.iterdir()}


# One test for all, since every store's paused run needs the same port.
def test_each_released_store(tmp_path):
    for archive in sorted(STORES.glob("*.tar.xz")):
        folder = tmp_path / archive.name
        folder.mkdir()
        with chdir(folder), Simulator(port=PORT) as simulator, Workspace(folder, simulator) as space:
            with tarfile.open(archive) as opened:
                opened.extractall(filter="data")
            answers = json.loads((folder / "answers.json").read_text(encoding="utf-8"))
            opens_whole(space, answers)
            carries_on(space, answers["runs list"])
            if newer := answers.get(" ".join(("runs list", *NEWER))):
                finishes_its_search(space, newer)


def opens_whole(space, answers):
    for question, answer in answers.items():
        still_says(answer, space.json(*question.split()))
    assert space.json("verify")["runs"] == len(answers["runs list"])
    assert space.run("bench").code == 0
    for run in answers["runs list"]:
        assert run["id"] in space.run("runs", "export", run["id"], "--format", "html").out


def finishes_its_search(space, runs):
    [paused] = (run for run in runs if run["status"] == "paused")
    assert space.json("runs", "resume", paused["id"], "--max-calls", 2_000, *NEWER)["status"] == "accepted"
    assert space.json("verify", *NEWER)["ok"]


def carries_on(space, runs):
    [paused], [invalid] = (
        [run for run in runs if run["status"] == status] for status in ("paused", "invalid")
    )
    assert space.json("runs", "resume", paused["id"], "--max-calls", 48)["status"] == "accepted"
    assert space.json("runs", "resume", invalid["id"])["status"] == "completed"
    assert space.calls == 28 + 1

    renamed = [{**case, "id": f"new-{n}", "family": f"new-{n}"} for n, case in enumerate(make_cases())]
    assert space.experiment("promote", renamed, BETTER, exit=4)["error"]["code"] == "holdout_consumed"
    assert space.experiment("promote", None, BETTER, "--key", "release")["activated"]
    assert space.json("verify")["ok"]
