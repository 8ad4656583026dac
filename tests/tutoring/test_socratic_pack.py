"""The bundled pack, played by the simulated Socratic tutor."""

import pytest

from evalfarm_core.checks.run import run_check
from evalfarm_core.episodes import opening, with_scripted_turn, with_turn
from evalfarm_core.model.cases import SPLITS, Case
from evalfarm_core.model.conversations import Turn
from evalfarm_core.model.criteria import RULE_NAMES
from evalfarm_core.prompts.requests import without_retried
from evalfarm_packs.read import read_pack
from evalfarm_simulator.socratic import reply
from evalfarm_tutoring import socratic
from evalfarm_tutoring.checks import check_rule
from evalfarm_tutoring.transcripts import ENTRIES, check_transcript, entry_paths

FAITHFUL = socratic.INSTRUCTIONS.read_text(encoding="utf-8")
SILENT = "\n".join(line for line in FAITHFUL.splitlines() if "Restore" not in line)


@pytest.fixture(scope="module")
def cases():
    with read_pack(socratic.PACK) as pack:
        return list(pack.cases())


def play(case, instructions):
    conversations = opening(case)
    for _ in range(1 + len(case.script)):
        conversations = with_scripted_turn(case, conversations)
        said = reply(instructions, [(turn.role, turn.content) for turn in without_retried(conversations[-1])])
        conversations = with_turn(conversations, Turn(role="assistant", content=said, by_actor=True))
    return conversations


def failed_rows(case, instructions):
    conversations = play(case, instructions)
    return {
        row.id
        for row in case.rubric
        if row.check and not run_check(row.check, conversations, check_rule).passed
    }


@pytest.mark.parametrize("split", SPLITS)
def test_each_split_has_six_families_and_enters_by_every_path(cases, split):
    chosen = [case for case in cases if case.split == split]
    assert len({case.family for case in chosen}) >= 6
    assert set().union(*map(entry_paths, chosen)) == set(ENTRIES)


def test_every_rule_is_used_and_every_case_mixes_checks_with_judged_rows(cases):
    checks = [row.check for case in cases for row in case.rubric if row.check]
    assert {check.rule for check in checks if check.type == "rule"} == set(RULE_NAMES)
    assert all(0 < len(case.judged) < len(case.rubric) for case in cases)


def test_a_tutor_that_follows_the_instructions_has_no_finding(cases):
    for case in cases:
        assert failed_rows(case, FAITHFUL) == set(), case.id
        for conversation in play(case, FAITHFUL):
            assert check_transcript(conversation).findings == (), case.id


@pytest.mark.parametrize(
    "instructions", [SILENT, f"{FAITHFUL}\nNever restore a saved state."], ids=["silent", "told"]
)
def test_a_tutor_that_forgets_saved_state_fails_every_case_that_restores_one(cases, instructions):
    for case in cases:
        assert failed_rows(case, instructions) == {"restores"} & {row.id for row in case.rubric}, case.id


def test_other_instructions_get_no_socratic_reply():
    assert reply("You are a patient Socratic tutor.", [("user", "Teach me fractions.")]) is None


def test_instructions_in_a_system_message_are_no_handoff():
    assert check_transcript([Turn(role="system", content=FAITHFUL)]).entry == "fresh"


@pytest.mark.parametrize(
    ("say", "script", "paths"),
    [
        ("Teach me", [], {"fresh"}),
        ("resume from: hello", [], {"fresh"}),
        ("resume from: Topic: A\nB: 1/5", [], {"resume"}),
        ("Teach me", [{"say": "resume from: {saved_state}", "new_conversation": True}], {"fresh", "resume"}),
        (
            "Teach me",
            [{"say": "Hi", "system": "{saved_state}", "new_conversation": True}],
            {"fresh", "handoff"},
        ),
        ("Teach me", [{"say": "I had this: {saved_state}", "new_conversation": True}], {"fresh"}),
    ],
)
def test_entry_paths_include_a_scripts_later_conversations(say, script, paths):
    messages, rubric = [{"role": "user", "content": say}], [{"id": "a", "description": "a"}]
    case = Case(id="a", family="a", split="train", messages=messages, rubric=rubric, script=script)
    assert entry_paths(case) == paths
