"""`evalfarm try`, through the command, the client, the API and the page."""

import shlex
from pathlib import Path

import pytest

from evalfarm import Client
from evalfarm.client.http import Connection
from evalfarm_simulator import MODELS
from tests.support.packs import BASE, BETTER, make_cases, text_of
from tests.support.workspace import ADMIN_TOKEN

QUESTIONS = [text_of(case) for case in make_cases("train", families=12)]
RUBRIC = ["Gives a hint.", "Asks the learner a question."]
TRY = ("try", "my sheet.csv", "--instructions", "base.md", "--rubric", "rubric.txt")


@pytest.fixture
def folder(workspace):
    rows = "".join(
        f"{question};Ada;{'holdout' * (n == 0)}\n" for n, question in enumerate(["Unseen?", *QUESTIONS])
    )
    workspace.write("my sheet.csv", "Spring term\n\nQuestion;Pupil;Split\n" + rows)
    workspace.write("base.md", BASE + " Call the learner {{pupil}}.")
    workspace.write("rubric.txt", "\n".join(RUBRIC))
    return workspace


def test_a_sheet_gives_a_score_the_worst_replies_a_page_and_a_command_that_works(folder):
    run = folder.json(*TRY)

    assert (run["kind"], run["splits"]["train"]["score"], run["held_out"], folder.calls) == (
        "try",
        0.5,
        1,
        24,
    )
    assert [each["case_id"] for each in run["worst"]] == ["q0002", "q0003", "q0004"]
    page = Path(run["page"]).read_text(encoding="utf-8")
    assert "The worst replies" in page
    assert [question in page for question in (*QUESTIONS, "Unseen?")] == [True] * 12 + [False]
    assert folder.json("revision", "show", exit=2)["error"]

    made = folder.json(*shlex.split(run["next"])[1:])
    assert {name: split["cases"] for name, split in made["splits"].items()} == {
        "train": 6,
        "validation": 6,
        "holdout": 1,
    }
    assert '"pupil": "Ada"' in Path(made["file"]).read_text(encoding="utf-8")

    folder.init()
    seen = [case | {"split": "holdout"} for case in make_cases("train")]
    refused = folder.experiment("promote", make_cases("validation") + seen, exit=4)
    assert refused["error"]["code"] == "holdout_consumed"


def test_a_candidate_gives_both_arms_and_a_finding_whatever_is_active(folder):
    folder.json("revision", "init", folder.write("active.md", BETTER))
    shown = folder.run(*TRY, "--candidate", folder.write("new.md", BETTER), "--page", "out.html")

    assert shown.code == 0
    assert (
        'Read 12 cases, and left out 1 marked holdout. Questions: "Question". {{pupil}}: "Pupil".'
        in shown.err
    )
    assert shown.out.startswith("Incumbent 0.500, candidate 1.000: gain +0.500")
    assert "a holdout needs new ones" in shown.out
    assert shown.out.splitlines()[-1].startswith("  evalfarm pack import 'my sheet.csv' pack.jsonl")
    assert "Mean gain" in Path("out.html").read_text(encoding="utf-8")
    (run,) = folder.json("runs", "list")
    assert (run["splits"]["train"]["finding"], run["activated"], folder.generation) == ("better", False, 0)
    folder.json("verify")


def test_with_no_settings_it_says_what_to_add_and_flags_are_enough(folder, monkeypatch):
    Path("evalfarm.toml").unlink()
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    flags = ("--provider", "openai", "--model", MODELS["actor"], "--judge-model", MODELS["judge"])
    assert "--provider openai --model NAME" in folder.json(*TRY, exit=2)["error"]["message"]
    assert "OPENAI_API_KEY is not set" in folder.json(*TRY, *flags, exit=2)["error"]["message"]
    assert not Path(".evalfarm").exists()

    monkeypatch.setenv("OPENAI_BASE_URL", folder.simulator.url)
    assert folder.json(*TRY, *flags, "--plan")["calls"] == 24
    assert (
        "rename evalfarm-try.toml" in folder.json(*TRY, *flags, "--max-cost", 1, exit=2)["error"]["message"]
    )
    assert "--config evalfarm-try.toml" in folder.run(*TRY, *flags, "--detach").err
    paused = folder.run(*TRY, *flags, "--max-calls", 5)
    assert "change its flag" not in paused.out
    command = paused.out[paused.out.index("evalfarm runs resume") :].splitlines()[0].replace("HIGHER", "24")
    assert folder.json(*shlex.split(command)[1:])["splits"]["train"]["score"] == 0.5


def test_the_client_and_the_api_take_plain_rows(workspace):
    url, rows = workspace.serve().url, [{"Ticket": question} for question in QUESTIONS[:7]]
    with Client(url, ADMIN_TOKEN) as client:
        submitted = client.submit(
            "try", rows, instructions=BETTER, candidate=BASE, rubric=RUBRIC, columns={"input": "Ticket"}
        )
        run = client.wait(submitted.id, timeout=100)
    gate = Connection(url, ADMIN_TOKEN)
    workspace.callback(gate.close)
    sheet = gate.send("POST", "sheets", {"rows": rows, "rubric": RUBRIC, "columns": {"input": "Ticket"}})
    (worst,) = gate.get(f"runs/{run.id}/splits/train/worst", limit=1)

    assert (run.status, run.splits["train"].finding, sheet["digest"]) == ("completed", "worse", run.pack)
    assert [(each["arm"], each["score"]) for each in worst["episodes"]] == [
        ("incumbent", 1),
        ("candidate", 0.5),
    ]
