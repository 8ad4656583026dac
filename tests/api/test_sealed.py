"""Sealed means unread: a canary in every part of a holdout comes out of no command, route or log.

A new command fails here until it is tried, or listed as one that never touches a farm's store.
"""

import json
import logging

import pytest

from evalfarm_core.logs import JsonLines
from evalfarm_simulator import Reply
from tests.api.routes import all_routes, filled
from tests.manual.command_reference import commands
from tests.support.packs import BETTER, make_cases, text_of

CANARY = "zqcanary"
KEY = "sk-a-provider-key-that-must-stay-hidden"

ON_OWN_FILES_ONLY = {
    "demo",
    "init",
    "check-transcript",
    *(f"pack {verb}" for verb in ("check", "convert", "import", "split")),
}
SERVICES = {"gate", "scheduler", "worker", "view", "up", "flower"}
"""What these serve and log is tried below as routes and logs, and Flower in its own test."""


def marked(case):
    if case["split"] != "holdout":
        return case
    rubric = [
        {**row, "id": f"{CANARY}-{row['id']}", "description": f"{row['description']} {CANARY}"}
        for row in case["rubric"]
    ]
    return {
        **case,
        "family": f"{CANARY}-{case['family']}",
        "messages": [{"role": "user", "content": f"{CANARY} {text_of(case)}"}],
        "rubric": rubric,
        "reference": CANARY,
        "domain": CANARY,
        "metadata": {CANARY: CANARY, "level": CANARY},
    }


def register(workspace, name, seed):
    cases = [marked(case) for case in make_cases(seed=seed)]
    workspace.json("pack", "add", workspace.pack(cases, "secret.jsonl"), "--name", name)
    (workspace.folder / "secret.jsonl").unlink()
    return cases


def echoing(text, status):
    """Refuses the case with that text. A 401 then refuses every later call too, as a revoked key would."""
    revoked = []

    def intercept(call):
        if status == 401 and text in call.text:
            revoked.append(call)
        return Reply.error(status, None, f"{KEY} {call.text}") if revoked or text in call.text else None

    return intercept


@pytest.fixture
def runs(workspace, monkeypatch, caplog):
    """Three runs that met a holdout: accepted, invalid and paused. The provider echoes case and key."""
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("SIMULATED_KEY", KEY)
    workspace.configure("[run]\nmax_attempts = 1\n", provider_extra='api_key_env = "SIMULATED_KEY"')
    workspace.init()
    workspace.serve().aim(monkeypatch)
    candidate = ("--candidate", workspace.write("new.md", BETTER))
    found = []
    for name, seed, status, code in (("invalid", 1, 400, 3), ("paused", 2, 401, 5)):
        text = text_of(register(workspace, name, seed)[-1])
        workspace.simulator.behaviour.intercept = echoing(text, status)
        found.append(workspace.json("promote", "--cases", name, *candidate, exit=code))
    workspace.simulator.behaviour.intercept = None
    register(workspace, "tutor", 0)
    register(workspace, "unused", 3)
    found.append(workspace.json("auto-improve", "--cases", "tutor"))
    return found


def command_lines(workspace, runs):
    session = workspace.json("session", "start")["id"]
    check = workspace.json("learning-check", "start", "fractions")["id"]
    holdout_case = make_cases()[-1]["id"]
    label = {"case_id": holdout_case, "response": "Try again.", "labels": {"hint": True}}
    labels = "\n".join(
        json.dumps({**label, "case_id": name}) for name in (holdout_case, make_cases()[0]["id"])
    )
    workspace.write("labels.jsonl", labels)
    workspace.json("judge", "sample", runs[-1]["id"], "--output", "sheet.csv")
    sheet = (workspace.folder / "sheet.csv").read_text(encoding="utf-8")
    workspace.write("sheet.csv", sheet.replace(",,\n", ",yes,\n"))
    workspace.pack(map(marked, make_cases(seed=4)), "marked.jsonl")
    workspace.write("next.md", BETTER + " Be brief.")
    workspace.write("quiz.csv", "learner,score\nada,70%\n")
    workspace.write("bank.csv", "stage,question\n")
    reports = "--junit report.xml --markdown report.md"
    for run in (run["id"] for run in runs):
        yield from (f"runs {verb} {run} {reports}" for verb in ("show", "watch", "resume"))
        yield from (f"runs export {run} --format {form}" for form in ("html", "jsonl", "csv"))
        yield from (f"runs {verb} {run}" for verb in ("pause", "cancel", "rejudge"))
        yield from (f"runs show {run} --by {field} {reports}" for field in ("family", "metadata.level"))
        yield f"judge sample {run} --output report.csv --force"
        yield f"judge calibrate --run {run} --labels sheet.csv"
    for pack in ("tutor", "unused"):
        yield f"holdout status --cases {pack}"
        yield f"plan promote --cases {pack} --candidate next.md"
        yield f"revision lint --cases {pack}"
    yield from (
        f"promote --cases tutor --candidate next.md {reports}",
        "auto-improve --cases tutor --force",
        "compare --cases tutor --candidate next.md",
        "teaching-bench --cases tutor",
        "try marked.jsonl --instructions base.md --page report.html",
        "teaching-bench --cases tutor --where domain=guess",
        "compare --cases tutor --candidate next.md --where family=guess",
        "sweep --cases tutor --temperature 0",
        "judge calibrate --cases tutor --labels labels.jsonl",
        *("doctor", "verify", "runs list", "holdout status", "pack list", "pack add base.md"),
        *("revision show", "revision list", "revision diff", "revision init base.md", "revision rollback"),
        *("knowledge list", "knowledge show", "session start", f"session show {session}"),
        *("bench import quiz.csv", "bench", "bench imports", "bench forget nothing"),
        *("token create reader --scope read", "token list", "token revoke reader"),
        *(f"learning-check {words}" for words in ("topics", "list", "start fractions", "add-bank bank.csv")),
        *(
            f"learning-check {words}"
            for words in (f"show {check}", f"submit {check} delayed", "take nothing")
        ),
        *("trend --cases tutor --plot report.svg", "prune --older-than 0 --dry-run", "learner forget ada"),
        "holdout unseal nothing",
    )


def test_no_command_route_or_log_gives_away_a_holdout_or_a_key(workspace, runs, caplog):
    said, tried = {"the runs": json.dumps(runs)}, set()
    for line in command_lines(workspace, runs):
        words = line.split()
        tried |= {words[0], " ".join(words[:2])}
        results = [workspace.run(*words), workspace.run(*words, "--json")]
        said[line] = "".join(result.out + result.err for result in results)
        said[line] += "".join(path.read_text(encoding="utf-8") for path in workspace.folder.glob("report.*"))

    gate = workspace.serve(working=False)
    splits = ["train", "validation", "holdout"]
    stored = [path.name for path in (workspace.folder / ".evalfarm/default/objects").glob("*/*")]
    choices = {
        "project": ["default"],
        "run": [run["id"] for run in runs],
        "split": splits,
        "revision": stored,
    }
    for url in (url for method, path in all_routes() if method == "GET" for url in filled(path, **choices)):
        said[url] = gate.get(url, follow_redirects=True).text
    said["logs"] = "\n".join(map(JsonLines().format, caplog.records))

    assert {" ".join(words) for words, _ in commands()} - tried == ON_OWN_FILES_ONLY | SERVICES
    assert "run_ended" in said["logs"]
    assert [where for where, text in said.items() if CANARY in text.lower() or KEY in text] == []
    files = (path for path in workspace.folder.rglob("*") if path.is_file())
    assert not any(KEY.encode() in path.read_bytes() for path in files)

    workspace.json("holdout", "unseal", runs[-1]["id"])
    assert CANARY in workspace.run("runs", "export", runs[-1]["id"], "--format", "csv").out
