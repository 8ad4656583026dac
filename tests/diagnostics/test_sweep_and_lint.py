"""The two diagnostics, neither of which has a path to the pointer or the holdout."""

from collections import Counter

import pytest

from evalfarm_core.model.revisions import MAX_BASE_CHARACTERS, Revision, Skill
from evalfarm_gate.improve.lint import lint
from evalfarm_gate.project import ledger
from evalfarm_gate.project.packs import find_pack, split_of
from evalfarm_storage.store import Store
from tests.support.packs import BASE, BETTER, make_cases

RUBRICS = {
    "train": "Compares the sizes of the two pieces with a drawing.",
    "validation": "Traces the loop one pass at a time.",
    "holdout": "Mentions the secret life of decimal points.",
}
CASES = [
    {**case, "rubric": [*case["rubric"], {"id": "own", "description": RUBRICS[case["split"]]}]}
    for case in make_cases()
]


def revision(base, *instructions):
    skills = (
        Skill(id=f"s{number}", title=f"Habit {number}", instructions=text, hypothesis="", evidence_ids=())
        for number, text in enumerate(instructions)
    )
    return Revision(base=base, skills=tuple(skills))


def test_a_sweep_sends_each_combination_every_training_case_and_nothing_else(workspace):
    first = workspace.init()
    seen = []
    workspace.simulator.behaviour.intercept = lambda call: seen.append(call)
    grid = ("--temperature", "0, 0.7", "--temperature", "0.70", "--max-tokens", 8, "--max-tokens", 1024)

    run = workspace.json(
        "sweep", "--cases", workspace.pack(), "--revision", workspace.write("b.md", BETTER), *grid
    )

    sent = Counter((call.body["temperature"], call.max_tokens) for call in seen if call.role == "actor")
    assert sent == {(0, 8): 6, (0, 1024): 6, (0.7, 8): 6, (0.7, 1024): 6}
    assert [arm["score"] == 1 for arm in run["splits"]["train"]["arms"]] == [False, True, False, True]
    others = [case["messages"][0]["content"] for case in make_cases(("validation", "holdout"))]
    assert not any(text in call.text for text in others for call in seen)
    assert (run["diagnostic"], run["activated"], list(run["splits"])) == (True, False, ["train"])
    assert "diagnostic" in workspace.run("runs", "show", run["id"]).out
    assert workspace.json("revision", "show") == first
    assert [entry.use for entry in ledger.entries(workspace.farm().project("default").store)] == ["train"]
    assert (
        "never active" in workspace.json("revision", "rollback", run["candidate"], exit=2)["error"]["message"]
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "needs values"),
        (("--temperature", "0,7"), 'not "7"'),
        (("--temperature", "nan"), 'not "nan"'),
        (("--temperature", ","), "takes numbers"),
        (("--max-tokens", "1.5"), "whole numbers"),
        (("--max-tokens", "1,024"), "as 1024"),
        (("--temperature", "0,1,2", "--max-tokens", "1,2,3,4,5,6,7,8,9,10,11"), "33 combinations"),
    ],
)
def test_a_bad_grid_is_refused_by_value(workspace, words, message):
    assert message in workspace.json("sweep", "--cases", workspace.pack(), *words, exit=2)["error"]["message"]


@pytest.mark.parametrize(
    ("texts", "counts"),
    [
        ((BETTER, "If the learner is stuck, draw it."), {}),
        (("Use short words. Do not use long words.", "Give a hint. Never give the answer."), {}),
        ((BASE, "- give a HINT!"), {"repeated": 1}),
        ((BASE, "Praise the effort first.", "Always praise the effort\nfirst."), {"repeated": 1}),
        ((BASE, "Always give the final answer."), {"conflicting": 1}),
        (("Ask questions. Don\u2019t ask a question.",), {"conflicting": 1}),
        (("Use emoji.", "Avoid using emoji."), {"conflicting": 1}),
        (("x" * 8_001,), {"length": 1}),
        ((BASE, "x" * 7_000), {"length": 1}),
        ((BASE, "x" * 8_001), {"bounds": 1}),
        ((BASE, *"abcdefghijklm"), {"bounds": 1}),
    ],
)
def test_the_lint_finds_what_is_there_and_no_more(texts, counts):
    assert lint(revision(*texts)).counts == counts


def test_findings_are_bounded_and_still_counted():
    found = lint(revision("\n".join(f"Say word{number}. Never say word{number}." for number in range(200))))

    assert (found.counts, len(found.findings)) == ({"conflicting": 200}, 50)


def test_the_lint_finds_copied_rubrics_and_never_opens_a_registered_holdout(workspace, monkeypatch):
    first = workspace.init(" ".join(RUBRICS.values()).replace("Compares", "COMPARE"))
    workspace.json("pack", "add", workspace.pack(CASES), "--name", "sealed")
    store = workspace.farm().project("default").store
    pack = find_pack(store, "sealed")
    chunks = {split: {part.source for part in split_of(store, pack, split).parts} for split in RUBRICS}
    read, get = set(), Store.get
    monkeypatch.setattr(Store, "get", lambda self, digest, kind: read.add(digest) or get(self, digest, kind))

    found = workspace.json("revision", "lint", "--cases", "sealed")

    assert [split for split in chunks if chunks[split] & read] == ["train", "validation"]
    assert (found["counts"], found["cases_checked"], found["diagnostic"]) == ({"copied-rubric": 2}, 12, True)
    assert "secret life" not in str(found)
    assert (workspace.json("revision", "show"), workspace.calls, ledger.entries(store)) == (first, 0, [])


def test_a_file_is_linted_with_the_active_skills(workspace):
    workspace.init()
    workspace.json("auto-improve", "--cases", workspace.pack())
    (skill,) = workspace.json("revision", "show")["skills"]

    result = workspace.run("revision", "lint", workspace.write("new.md", skill["instructions"]))

    assert result.code == 0
    assert f'warning repeated  skill "{skill["id"]}"' in result.out
    assert "diagnostic" in result.out
    assert workspace.json("revision", "lint", "0")["skills"] == 0


def test_a_file_can_be_linted_with_no_revision_and_with_no_farm(workspace):
    words = (
        "revision",
        "lint",
        workspace.write("new.md", " ".join(RUBRICS.values())),
        "--cases",
        workspace.pack(CASES),
    )

    at_the_gate = workspace.json(*words)
    (workspace.folder / "evalfarm.toml").unlink()

    assert workspace.json(*words) == at_the_gate
    assert at_the_gate["counts"] == {"copied-rubric": 2}


def test_only_a_broken_bound_or_an_unreadable_file_fails_the_lint(workspace):
    huge = workspace.write("huge.md", "x" * (MAX_BASE_CHARACTERS + 1))

    assert workspace.json("revision", "lint", huge, exit=1)["findings"][0]["severity"] == "error"
    assert "absent.md" in workspace.json("revision", "lint", "absent.md", exit=2)["error"]["message"]
    assert (
        "empty"
        in workspace.json("revision", "lint", workspace.write("e.md", "\n"), exit=2)["error"]["message"]
    )
