"""Walks a configuration: its tests and scenarios, and what it gives to all of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalfarm_packs.formats import Row, read_rows
from evalfarm_packs.importers.fields import as_list, as_object, text_of
from evalfarm_packs.importers.losses import Losses, Unusable
from evalfarm_packs.importers.promptfoo import files
from evalfarm_packs.importers.promptfoo.assertions import assertion_in_cell
from evalfarm_packs.importers.promptfoo.prompts import Prompt, prompts_of

_READ = {"description", "tests", "prompts", "defaultTest", "scenarios", "assertionTemplates", "$schema"}
_TABLES = {*files.STRUCTURED, ".jsonl", ".csv", ".tsv", ".xlsx"}


@dataclass(frozen=True)
class Suite:
    """What a configuration gives to all of its tests."""

    folder: Path
    config: dict[str, Any] = field(default_factory=dict)
    prompts: tuple[Prompt, ...] = ()
    providers: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True)
class Test:
    place: str
    layers: tuple[dict[str, Any], ...]
    """The defaults, a scenario's settings and the test itself. A later one overrides an earlier one."""
    suite: Suite


def tests_of(row: Row, folder: Path, losses: Losses) -> Iterator[Test]:
    """The row if it is a test, and its tests if it is a configuration."""
    config = row.values
    if (
        row.from_table
        or not config.keys() & {"tests", "defaultTest", "scenarios", "prompts"}
        or "vars" in config
    ):
        yield Test(row.place, (_values(row),), Suite(folder))
        return
    place = row.place.rpartition(", ")[0]
    losses.note_unread(place, config, _READ)
    prompts = tuple(prompts_of(config.get("prompts"), folder))
    if len(prompts) > 1:
        losses.note(place, "Prompts after the first were left out. Compare them as revisions.")
    providers = _entries(config.get("providers") or config.get("targets"), place, "provider", folder, losses)
    suite = Suite(folder, config, prompts, tuple(each.values for each in providers))
    defaults = tuple(
        each.values for each in _entries(config.get("defaultTest"), place, "default", folder, losses)
    )
    # With neither tests nor scenarios, promptfoo runs the prompt once.
    given = config.get("tests") or ([] if config.get("scenarios") else [{}])
    for test in _entries(given, place, "test", folder, losses):
        yield Test(test.place, (*defaults, _values(test)), suite)
    for scenario in _entries(config.get("scenarios"), place, "scenario", folder, losses):
        for setting in _entries(
            scenario.values.get("config") or [{}], scenario.place, "config", folder, losses
        ):
            for test in _entries(
                scenario.values.get("tests") or [{}], scenario.place, "test", folder, losses
            ):
                yield Test(test.place, (*defaults, _values(setting), _values(test)), suite)


def _entries(given: Any, place: str, what: str, folder: Path, losses: Losses) -> Iterator[Row]:
    """The objects of a list that stand in it, or in the local files that it names."""
    for number, entry in enumerate(as_list(given), start=1):
        if isinstance(entry, dict):
            entry = next((entry[key] for key in ("path", "$values", "$expand") if key in entry), entry)
        if isinstance(entry, dict):
            yield Row(f"{place}, {what} {number}", entry)
        elif what != "provider" or (files.is_reference(entry) and entry.endswith(files.STRUCTURED)):
            try:
                paths = files.matching(text_of(entry), folder)
            except Unusable as error:
                losses.note(place, f"An entry under {what}s was left out: {error.args[0]}")
                continue
            for path in paths:
                if path.suffix.lower() in _TABLES:
                    yield from read_rows(path, required=(), known=())
                else:
                    losses.note(
                        str(path), f"A file of {what}s was left out: it is not YAML, JSON or a sheet."
                    )


def _values(row: Row) -> dict[str, Any]:
    return _from_columns(row) if row.from_table else row.values


def _from_columns(row: Row) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    for column in row.header:
        cell = row.values.get(column, "")
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif not cell:
            continue
        elif column.startswith("__expected"):
            test["assert"].append(assertion_in_cell(cell))
        elif column.startswith("__metadata:"):
            name = column.removeprefix("__metadata:")
            listed = [part.strip() for part in cell.split(",")] if name.endswith("[]") else cell
            test["metadata"][name.removesuffix("[]")] = listed
        elif column in ("__prefix", "__suffix"):
            # A cell is read without the spaces around it, and one of them would have separated the two texts.
            test["options"][column[2:]] = f"{cell} " if column == "__prefix" else f" {cell}"
        else:
            test["description" if column == "__description" else column] = cell
    return test


def dereferenced(entry: Any, suite: Suite) -> Any:
    """What `{"$ref": "#/assertionTemplates/x"}` or a file's name stands for; any other entry as it is."""
    if not (isinstance(entry, dict) and "$ref" in entry):
        return files.resolved(entry, suite.folder)
    source, _, pointer = text_of(entry["$ref"]).partition("#")
    found = (
        files.resolved(files.PREFIX + source.removeprefix(files.PREFIX), suite.folder)
        if source
        else suite.config
    )
    for step in filter(None, pointer.split("/")):
        found = as_object(found, "what a $ref points into").get(step)
    if found is None:
        raise Unusable("a $ref points to nothing.")
    return found
