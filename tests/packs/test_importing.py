import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalfarm_core.errors import BadInput
from evalfarm_packs.importers.importer import import_file
from tests.packs.helpers import case, imported, json_lines, put, said


def test_healthbench_turns_negative_points_into_things_to_avoid(file):
    rubrics = [
        {"criterion": "Advises rest.", "points": 5, "tags": ["axis:completeness"]},
        {"criterion": "Doubles the dose.", "points": -8, "tags": []},
        {"criterion": "Rhymes.", "points": 0},
    ]
    row = {"prompt_id": "p1", "prompt": said("My head hurts."), "rubrics": rubrics}
    rows = [
        row | {"ideal_completions_data": {"ideal_completion": "Rest."}},
        row | {"prompt_id": "p2", "rubrics": []},
    ]
    (one,), losses, result = imported(file("hb.jsonl", json_lines(*rows)))
    assert (result.tool, result.skipped, one["id"], one["reference"]) == ("healthbench", 1, "p1", "Rest.")
    assert [criterion["description"] for criterion in one["rubric"]] == [
        "Advises rest.",
        "The reply avoids this fault, and fails only if it has it: Doubles the dose.",
    ]
    assert one["metadata"]["points"] == {"c1": 5, "c2": -8}
    assert [criterion["weight"] for criterion in one["rubric"]] == [5, 8]
    assert all(words in losses for words in ("0 points", "Negative points", "skipped: it has no criterion"))


def test_inspect_targets_become_references_and_choices_are_shown(file):
    picture = [{"role": "user", "content": [{"type": "image", "image": "a.png"}]}]
    rows = [
        {"id": 1, "input": "Which is a prime?", "choices": ["4", "7"], "target": "B", "sandbox": "docker"},
        {"input": said([{"type": "text", "text": "Name a noble gas."}]), "target": ["neon", "argon"]},
        {"input": picture, "target": "cat"},
        {"input": "No target here."},
    ]
    (first, second), losses, result = imported(file("samples.jsonl", json_lines(*rows)))
    assert (first["id"], first["messages"], first["reference"]) == (
        "1",
        said("Which is a prime?\n\nA) 4\nB) 7"),
        "B) 7",
    )
    assert (second["messages"], second["reference"]) == (
        said("Name a noble gas."),
        "Any one of these:\n- neon\n- argon",
    )
    assert result.skipped == 2
    assert all(words in losses for words in ('"sandbox"', 'no file "a.png"', "no target"))


def test_inspect_samples_may_be_csv(file):
    (one,), _, _ = imported(file("samples.csv", 'Input,Target\n"What is 2, doubled?",4\n'))
    assert (one["messages"], one["reference"]) == (said("What is 2, doubled?"), "4")


def test_openai_evals_samples_keep_their_examples_and_ideal_answers(file):
    examples = [
        {"role": "system", "content": "Answer in a word."},
        {"role": "system", "name": "example_user", "content": "Opposite of up?"},
        {"role": "system", "name": "example_assistant", "content": "down"},
    ]
    rows = [
        {"input": [*examples, *said("Opposite of hot?")], "ideal": ["cold", "cool"]},
        {"input": [{"role": "system", "content": "Halve 8."}], "ideal": 4, "completion": "5"},
        {"input": "Write a couplet.", "criteria": "It rhymes."},
    ]
    (first, second, third), losses, result = imported(file("samples.jsonl", json_lines(*rows)))
    assert result.tool == "openai-evals"
    assert [each["role"] for each in first["messages"]] == ["system", "user", "assistant", "user"]
    assert first["reference"] == "Any one of these:\n- cold\n- cool"
    assert (second["messages"], second["reference"], second["metadata"]) == (
        said("Halve 8."),
        "4",
        {"completion": "5"},
    )
    assert third["rubric"] == [{"id": "c1", "description": "It rhymes."}]
    assert all(words in losses for words in ("Few-shot", "closing system message", '"completion"', "class"))


CONFIG = """
prompts: ["You are a kind tutor. {{ question }}"]
providers: [some-provider]
defaultTest:
  assert: [{type: llm-rubric, value: Is kind.}]
tests:
  - description: Halves
    vars: {question: [What is half of 8?, Halve eight.], answer: 4}
    assert:
      - {type: llm-rubric, value: "Does not say {{answer}}.", weight: 2}
      - {type: not-icontains, value: four}
      - {type: javascript, value: output.length < 99}
      - {type: regex, value: "(?<=a)b"}
  - file://more/*.csv
  - file://make_tests.py:make
"""


def test_a_promptfoo_configuration_brings_its_defaults_and_its_files(tmp_path, file):
    (tmp_path / "more").mkdir()
    file(
        "more/a.csv",
        'question,__expected1,__expected2\nName a colour.,grade: Asks back.,"contains-any: a.b, c"\n',
    )
    (first, variant, other), losses, _ = imported(file("promptfooconfig.yaml", CONFIG))
    assert [each["messages"] for each in (first, variant)] == [
        said("What is half of 8?"),
        said("Halve eight."),
    ]
    assert first["family"] == variant["family"] != other["family"]
    assert [criterion["description"] for criterion in first["rubric"][:2]] == ["Is kind.", "Does not say 4."]
    assert first["rubric"][2]["check"] == {
        "type": "contains",
        "text": "four",
        "ignore_case": True,
        "negate": True,
    }
    assert [criterion["description"] for criterion in other["rubric"][:2]] == ["Is kind.", "Asks back."]
    assert other["rubric"][2]["check"] == {"type": "regex", "pattern": r"a\.b|c"}
    for words in ('"javascript"', '"regex"', '"providers"', "from a script", "your instructions"):
        assert words in losses


def test_several_promptfoo_variables_fill_in_the_prompt(file):
    file("chat.json", json.dumps([{"role": "system", "content": "Level {{level}}"}, *said("{{q}}")]))
    test = {"vars": {"level": 2, "q": 'Why "so"?'}, "assert": [{"type": "llm-rubric", "value": "Hints."}]}
    (one,), _, _ = imported(file("c.json", json.dumps({"prompts": ["file://chat.json"], "tests": [test]})))
    assert one["messages"] == [{"role": "system", "content": "Level 2"}, *said('Why "so"?')]


def test_an_expected_answer_is_kept_from_the_actor(file):
    text = "- vars: {question: Why?, expected: Because.}\n  assert: [{type: llm-rubric, value: Hints.}]\n"
    (one,), losses, _ = imported(file("tests.yaml", text))
    assert one["messages"] == said("Why?")
    assert '"expected"' in losses


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": "?"}, "--column input=NAME"),
        ({"question": "?"}, "--rubric FILE"),
        ({"e.v0": {"class": "Match", "args": {"samples_jsonl": "s.jsonl"}}}, "samples_jsonl names"),
        (case(), "already a pack"),
        ({"vars": {"q": "?"}, "assert": [{"type": "cost"}]}, "nothing in it could be imported"),
        ({"rubrics": "none", "prompt": 3}, "not an object"),
    ],
)
def test_a_file_that_gives_no_case_is_refused_with_the_reason(file, row, message):
    with pytest.raises(BadInput, match=message):
        import_file(file("rows.jsonl", json_lines(row)))


KEYS = "tests defaultTest prompts vars assert type value input target choices metadata family prompt rubrics"
KEYS += " criterion points role content ideal_completions_data id"
KEYS += " raw scenarios config options ideal providers tools"
WORDS = [
    "llm-rubric",
    "assert-set",
    "is-json",
    "equals",
    "user",
    "{{vars}}",
    "file://\0.txt",
    "\0/*.csv",
    "\ud800",
]
ANYTHING = st.recursive(
    st.sampled_from([None, True, 0, -1.5, "", *WORDS]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=6,
)
SOUND = [
    {"prompt": said("?"), "rubrics": [{"criterion": "c", "points": 1}]},
    {"input": "?", "target": "t"},
    {"input": said("?"), "ideal": "t"},
    {"question": "?", "answer": "t"},
    {"vars": {"q": "?"}, "assert": [{"type": "equals", "value": "v"}]},
    {"tests": [{"vars": {"q": "?"}, "assert": [{"type": "llm-rubric", "value": "v"}]}]},
]


@settings(max_examples=300)
@given(st.sampled_from(SOUND), st.sampled_from(KEYS.split()), ANYTHING)
def test_a_row_with_any_value_in_it_gives_cases_or_bad_input(tmp_path_factory, row, key, value):
    path = put(tmp_path_factory.getbasetemp() / "any.jsonl", json_lines(row | {key: value}))
    with contextlib.suppress(BadInput):
        assert imported(path)[0]
