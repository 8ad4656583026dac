"""promptfoo's configurations, and its files of tests."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from evalfarm_core.io.text import read_text
from evalfarm_core.io.validation_errors import label
from evalfarm_packs.formats import Row, read_rows
from evalfarm_packs.importers.fields import as_list, as_object, messages_of, text_of, unpacked
from evalfarm_packs.importers.losses import Losses, Unusable
from evalfarm_packs.importers.promptfoo_assertions import assertion_in_cell, criteria_of
from evalfarm_packs.pack import MAX_CASE_BYTES

MAX_COMBINATIONS = 1000

_VARIABLE = re.compile(r"\{\{\s*([\w-]+)\s*\}\}")
_DATA = {".yaml", ".yml", ".json", ".jsonl", ".csv", ".tsv", ".xlsx"}
_TEXT = {".txt", ".md", ".j2", ".json", ".csv", ".yaml", ".yml"}
_READ = {"description", "vars", "assert", "metadata"}
_USUAL_INPUTS = {"input", "question", "query", "prompt", "message"}
_LOOKS_LIKE_AN_ANSWER = re.compile(r"(?i)expected|reference|ground.?truth|ideal|\A(answer|target)\Z")


@dataclass(frozen=True)
class Suite:
    """What a configuration gives to all of its tests."""

    folder: Path
    defaults: dict[str, Any] = field(default_factory=dict)
    prompt: str | None = None


def promptfoo_tests(row: Row, folder: Path, losses: Losses) -> Iterator[tuple[Row, Suite]]:
    """The row if it is a test, and its tests if it is a configuration."""
    config, suite = row.values, Suite(folder)
    if row.from_table or not ("tests" in config or "defaultTest" in config or "scenarios" in config):
        yield row, suite
        return
    losses.note_unread(row.place, config, {"description", "tests", "prompts", "defaultTest", "$schema"})
    defaults = next(_entries(config.get("defaultTest"), row.place, suite, losses), None)
    if defaults:
        losses.note_unread(row.place, defaults.values, _READ)
        suite = replace(suite, defaults=defaults.values)
    suite = replace(suite, prompt=_first_prompt(config.get("prompts"), row.place, suite, losses))
    for test in _entries(config.get("tests"), row.place, suite, losses):
        yield test, suite


def _entries(given: Any, place: str, suite: Suite, losses: Losses) -> Iterator[Row]:
    """Tests that stand in the configuration, or in the local files that it names."""
    for number, entry in enumerate(as_list(given), start=1):
        if isinstance(entry, dict) and "path" not in entry:
            yield Row(f"{place.rpartition(', ')[0]}, test {number}", entry)
            continue
        pattern = text_of(entry).removeprefix("file://")
        if "://" in pattern or "\0" in pattern or Path(pattern).suffix.lower() not in _DATA:
            losses.note(place, "Tests that are fetched or made by a script were left out. Export them first.")
            continue
        for name in sorted(glob.glob(pattern, root_dir=suite.folder, recursive=True)) or [pattern]:
            yield from read_rows(suite.folder / name, required=(), known=())


def _first_prompt(prompts: Any, place: str, suite: Suite, losses: Losses) -> str | None:
    first, *others = as_list(prompts) or [None]
    if others:
        losses.note(place, "Prompts after the first were left out. Compare them as revisions.")
    if isinstance(first, dict):
        first = first.get("raw") or first.get("id") or next(iter(first), None)
    if isinstance(first, str) and re.fullmatch(r"[\w./-]+\.(txt|md|j2|json|ya?ml|py|js)(:\w+)?", first):
        first = f"file://{first}"
    try:
        return None if first is None or str(first).endswith((".yaml", ".yml")) else _loaded(first, suite)
    except Unusable:
        return None


def _loaded(value: Any, suite: Suite) -> str:
    if not (isinstance(value, str) and value.startswith("file://")):
        return text_of(value)
    path = suite.folder / value.removeprefix("file://")
    if path.suffix.lower() not in _TEXT or not os.path.isfile(path):
        raise Unusable("it refers to a file that is missing, or is not text.")
    return read_text(path, limit=MAX_CASE_BYTES).strip()


def promptfoo_cases(row: Row, suite: Suite, losses: Losses) -> Iterator[dict[str, Any]]:
    """One case, or one for each combination where variables are lists."""
    test = _from_columns(row.values) if row.from_table else row.values
    note = partial(losses.note, row.place)
    losses.note_unread(row.place, test, _READ)
    given = as_object(suite.defaults.get("vars"), "vars") | as_object(test.get("vars"), "vars")
    options = [
        value if isinstance(value, list) and value and isinstance(value[0], str) else [value]
        for value in given.values()
    ]
    if prod(map(len, options)) > MAX_COMBINATIONS:
        raise Unusable(f"its variables make over {MAX_COMBINATIONS:,} combinations.")
    assertions = as_list(suite.defaults.get("assert")) + as_list(test.get("assert"))
    metadata = as_object(suite.defaults.get("metadata"), "metadata") | as_object(
        test.get("metadata"), "metadata"
    )
    if test.get("description"):
        metadata["description"] = test["description"]
    for combination in product(*options):
        variables = {name: _loaded(value, suite) for name, value in zip(given, combination, strict=True)}
        criteria = criteria_of(assertions, partial(_rendered, variables, suite), note)
        rubric = [{"id": f"c{number}"} | criterion for number, criterion in enumerate(criteria, start=1)]
        if not rubric:
            raise Unusable("none of its assertions carries over.")
        messages = _messages(variables, text_of(assertions), suite, row.place, losses)
        yield {"messages": messages, "rubric": rubric, "metadata": metadata}


def _messages(
    variables: dict[str, str], assertions: str, suite: Suite, place: str, losses: Losses
) -> list[dict[str, Any]]:
    """The learner's side only: the prompt around it is what a revision holds."""
    for_grading = set(_VARIABLE.findall(assertions))
    if suite.prompt is not None:
        said = [
            name for name in variables if re.search(rf"\{{[{{%][^}}]*\b{re.escape(name)}\b", suite.prompt)
        ]
    else:
        said = [name for name in variables if name not in for_grading or name in _USUAL_INPUTS]
        said = [name for name in said if not _LOOKS_LIKE_AN_ANSWER.search(name)] or said or list(variables)
    for name in sorted(variables.keys() - said - for_grading):
        losses.note(
            place, f'The variable "{label(name)}" was left out: no prompt or assertion is seen to use it.'
        )
    if len(said) == 1:
        if suite.prompt and not _VARIABLE.fullmatch(suite.prompt.strip()):
            losses.note(
                place, "The prompt around the variable was left out. It belongs in your instructions."
            )
        return messages_of(variables[said[0]])
    if suite.prompt and _is_simple(suite.prompt):
        losses.note(
            place, "The prompt is part of the case. Move any instructions in it to your instructions."
        )
        chat = messages_of(unpacked(suite.prompt))
        return [turn | {"content": _rendered(variables, suite, turn["content"])} for turn in chat]
    if not said:
        raise Unusable("it has no input.")
    losses.note(place, 'With no plain prompt to fill in, the variables became lines of "name: value".')
    return messages_of("\n".join(f"{name}: {variables[name]}" for name in said))


def _is_simple(template: str) -> bool:
    return not re.search(r"\{[{%#]", _VARIABLE.sub("", template))


def _rendered(variables: dict[str, str], suite: Suite, value: Any) -> str:
    template = _loaded(value, suite)
    if not _is_simple(template):
        raise Unusable("an assertion has template logic beyond {{ name }}.")
    if sum(len(variables.get(name, "")) for name in _VARIABLE.findall(template)) > MAX_CASE_BYTES:
        raise Unusable("it is too large once its variables are filled in.")
    return _VARIABLE.sub(lambda match: variables.get(match[1], ""), template)


def _from_columns(cells: dict[str, str]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}}
    for column, cell in cells.items():
        if column.startswith("__expected"):
            test["assert"].append(assertion_in_cell(cell))
        elif column.startswith("__metadata:"):
            name = column.removeprefix("__metadata:")
            listed = [part.strip() for part in cell.split(",")] if name.endswith("[]") else cell
            test["metadata"][name.removesuffix("[]")] = listed
        elif column.startswith("__"):
            test["description" if column == "__description" else column] = cell
        else:
            test["vars"][column] = cell
    return test
