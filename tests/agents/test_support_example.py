"""`init --example support` from end to end: tools, variables and a subject, with no key."""

import json
import re
import shlex

import pytest

from evalfarm_core.model.roles import ROLES
from evalfarm_core.model.variables import filled
from evalfarm_core.prompts.templates import prompt_for
from tests.support.packs import BASE, make_cases


def test_every_step_that_init_prints_works_as_printed(workspace):
    (workspace.folder / "evalfarm.toml").unlink()
    *_, bench, promotion = (
        workspace.json(*shlex.split(step)[1:])
        for step in workspace.json("init", "--example", "support")["next"]
    )
    assert (bench["execution"], promotion["activated"]) == ("simulated", True)
    export = workspace.run("runs", "export", bench["id"], "--format", "jsonl").out
    episode = next(
        each for each in map(json.loads, export.splitlines()) if each.get("case_id") == "two-orders"
    )
    assert [len(turn["tool_calls"]) for turn in episode["conversations"][0]] == [0, 2, 0]
    assert (episode["vars"]["customer"], "A-1003 is being packed" in episode["reply"]) == ("Dana", True)
    plan = workspace.json("plan", "teaching-bench", "--cases", "pack.jsonl")
    assert plan["calls"] < bench["usage"]["calls"] < plan["most_calls"]


def test_with_a_subject_no_role_hears_of_a_tutor(workspace):
    workspace.configure('[run]\nsubject = "travel agent"\n')
    workspace.init("Give a hint.")
    heard = {}
    workspace.simulator.behaviour.intercept = lambda call: heard.setdefault(call.role, []).append(call.text)
    cases = make_cases(("train", "validation"), 1)
    for case in cases:
        case |= {
            "persona": "In a hurry.",
            "max_turns": 2,
            "rubric": [{"id": "ask", "description": "Asks a question."}],
        }
    workspace.run("auto-improve", "--cases", workspace.pack(cases), "--no-promote")
    for role in ROLES[1:]:
        request = max(heard[role], key=len)
        assert request.startswith(prompt_for(role, "travel agent"))
        assert "travel agent" in request
        # The simulated maintainer writes about tutors, and the proposer is shown what it wrote.
        assert not re.search("(?i)tutor|learner", request.partition("<pattern-")[0])


def test_variables_are_plain_substitution_in_one_pass():
    values = {"name": "{{shop}} \\1", "shop": "Mugs"}
    assert (
        filled('{{ name }} of {{shop}}: {{other}} {{"a": 1}}', values)
        == '{{shop}} \\1 of Mugs: {{other}} {{"a": 1}}'
    )


@pytest.mark.parametrize(("lacking", "named"), [(0, True), (-1, False)])
def test_an_unfilled_variable_is_named_before_any_spend(workspace, lacking, named):
    workspace.init()
    cases = [case | {"vars": {"customer": "Ada"}} for case in make_cases(("validation", "holdout"), 2)]
    cases[lacking]["vars"] = {}
    error = workspace.experiment("promote", cases, "Help {{customer}}.", exit=2)["error"]
    assert (error["code"], workspace.calls) == ("unfilled_variable", 0)
    assert "{{customer}}, which has no value in 1 of the 2" in error["message"]
    assert (cases[lacking]["id"] in error["message"]) == named


def test_braces_in_the_instructions_of_a_pack_with_no_variables_are_a_warning(workspace):
    workspace.init(BASE + " Greet {{name}}.")
    run = workspace.json("teaching-bench", "--cases", workspace.pack(make_cases("train", 1)))
    assert any("{{name}}" in note for note in run["notes"])
