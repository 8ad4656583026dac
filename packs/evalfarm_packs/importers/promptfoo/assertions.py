"""Turns promptfoo's assertions into criteria."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalfarm_core.io.validation_errors import label
from evalfarm_core.model.criteria import Criterion
from evalfarm_packs.importers.fields import as_list, as_object, avoiding, text_of, unpacked
from evalfarm_packs.importers.losses import Note, Unusable
from evalfarm_packs.importers.promptfoo.files import resolved
from evalfarm_packs.importers.promptfoo.templates import as_text, rendered

_JUDGED = {
    "llm-rubric": "{}",
    "g-eval": "{}",
    "model-graded-closedqa": "{}",
    "factuality": "Is factually consistent with this: {}",
    "model-graded-factuality": "Is factually consistent with this: {}",
}
_LISTS = ("contains-all", "contains-any", "icontains-all", "icontains-any")
_ON_TEXT = (*_JUDGED, *_LISTS, "contains", "icontains", "equals", "starts-with", "regex")
_TOOL_USED = ("tool-call-f1", "trajectory:tool-used")
_VALID_CALL = ("is-valid-openai-tools-call", "is-valid-openai-function-call", "is-valid-function-call")
_OTHERS = (
    *(
        "javascript",
        "python",
        "ruby",
        "fn",
        "eval",
        "webhook",
        "grade",
        "cost",
        "latency",
        "levenshtein",
        "bleu",
    ),
    *(
        "gleu",
        "meteor",
        "pi",
        "classifier",
        "moderation",
        "guardrails",
        "max-score",
        "select-best",
        "word-count",
    ),
    *(r"(?:perplexity|rouge|is|contains|context|trace)-[a-z0-9-]+", "similar", "perplexity", "finish-reason"),
    *("answer-relevance", "conversation-relevance", "search-rubric", "skill-used"),
)
_IN_A_CELL = re.compile(
    rf"((?:not-)?(?:{'|'.join(_ON_TEXT + _TOOL_USED + _OTHERS)}))(?:\(([0-9.]+)\))?(?::(.*))?", re.DOTALL
)
_MAX_NESTING = 8


def assertion_in_cell(cell: str) -> dict[str, Any]:
    """What an `__expected` cell stands for: `type: value`, or text that the reply must equal."""
    found = _IN_A_CELL.fullmatch(cell)
    # A bare word such as "cost" or "contains" is the expected text, unless that type needs no value.
    if not found or (found.lastindex == 1 and not re.search("is-|contains-(json|xml|sql|html)", found[1])):
        return {"type": "script" if cell.startswith("file://") else "equals", "value": cell}
    kind, value = "llm-rubric" if found[1] == "grade" else found[1], found[3] or ""
    return {"type": kind, "value": value.strip(), "threshold": found[2]}


@dataclass(frozen=True)
class Assertions:
    """Reads the assertions of one test, with one value for each of its variables."""

    variables: dict[str, Any]
    tools: list[dict[str, Any]]
    folder: Path
    dereference: Callable[[Any], Any]
    note: Note

    def criteria(self, assertions: list[Any]) -> list[dict[str, Any]]:
        found = enumerate(self._weighted(assertions, 0), start=1)
        return [each | {"id": f"c{n}", "weight": float(f"{each['weight']:.6g}")} for n, each in found]

    def _weighted(self, assertions: Any, depth: int) -> Iterator[dict[str, Any]]:
        if depth > _MAX_NESTING:
            raise Unusable("its assertions refer to themselves.")
        for given in as_list(assertions):
            try:
                if (found := self.dereference(given)) is not given:
                    yield from self._weighted(found, depth + 1)
                else:
                    yield from self._one(as_object(given, "it"), depth)
            except Unusable as error:
                if depth:
                    raise
                self.note(f"An assertion was left out: {error.args[0]}")

    def _one(self, assertion: dict[str, Any], depth: int) -> Iterator[dict[str, Any]]:
        kind, weight = text_of(assertion.get("type")), assertion.get("weight", 1)
        if isinstance(weight, str) and re.fullmatch(r"[0-9]*\.?[0-9]+", weight):
            weight = float(weight)  # Our YAML reader leaves 1.50 and .5 as text.
        if assertion.get("transform"):
            self.note("An assertion on a transformed reply was left out.")
            return
        if not isinstance(weight, int | float) or not 0 < weight < 1e9:
            self.note("An assertion of weight 0, or with no usable weight, was left out.")
            return
        if kind == "assert-set":
            criteria = list(self._weighted(assertion.get("assert"), depth + 1))
        elif not (criteria := self._criteria(kind, assertion.get("value"))):
            self.note(f'An assertion of type "{label(kind)}" was left out.')
        for setting in ("threshold", "provider", "rubricPrompt", "metric") if criteria else ():
            if assertion.get(setting) not in (None, 1):
                self.note(f"An assertion's {setting} has no counterpart.")
        # One assertion that becomes several criteria still counts as much as it did.
        total = sum(criterion.get("weight", 1) for criterion in criteria)
        for criterion in criteria:
            yield criterion | {"weight": weight * criterion.get("weight", 1) / total}

    def _criteria(self, kind: str, value: Any) -> list[dict[str, Any]]:
        negate, kind = kind.startswith("not-"), kind.removeprefix("not-")
        if kind in _VALID_CALL and len(self.tools) == 1:
            name, schema = self.tools[0]["name"], self.tools[0].get("parameters", {})
            check = {"type": "tool_call", "name": name, "schema": schema}
            return _checked(f'"{name}" with valid arguments', "call", check, negate)
        if kind not in (*_ON_TEXT, *_TOOL_USED, "is-json"):
            return []
        value = rendered(resolved(value, self.folder), self.variables)
        if kind in _LISTS and isinstance(value, str):
            value = (
                listed
                if isinstance(listed := unpacked(value), list)
                else [part.strip() for part in value.split(",")]
            )
        elif kind == "equals" and isinstance(value, list):
            return []
        value = [resolved(item, self.folder) for item in as_list(value)]
        if kind == "is-json":
            schema = unpacked(value[0]) if value else {}
            return _checked("valid JSON", "be", {"type": "json_schema", "schema": schema}, negate)
        if kind in _TOOL_USED:
            return self._tool_calls(kind, value, negate)
        return _on_text(kind, value, negate)

    def _tool_calls(self, kind: str, value: list[Any], negate: bool) -> list[dict[str, Any]]:
        if not all(isinstance(each, str) for each in value) or (negate and len(value) > 1):
            return []
        names = [name.strip() for each in value for name in each.split(",")]
        if not {tool["name"] for tool in self.tools}.issuperset(names):
            return []
        if kind == "tool-call-f1":
            self.note("tool-call-f1 became a check for each expected tool. Other calls cost nothing.")
        checks = [{"type": "tool_call", "name": name} for name in names]
        return [each for check in checks for each in _checked(f'"{check["name"]}"', "call", check, negate)]


def _on_text(kind: str, values: list[Any], negate: bool) -> list[dict[str, Any]]:
    if kind == "equals" and len(values) == 1 and isinstance(values[0], dict):
        return _checked(
            as_text(values[0]), "be", {"type": "json_schema", "schema": {"const": values[0]}}, negate
        )
    texts = [as_text(value) for value in values]
    if len(texts) > 1 and kind not in (*_LISTS, *_JUDGED):
        return []
    if not texts or not all(texts):
        return []
    if kind in _JUDGED:
        descriptions = [_JUDGED[kind].format(text.strip()) for text in texts]
        return [{"description": avoiding(text) if negate else text} for text in descriptions]
    letter_case = {"ignore_case": kind.startswith("i")}
    if kind.endswith("contains") or (kind.endswith("-all") and not negate):
        checks = [(text, {"type": "contains", "text": text} | letter_case) for text in texts]
        return [each for text, check in checks for each in _checked(f'"{text}"', "contain", check, negate)]
    literal = "|".join(re.sub(r"([\\^$.|?*+()\[\]{}])", r"\\\1", text) for text in texts)
    verb, pattern = {
        "regex": ("match", texts[0]),
        "equals": ("be", rf"\A\s*(?:{literal})\s*\z"),
        "starts-with": ("start with", rf"\A\s*(?:{literal})"),
    }.get(kind, ("contain", literal if kind.endswith("-any") else ""))
    what = " or ".join(f'"{text}"' for text in texts)
    return _checked(what, verb, {"type": "regex", "pattern": pattern} | letter_case, negate)


def _checked(what: str, verb: str, check: dict[str, Any], negate: bool) -> list[dict[str, Any]]:
    """The criterion; or none, if its check cannot be run here, as with a pattern that looks behind."""
    description = f"The reply must {'not ' * negate}{verb} {what}."
    criterion = {"description": description, "check": check | {"negate": negate}}
    try:
        Criterion.model_validate(criterion | {"id": "trial"})
    except ValidationError:
        return []
    return [criterion]
