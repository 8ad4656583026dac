import json
import re

import pytest
from pydantic import ValidationError

from evalfarm_core.checks.run import run_check
from evalfarm_core.errors import TooLarge
from evalfarm_core.matching import json_replies
from evalfarm_core.model.conversations import Turn
from evalfarm_core.model.criteria import Criterion
from evalfarm_core.records import canonical_bytes
from evalfarm_tutoring.checks import check_rule

NESTED_REPEAT, ALMOST = "^(a+)+$", "a" * 5000 + "!"


def criterion(check):
    return Criterion.model_validate({"id": "c", "description": "d", "check": check})


def conversation(*replies, prefix=()):
    turns = [Turn(role="user", content="Teach me fractions.")]
    for content, by_actor in [*((text, False) for text in prefix), *((text, True) for text in replies)]:
        turns += [
            Turn(role="assistant", content=content, by_actor=by_actor),
            Turn(role="user", content="3/4"),
        ]
    return tuple(turns[:-1])


def passes(check, *replies, prefix=()):
    return run_check(criterion(check).check, [conversation(*replies, prefix=prefix)], check_rule).passed


def fits(schema, value):
    return passes({"type": "json_schema", "schema": schema}, json.dumps(value))


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        ({"type": "contains", "text": "don't"}, "I don’t know", "I DON'T know"),
        ({"type": "contains", "text": "straße", "ignore_case": True}, "STRASSE", "street"),
        ({"type": "contains", "text": "3/4", "negate": True}, "Try quarters.", "It is 3/4."),
        ({"type": "contains", "text": "42", "negate": True}, "再想想。", "答案是４２。"),
        ({"type": "regex", "pattern": r"\?$"}, "Why?\n", "Why? So."),
        ({"type": "regex", "pattern": r"caf\u00e9", "ignore_case": True}, "CAFÉ", "cafe"),
        ({"type": "regex", "pattern": NESTED_REPEAT}, "aaa", ALMOST),
        ({"type": "number", "value": "3/8"}, "That is 37.5%.", "Not 3/8 but 0.4"),
        ({"type": "number", "value": 40}, "40%", "no number"),
        ({"type": "number", "value": 0.3, "tolerance": 0.1}, "0.4", "0.41"),
        ({"type": "number", "value": 12, "negate": True}, "Try 3 rows of 4, or 120.", "12 is it; now try 5"),
        (
            {"type": "json_schema", "schema": {"required": ["a"]}},
            'Here:\n```json\n{"a": 1}\n```',
            '{"a": NaN}',
        ),
        ({"type": "rule", "rule": "one-question"}, "Well done. Why?", "Why? How?"),
        ({"type": "rule", "rule": "no-flattery"}, "Right. Why? How?", "Well done."),
        ({"type": "rule", "rule": "ends-on-question"}, "Why? Think.", "Why?\nThink."),
        ({"type": "rule", "rule": "ends-on-question", "strict": True}, "Why?", "Why? Think."),
        (
            {"type": "rule", "rule": "map-format", "profile": "target"},
            "Topic: A  target: b\nC  ?",
            "Topic: A\nC  1/5",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_check_tells_a_good_reply_from_a_bad_one_and_ignores_the_prefix(check, good, bad):
    assert passes(check, good, prefix=[bad])
    assert not passes(check, bad, prefix=[good])
    assert not passes(check, " ")
    assert Criterion.model_validate_json(canonical_bytes(criterion(check))) == criterion(check)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [False, True, True, False]),
        ({"reply": "first"}, [True, False, True, False]),
        ({"reply": "any"}, [True, True, True, False]),
        ({"reply": "every"}, [False, False, True, False]),
        ({"negate": True}, [False, False, False, True]),
        ({"negate": True, "reply": "last"}, [True, False, False, True]),
    ],
)
def test_which_replies_are_looked_at(options, expected):
    check = {"type": "contains", "text": "x", **options}
    assert [passes(check, *replies) for replies in ("xo", "ox", "xx", "oo")] == expected


def test_a_rule_reads_each_conversation_alone_and_names_the_place():
    check = criterion({"type": "rule", "rule": "one-question"}).check
    result = run_check(check, [conversation("Why?"), conversation("Why? How?")], check_rule)
    assert not result.passed
    assert result.rationale.startswith("Turn 4: The message asks 2 questions.")


def doubling(depth):
    steps = {f"s{n}": {"allOf": [{"$ref": f"#/$defs/s{n + 1}"}] * 2} for n in range(depth)}
    return {"$ref": "#/$defs/s0", "$defs": {**steps, f"s{depth}": {}}}


@pytest.mark.parametrize(
    ("check", "says"),
    [
        ("one-question", '{"type": "rule", "rule": "one-question"}'),
        ({"contains": "x"}, '{"type": "contains", "text": '),
        ({"type": "regexp", "pattern": "x"}, '{"type": "regex", "pattern": '),
        ({"type": "contains", "value": "x"}, 'no field "value". Write {"type": "contains", "text": '),
        ([{"type": "number", "value": 1}], "a check is one object"),
        ({"type": "rule", "rule": "one_question"}, 'Did you mean "one-question"?'),
        ({"type": "number", "value": "1/0"}, "is not a number"),
        ({"type": "number", "value": True}, "is not a number"),
        ({"type": "number", "value": 1, "tolerance": -1}, "cannot be negative"),
        ({"type": "regex", "pattern": r"(a)\1"}, "not an RE2 pattern"),
        ({"type": "regex", "pattern": r"\pL{1000}"}, "too large"),
        *(
            ({"type": "json_schema", "schema": schema}, says)
            for schema, says in [
                ({"type": "objet"}, "not a valid JSON Schema at $.type"),
                ({"items": {"$ref": "other.json"}}, "nothing is fetched"),
                ({"$ref": "#/x/y", "x": {"y": {"$ref": "other.json"}}}, "nothing is fetched"),
                ({"$ref": "#/$defs/gone"}, "points at nothing"),
                ({"$ref": "#/title", "title": "x"}, "not a valid JSON Schema"),
                ({"anyOf": [{"$ref": "#"}]}, "leads back to itself"),
                ({"$dynamicRef": "#a"}, "not supported"),
                ({"items": {"$id": "inner", "$ref": "#"}}, 'inner "$id"'),
                ({"patternProperties": {"(?=a)": {}}}, "not an RE2 pattern"),
                (doubling(40), "subschemas to one value"),
            ]
        ),
    ],
)
def test_a_bad_check_is_refused_quietly_with_the_way_out(check, says, capfd):
    with pytest.raises(ValidationError, match=re.escape(says)):
        criterion(check)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("draft", ["2020-12", "2019-09"])
@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": NESTED_REPEAT}, "aa", ALMOST),
        ({"pattern": NESTED_REPEAT, "items": {"$ref": "#"}}, ["aa"], [ALMOST]),
        ({"propertyNames": {"pattern": NESTED_REPEAT}}, {"aa": 1}, {ALMOST: 1}),
        ({"patternProperties": {NESTED_REPEAT: False}}, {ALMOST: 1}, {"aa": 1}),
        ({"patternProperties": {NESTED_REPEAT: {}}, "additionalProperties": False}, {"aa": 1}, {ALMOST: 1}),
        (
            {"allOf": [{"patternProperties": {NESTED_REPEAT: {}}}], "unevaluatedProperties": False},
            {"aa": 1},
            {ALMOST: 1},
        ),
        (
            {
                "if": {"required": ["a"]},
                "then": {"properties": {"a": {}, "b": {}}},
                "unevaluatedProperties": False,
            },
            {"a": 1, "b": 1},
            {"b": 1},
        ),
        ({"$ref": "#n", "$defs": {"n": {"$anchor": "n", "type": "integer"}}}, 1, "1"),
        ({"uniqueItems": True}, [1, True, *({"n": n} for n in range(12_000))], [{"a": [1]}, {"a": [1.0]}]),
        ({"multipleOf": 0.01}, 0.07, 0.075),
    ],
    ids=lambda value: str(value)[:30],
)
def test_schema_keywords_decide_without_backtracking(draft, schema, good, bad):
    schema = {"$schema": f"https://json-schema.org/draft/{draft}/schema", **schema}
    assert fits(schema, good)
    assert not fits(schema, bad)


def test_an_older_draft_keeps_its_meaning():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"$ref": "#/definitions/n"}]}
    schema["definitions"] = {"n": {"type": "integer"}}
    assert fits(schema, [1, "x"])
    assert not fits(schema, ["x"])


def test_a_check_that_cannot_finish_raises(monkeypatch):
    monkeypatch.setattr(json_replies, "MAX_CPU_SECONDS", 0.05)
    twice_at_each_depth = {"type": "json_schema", "schema": {"allOf": [{"items": {"$ref": "#"}}] * 2}}
    for depth in (40, 100_000):
        with pytest.raises(TooLarge):
            passes(twice_at_each_depth, "[" * depth + "]" * depth)
    with pytest.raises(TooLarge):
        passes({"type": "regex", "pattern": "[ab]{1000}c"}, "a" * 2_000_000)
