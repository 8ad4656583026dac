"""What CI gets: one run for one key, and reports whatever the outcome."""

from xml.etree import ElementTree

import pytest

from evalfarm.commands.shared import follow
from evalfarm_simulator import Reply
from tests.support.packs import BETTER, SAME, make_cases, text_of

REPORTS = ("--junit", "out/junit.xml", "--markdown", "out/comment.md")


def reports(workspace):
    junit = ElementTree.parse(workspace.folder / "out/junit.xml").getroot()
    return junit, (workspace.folder / "out/comment.md").read_text(encoding="utf-8")


def faults(junit, tag):
    return [element.get("type") for element in junit.iter(tag)]


def test_the_same_key_gives_the_same_run_even_after_it_has_moved_the_pointer(workspace):
    workspace.init()
    first = workspace.experiment("promote", None, BETTER, "--key", "build-7", "--detach")

    again = [workspace.experiment("promote", None, BETTER, "--key", "build-7") for _ in range(2)]

    assert [(run["id"], run["activated"]) for run in again] == [(first["id"], True)] * 2
    assert (len(workspace.json("runs", "list")), workspace.calls) == (1, 48)
    assert (
        workspace.experiment("compare", None, SAME, "--key", "build-7", exit=2)["error"]["code"]
        == "key_reused"
    )


def test_reports_give_each_rule_and_the_evidence_label(workspace):
    workspace.init()
    workspace.experiment("compare", None, SAME, *REPORTS, exit=1)

    junit, comment = reports(workspace)

    assert faults(junit, "failure") == ["rejected", "gain_too_small", "gain_uncertain"]
    assert (junit.get("tests"), junit.get("failures"), junit.get("errors")) == ("8", "3", "0")
    assert "| ❌ | Mean gain | +0.000 | at least +0.05 |" in comment
    assert "Human learning is unmeasured." in comment

    workspace.experiment("compare", None, BETTER, *REPORTS)
    junit, comment = reports(workspace)
    assert (junit.get("failures"), comment.splitlines()[0]) == ("0", "## ✅ evalfarm compare: accepted")


def test_reports_are_written_when_no_run_starts(workspace):
    workspace.experiment("compare", None, BETTER, *REPORTS, exit=2)

    junit, comment = reports(workspace)

    assert faults(junit, "error") == ["no_revision"]
    assert "There is no verdict." in comment


def test_a_report_that_cannot_be_written_is_found_before_anything_is_spent(workspace):
    workspace.init()

    error = workspace.experiment("compare", None, BETTER, "--junit", "base.md/junit.xml", exit=2)["error"]

    assert ("base.md/junit.xml" in error["message"], workspace.calls) == (True, 0)


def test_hostile_text_stays_text_in_xml_markdown_and_the_terminal(workspace):
    workspace.configure("[run]\nmax_attempts = 1\n")
    workspace.init()
    cases = make_cases(["validation"])
    cases[0]["id"] = "<b>x</b> | [link](http://example.test) @team"
    hostile = "\x00\x1b[2J \ud800 ]]> <script> [bold]"
    refusal = Reply.error(400, "invalid_request_error", hostile)
    workspace.simulator.behaviour.intercept = lambda call: (
        Reply.text(hostile) if call.role == "actor" else refusal if text_of(cases[0]) in call.text else None
    )

    run = workspace.experiment("compare", cases, BETTER, *REPORTS, exit=3)

    junit, comment = reports(workspace)
    shown = workspace.run("runs", "show", run["id"]).out
    assert run["splits"]["validation"]["missing"] == 2
    assert cases[0]["id"] in "".join(junit.itertext())
    assert "<script> [bold]" in shown
    assert "&lt;b&gt;x&lt;/b&gt; \\| \\[link\\]" in comment
    assert not {"\x00", "\x1b"} & {*shown, *comment}
    assert not any(markup in comment for markup in ("<script>", "@team", "http://"))


def test_a_report_never_replaces_a_file_that_the_command_reads(workspace):
    workspace.init()

    refusal = workspace.experiment("compare", None, BETTER, "--markdown", "./candidate.md", exit=2)

    assert "would replace candidate.md" in refusal["error"]["message"]
    assert (workspace.folder / "candidate.md").read_text() == BETTER


@pytest.mark.parametrize(
    "command",
    ["judge calibrate --labels mine.csv --markdown", "sweep --revision mine.csv --junit", "trend --plot"],
)
def test_no_output_replaces_a_file_of_the_users(workspace, command):
    workspace.write("mine.csv", "A week of labelling")

    workspace.json(*command.split(), "mine.csv", "--cases", workspace.pack(), exit=2)

    assert (workspace.folder / "mine.csv").read_text() == "A week of labelling"


def test_a_report_that_can_no_longer_be_written_does_not_hide_a_promotion(workspace, monkeypatch):
    def follow_and_lose_the_file(*args, real=follow.follow):
        (workspace.folder / "out/junit.xml").unlink()
        (workspace.folder / "out/junit.xml").mkdir()
        return real(*args)

    monkeypatch.setattr(follow, "follow", follow_and_lose_the_file)
    workspace.init()

    assert workspace.experiment("promote", None, BETTER, *REPORTS)["activated"]
    assert "accepted" in (workspace.folder / "out/comment.md").read_text(encoding="utf-8")
