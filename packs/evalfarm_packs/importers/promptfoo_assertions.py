"""Turns promptfoo's assertions into criteria."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ValidationError

from evalfarm_core.io.validation_errors import label
from evalfarm_core.model.criteria import Criterion
from evalfarm_packs.importers.fields import as_list, as_object, avoiding, text_of, unpacked

_JUDGED = {
    "llm-rubric": "{}",
    "g-eval": "{}",
    "model-graded-closedqa": "{}",
    "factuality": "Is factually consistent with this: {}",
    "model-graded-factuality": "Is factually consistent with this: {}",
}
_LISTS = ("contains-all", "contains-any", "icontains-all", "icontains-any")
_ON_TEXT = (*_JUDGED, *_LISTS, "contains", "icontains", "equals", "starts-with", "regex")
_OTHERS = (
    *("is-json", "contains-json", "similar"),
    *("javascript", "python", "fn", "eval", "cost", "latency", "levenshtein", "rouge-n", "bleu", "webhook"),
    *("is-refusal", "is-sql", "is-xml", "answer-relevance", "classifier", "moderation", "perplexity"),
    *("context-faithfulness", "context-recall", "context-relevance", "grade"),
)
_IN_A_CELL = re.compile(
    rf"((?:not-)?(?:{'|'.join(_ON_TEXT + _OTHERS)}))(?:\(([0-9.]+)\))?(?::(.*))?", re.DOTALL
)

Render = Callable[[Any], str]
Note = Callable[[str], None]


def assertion_in_cell(cell: str) -> dict[str, Any]:
    """What an `__expected` cell stands for: `type: value`, or text that the reply must equal."""
    found = _IN_A_CELL.fullmatch(cell)
    if not found:
        return {"type": "script" if cell.startswith("file://") else "equals", "value": cell}
    kind, value = "llm-rubric" if found[1] == "grade" else found[1], found[3] or ""
    parts = [part.strip() for part in value.split(",")] if kind.endswith(_LISTS) else value.strip()
    return {"type": kind, "value": parts, "threshold": found[2]}


def criteria_of(assertions: Any, render: Render, note: Note) -> Iterator[dict[str, Any]]:
    """Criteria without ids."""
    for given in as_list(assertions):
        assertion = as_object(given, "an assertion")
        kind = text_of(assertion.get("type", "$ref"))
        if assertion.get("transform"):
            note("An assertion on a transformed reply was left out.")
            continue
        if assertion.get("weight") == 0:
            note("An assertion of weight 0 was left out.")
            continue
        for setting in ("weight", "threshold", "provider", "rubricPrompt"):
            if assertion.get(setting) not in (None, 1):
                note(
                    f"An assertion's {setting} has no counterpart: criteria pass or fail, and count equally."
                )
        if kind == "assert-set":
            yield from criteria_of(assertion.get("assert"), render, note)
        elif criteria := _criteria(kind, assertion.get("value"), render):
            yield from criteria
        else:
            note(f'An assertion of type "{label(kind)}" was left out.')


def _criteria(kind: str, value: Any, render: Render) -> list[dict[str, Any]]:
    negate, kind = kind.startswith("not-"), kind.removeprefix("not-")
    if kind == "is-json":
        schema = unpacked(value) or {}
        return _checked("valid JSON", "be", {"type": "json_schema", "schema": schema}, negate)
    texts = [render(item) for item in as_list(value)] if kind in _ON_TEXT else []
    if not texts or not all(texts):
        return []
    if kind in _JUDGED:
        descriptions = [_JUDGED[kind].format(text.strip()) for text in texts]
        return [{"description": avoiding(text) if negate else text} for text in descriptions]
    fold = {"ignore_case": kind.startswith("i")}
    if kind.endswith("contains") or (kind.endswith("-all") and not negate):
        checks = [(text, {"type": "contains", "text": text} | fold) for text in texts]
        return [each for text, check in checks for each in _checked(f'"{text}"', "contain", check, negate)]
    literal = "|".join(re.sub(r"([\\^$.|?*+()\[\]{}])", r"\\\1", text) for text in texts)
    verb, pattern = {
        "regex": ("match", texts[0]),
        "equals": ("be", rf"\A\s*(?:{literal})\s*\z"),
        "starts-with": ("start with", rf"\A\s*(?:{literal})"),
    }.get(kind, ("contain", literal if kind.endswith("-any") else ""))
    what = " or ".join(f'"{text}"' for text in texts)
    return _checked(what, verb, {"type": "regex", "pattern": pattern} | fold, negate)


def _checked(what: str, verb: str, check: dict[str, Any], negate: bool) -> list[dict[str, Any]]:
    """The criterion; or none, if its check cannot be run here, as with a pattern that looks behind."""
    description = f"The reply must {'not ' * negate}{verb} {what}."
    criterion = {"description": description, "check": check | {"negate": negate}}
    try:
        Criterion.model_validate(criterion | {"id": "trial"})
    except ValidationError:
        return []
    return [criterion]
