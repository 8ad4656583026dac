"""One project with some history, of which each test gets a copy in memory."""

from contextlib import chdir
from types import SimpleNamespace

import pytest

from evalfarm_simulator import Reply, Simulator
from tests.history.stores import copy_of
from tests.support.packs import SAME
from tests.support.workspace import Workspace


@pytest.fixture(scope="package")
def _original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    with Simulator() as simulator, Workspace(folder, simulator) as workspace, chdir(folder):
        workspace.configure(role_extra="input_price_per_million = 1\noutput_price_per_million = 4")
        workspace.init()
        bench = ("teaching-bench", "--cases", workspace.pack())
        runs = {
            "first": workspace.json(*bench, "--label", "night=1", "--label", "branch=main"),
            "second": workspace.json(*bench, "--label", "night=2", "--label", "branch=main"),
            "rejected": workspace.experiment("compare", None, SAME, "--label", "branch=<b>x", exit=1),
            "paused": workspace.experiment("compare", None, SAME, "--max-calls", 0, exit=5),
            "promoted": workspace.experiment("promote"),
        }
        simulator.behaviour.intercept = lambda call: Reply(model="v2") if call.role == "actor" else None
        runs["after"] = workspace.json(*bench)
        return workspace.farm(), {name: run["id"] for name, run in runs.items()}


@pytest.fixture
def history(_original):
    farm, runs = _original
    return SimpleNamespace(project=copy_of(farm.project("default")), **runs)
