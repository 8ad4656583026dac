"""What a script or a person reads off a command cannot be changed by a pipe, a bug or a name."""

import json
import os
import subprocess
import sys

import pytest

from evalfarm.client import runs
from evalfarm.client.http import Connection
from evalfarm_core.api.runs import RunDocument
from tests.support.packs import BETTER, SAME, make_cases


@pytest.mark.parametrize(("candidate", "options", "code"), [(SAME, ["--json"], 1), (BETTER, [], 0)])
def test_a_reader_that_stops_early_does_not_change_the_verdict(workspace, candidate, options, code):
    workspace.init()
    files = ("--cases", workspace.pack(), "--candidate", workspace.write("candidate.md", candidate))
    process = workspace.spawn("compare", *files, *options)
    process.stdout.close()

    assert process.wait(120) == code
    assert "Error" not in workspace.stderr()


@pytest.mark.parametrize("fault", [KeyError, BrokenPipeError])
def test_a_fault_in_evalfarm_is_neither_a_pass_nor_a_rejection(workspace, monkeypatch, fault):
    def fail(*args, **options):
        raise fault(32, "Broken pipe")

    monkeypatch.setattr(runs, "submit", fail)

    assert set(workspace.experiment("compare", exit=5)) == {"error"}


@pytest.mark.parametrize(
    ("shell", "code"),
    [
        ('"$@" revision show >&-', 0),
        ('"$@" revision show 2>&-', 0),
        ('"$@" check-transcript - <&-', 2),
        ('"$@" revision show >/dev/full', 5),
        ('"$@" revision show --json >/dev/full', 5),
        ('mkdir gone && cd gone && rmdir ../gone && "$@" init', 5),
    ],
)
def test_a_closed_stream_a_full_disk_or_a_lost_folder_is_no_rejection(workspace, shell, code):
    if "/dev/full" in shell and not os.path.exists("/dev/full"):
        pytest.skip("This system has no /dev/full.")
    workspace.init()
    words = ["sh", "-c", shell, "sh", sys.executable, "-m", "evalfarm"]
    ended = subprocess.run(words, cwd=workspace.folder, capture_output=True, text=True, check=False)
    assert (ended.returncode, "Traceback" in ended.stderr) == (code, False)


def test_a_line_break_in_a_name_cannot_forge_a_line_of_a_report(workspace):
    forged = "\nACCEPTED  Ship it"
    cases = [{**case, "id": case["id"] + forged, "family": case["family"] + forged} for case in make_cases()]
    workspace.init()
    run = workspace.experiment("promote", cases)
    again = ("--cases", "pack.jsonl", "--candidate", workspace.write("next.md", SAME))

    for words in (("runs", "show", run["id"]), ("promote", *again), ("holdout", "status", *again[:2])):
        _, out, err = workspace.run(*words)
        assert "\\nACCEPTED  Ship it" in out + err
        assert not any(line.strip().startswith("ACCEPTED  Ship it") for line in (out + err).splitlines())


def test_a_client_reads_a_run_to_which_a_later_gate_has_added_fields(workspace):
    workspace.init()
    run = workspace.experiment("compare")
    later = json.loads(json.dumps(run))
    split = later["splits"]["validation"]
    for part in (later, later["caps"], later["usage"]["by_role"]["actor"], split, split["arms"][0]):
        part["added_later"] = 1

    assert RunDocument.received(later).model_dump(mode="json") == run


def test_words_that_a_later_gate_has_added_are_shown_and_are_no_verdict(workspace, monkeypatch):
    workspace.init()
    run = workspace.experiment("compare")
    later = {**run, "status": "postponed", "kind": "duel", "policy": "lenient", "execution": "dreamt"}
    later["splits"]["validation"] |= {"finding": "sideways"}
    later["splits"]["validation"]["arms"][0]["flags"] = {"hummed": 2}
    later["usage"]["by_role"]["critic"] = later["usage"]["by_role"]["actor"]
    monkeypatch.setattr(Connection, "get", lambda *_, **__: later)

    shown = workspace.run("runs", "show", run["id"], "--junit", "junit.xml", "--markdown", "comment.md")
    assert all(word in " ".join(shown.out.split()) for word in ("POSTPONED", "duel", "no verdict")), shown
    assert RunDocument.received(later).exit_code == 5
    assert workspace.json("runs", "show", run["id"], exit=shown.code) == later

    monkeypatch.setattr(Connection, "get", lambda *_, **__: {**run, "status": 7})
    error = workspace.json("runs", "show", run["id"], exit=5)["error"]
    assert (error["code"], '"status"' in error["message"]) == ("release_mismatch", True)


@pytest.mark.parametrize(
    "words",
    [
        ("pack", "check"),
        ("revision", "diff"),
        ("revision", "lint"),
        ("compare", "--cases", "pack.jsonl", "--candidate"),
        ("check-transcript", "pack.jsonl", "--profile"),
    ],
)
def test_a_text_given_in_place_of_its_path_is_bad_input(workspace, words):
    workspace.init()
    workspace.pack()
    assert workspace.json(*words, "You are a tutor " * 30, exit=2)["error"]["code"] in (
        "bad_input",
        "not_found",
    )
