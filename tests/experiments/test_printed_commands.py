"""What a command prints is enough to go on with, wherever its farm is."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support.packs import BASE, make_cases
from tests.support.workspace import ADMIN_TOKEN


def printed(result):
    command = re.findall(r"(?<=: )evalfarm (.*)", result.out + result.err)[-1]
    return shlex.split(command.replace("HIGHER", "100"))


@pytest.mark.parametrize("where", ["--url", "--config"])
def test_a_printed_command_finds_the_run_on_a_farm_that_a_flag_named(workspace, monkeypatch, where):
    monkeypatch.setenv("EVALFARM_TOKEN", ADMIN_TOKEN)
    Path("our farm").mkdir()
    Path("our farm/farm.toml").write_text(Path("evalfarm.toml").read_text())
    flags = (where, workspace.serve().url if where == "--url" else "our farm/farm.toml", "--project", "maths")
    if where == "--url":
        monkeypatch.chdir("our farm")
    cases = workspace.folder / workspace.pack(make_cases("train", families=2))
    bench = (
        "teaching-bench",
        "--cases",
        cases,
        "--revision",
        workspace.folder / workspace.write("b.md", BASE),
    )

    run = workspace.json(*printed(workspace.run(*bench, *flags, "--max-calls", 1)))
    assert run["status"] == "completed"
    assert workspace.json(*printed(workspace.run(*flags, *bench, "--detach")))["status"] == "completed"
    calibrate = printed(workspace.run("judge", "sample", run["id"], "--output", "s.csv", *flags))
    Path("s.csv").write_text(Path("s.csv").read_text().replace(",,\n", ",yes,\n"))
    assert workspace.json(*calibrate)["labelled"] == 2


def test_a_list_shows_which_runs_have_no_episodes_left(workspace):
    cases = workspace.pack(make_cases("train", families=1))
    workspace.json(
        "teaching-bench", "--cases", cases, "--revision", workspace.write("b.md", BASE), "--markdown", "c.md"
    )
    assert "policy" not in Path("c.md").read_text()
    workspace.json("prune", "--older-than", 0)
    assert "teaching-bench (pruned)" in workspace.run("runs", "list").out
