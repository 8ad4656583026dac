"""Writes this release's store for later ones to open: `python -m tests.compatibility.make_store`.

The archive also holds what the release answered about that store.
"""

import json
import os
import tarfile
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

from evalfarm_simulator import Reply, Simulator
from tests.agents.test_images import drawing, inline
from tests.support.packs import BASE, BETTER, SAME, families_of, make_cases, text_of, with_regression
from tests.support.workspace import Workspace

STORES = Path(__file__).parent / "stores"
PORT = 28417
"""A run freezes its provider's address, so a paused one can only be resumed on the same port."""
NEWER = ("--project", "newer")
NEWER_SETTINGS = """
[models.small]
provider = "simulated"
model = "evalfarm-simulated-actor-small"
[run]
search_cases = 8
[gate]
policy = "sequential"
holdout_families = 6
promote_no_worse = "validation"
"""


def experiments(space):
    space.init()
    space.experiment("promote", None, SAME, exit=1)
    space.experiment("promote", None, BETTER, "--key", "release")
    space.json("revision", "rollback")
    space.json("pack", "add", space.pack(make_cases(seed=1)), "--name", "tutor")
    improved = space.json("auto-improve", "--cases", "tutor")
    space.json("holdout", "unseal", improved["id"])
    space.json("revision", "rollback")

    space.configure('[gate]\npolicy = "large-pack"\n[run]\nmax_attempts = 1\n')
    cases = make_cases(["validation"], families=12, seed=2)
    space.experiment("compare", with_regression(cases, families_of(cases, "validation")[0]), exit=1)
    space.experiment("compare", cases, BETTER, "--max-calls", 20, exit=5)

    first, talk = make_cases(["train"], families=2, seed=3)
    check = {"id": "speaks", "description": "Says something.", "check": {"type": "regex", "pattern": r"\w"}}
    pack = space.pack([first, {**talk, "script": ["Why?"], "rubric": [*talk["rubric"], check]}])
    space.json("sweep", "--cases", pack, "--temperature", "0,1")
    label = {"case_id": first["id"], "response": "Look again.", "labels": {"hint": True}}
    space.json(
        "judge", "calibrate", "--cases", pack, "--labels", space.write("labels.jsonl", json.dumps(label))
    )
    space.simulator.behaviour.intercept = lambda call: (
        Reply.text("{}") if call.role == "judge" and text_of(first) in call.text else None
    )
    space.json("teaching-bench", "--cases", pack, exit=3)


def newer_features(space):
    """What came after release 0.1, in a project of its own. Returns the questions to ask of it."""

    def run(*words, exit=0):
        return space.json(*words, *NEWER, exit=exit)

    space.configure(NEWER_SETTINGS, provider_extra="batch_poll_seconds = 0.05")
    run("revision", "init", space.write("base.md", BASE))
    talk, *cases = make_cases(["train"], seed=4) + make_cases(["validation", "holdout"], 30, 2, seed=4)
    talk["messages"][0]["content"] = [{"type": "text", "text": text_of(talk)}, inline(drawing(1))]
    talk["tools"] = [
        {
            "name": "look_up",
            "description": "Finds a rule.",
            "parameters": {"type": "object"},
            "result": "None.",
        }
    ]
    talk["rubric"][1]["weight"] = 2.5
    pack = ("--cases", space.pack([talk, *cases], "newer.jsonl"))

    pruned = run("try", space.pack(make_cases(["train"], seed=5)), "--instructions", "base.md")
    run("prune", "--older-than", 0)
    assert run("runs", "show", pruned["id"])["pruned_at"]
    bench = run("teaching-bench", *pack, "--batch", "--label", "night=1")
    run("teaching-bench", *pack, "--reuse", "--where", f"id={talk['id']}")
    run("runs", "rejudge", bench["id"])
    run("promote", *pack, "--model", "small", "--goal", "no-worse")
    run("promote", *pack, "--candidate", space.write("candidate.md", BETTER))
    run("revision", "rollback")
    run("auto-improve", *pack, "--rounds", 2, "--proposals", 2, "--no-promote", "--max-calls", 25, exit=5)
    run("session", "start", "--learner", "forgotten")
    run("learner", "forget", "forgotten")
    questions = ["runs list", "revision list", "revision show", "holdout status", "knowledge list"]
    return [" ".join((question, *NEWER)) for question in questions]


def learners(space):
    session = space.json("session", "start", "--learner", "learner-1")
    check = space.json("learning-check", "start", "fractions", "--session", session["id"])
    answers = json.dumps({item["id"]: "3/8" for item in check["stages"][0]["items"]})
    space.json(
        "learning-check",
        "submit",
        check["id"],
        "precheck",
        "--answers",
        answers,
        "--assistance",
        "unassisted",
    )
    space.json("bench", "import", space.write("quiz.csv", f"session,score\n{session['id']},70%\n"))
    return [f"session show {session['id']}", f"learning-check show {check['id']}", "bench imports"]


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return None if "/.work" in member.name else member


def main():
    os.environ["LOGNAME"] = "fixture"
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        Simulator(port=PORT) as simulator,
        Workspace(Path(folder), simulator) as space,
    ):
        newer = newer_features(space)
        experiments(space)
        space.json("token", "create", "reader", "--scope", "read")
        questions = [
            "runs list",
            "revision show",
            "revision list",
            "holdout status",
            "pack list",
            "token list",
        ]
        questions += ["knowledge list", *learners(space), *newer]
        space.write("answers.json", json.dumps({each: space.json(*each.split()) for each in questions}))
        with tarfile.open(STORES / f"{version('evalfarm')}.tar.xz", "x:xz") as archive:
            for name in (".evalfarm", "evalfarm.toml", "answers.json"):
                archive.add(name, filter=anonymous)


if __name__ == "__main__":
    main()
