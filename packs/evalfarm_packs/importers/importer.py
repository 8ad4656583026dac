"""Detects which tool a file is from, and makes a pack of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from evalfarm_core.errors import BadInput
from evalfarm_core.io.validation_errors import Problems, label
from evalfarm_core.records import canonical_json, digest_of, short
from evalfarm_packs.formats import Row, read_rows
from evalfarm_packs.formats.names import Tool
from evalfarm_packs.images import Images
from evalfarm_packs.importers.fields import text_of
from evalfarm_packs.importers.healthbench import healthbench_case
from evalfarm_packs.importers.inspect_samples import inspect_case
from evalfarm_packs.importers.losses import ImportLoss, Losses, Unusable
from evalfarm_packs.importers.openai_evals import evals_case
from evalfarm_packs.importers.rubric import with_shared
from evalfarm_packs.importers.sheet import SheetOptions, read_sheet
from evalfarm_packs.pack import Pack, PackBuilder
from evalfarm_packs.read import CaseProblems, validated
from evalfarm_packs.split import EVEN_SHARES, Shares, assign_splits

# A file is from the first tool for which every pattern matches one of its first row's fields.
_MARKS: list[tuple[Tool, tuple[str, ...]]] = [
    ("healthbench", ("rubrics",)),
    ("promptfoo", (r"tests|defaulttest|scenarios|assert|__expected[0-9]*",)),
    ("promptfoo", ("prompts", "providers|targets")),
    ("openai-evals", ("input", "ideal")),
    ("inspect", ("input", "target")),
]
_CONVERTERS = {"healthbench": healthbench_case, "inspect": inspect_case, "openai-evals": evals_case}


@dataclass(frozen=True)
class Imported:
    pack: Pack
    tool: Tool
    skipped: int
    """Rows that gave no case. `losses` has the reasons."""
    losses: list[ImportLoss]


def import_file(
    path: Path,
    *,
    tool: Tool | None = None,
    options: SheetOptions | None = None,
    seed: int = 0,
    shares: Shares = EVEN_SHARES,
) -> Imported:
    """Each row is a family, unless it names one, and the seed assigns the families to splits."""
    options, problems = options or SheetOptions(), Problems()
    if tool != "sheet":
        with closing(read_rows(path, required=(), known=(), problems=problems)) as rows:
            first = _first(rows, path, problems, tool)
            tool = tool or (_tool_of(first, options) if first else "sheet")
            if first and tool != "sheet":
                return _import_rows(tool, chain([first], rows), path, options, problems, seed, shares)
    sheet, losses = read_sheet(path, options), Losses()
    for name in sheet.unused:
        losses.note(str(path), f'The column "{label(name)}" is only in metadata, which no model sees.')
    for place in sheet.skipped:
        losses.note(place, "A row was skipped: it has no question.")
    with sheet.pack as unsplit:
        pack = assign_splits(unsplit, seed=seed, shares=shares, fixed=sheet.splits)
    return Imported(pack, "sheet", len(sheet.skipped), losses.listed())


def _first(rows: Iterator[Row], path: Path, problems: Problems, tool: Tool | None) -> Row | None:
    """None if the file may be a sheet with a title, whose first line is no header."""
    try:
        first = next(rows, None)
        if first is None or (tool is None and first.from_table):
            problems.raise_if_any()
    except BadInput:
        if tool:
            raise
        return None
    if first is None and tool:
        raise BadInput(f"{path} has no rows to import.")
    return first


def _tool_of(row: Row, options: SheetOptions) -> Tool:
    names = [name.lower() for name in row.header or row.values]
    if "family" in names and "split" in names and not (options.columns or options.rubric):
        raise BadInput(f"{row.place}: this is already a pack. `evalfarm pack convert` changes its format.")
    if any(isinstance(value, dict) and "samples_jsonl" in text_of(value) for value in row.values.values()):
        raise BadInput(f"{row.place}: this registers an eval. Import the file that its samples_jsonl names.")
    for tool, marks in _MARKS:
        if all(any(re.fullmatch(mark, name) for name in names) for mark in marks):
            return "sheet" if options.columns and tool != "promptfoo" else tool
    return "promptfoo" if "vars" in names and not {"input", "messages", "question"} & {*names} else "sheet"


def _import_rows(
    tool: Tool,
    rows: Iterable[Row],
    path: Path,
    options: SheetOptions,
    problems: Problems,
    seed: int,
    shares: Shares,
) -> Imported:
    losses, skipped, images = Losses(), 0, Images(path.parent)
    builder, used = PackBuilder(str(path), problems, images), set[str]()
    for place, convert in _conversions(tool, rows, path.parent, options, losses):
        try:
            cases = [validated(_with_rubric(values, options), images) for values in _named(list(convert()))]
            if used.intersection(case.id for case in cases):
                raise Unusable("it repeats an earlier row, or that row's id.")
        except (Unusable, CaseProblems) as error:
            losses.note(place, f"A row was skipped: {error.args[0]}")
            skipped += 1
            continue
        for case in cases:
            used.add(case.id)
            builder.add(case, place)
    if not used:
        for loss in losses.listed():
            problems.add(loss.first, loss.what)
        problems.stop(str(path), f"nothing in it could be imported from {tool}.")
    with builder.finish() as unsplit:
        pack = assign_splits(unsplit, seed=seed, shares=shares, fixed={})
    return Imported(pack, tool, skipped, losses.listed())


def _with_rubric(values: dict[str, Any], options: SheetOptions) -> dict[str, Any]:
    if not (rubric := with_shared(values["rubric"], options.rubric)):
        raise Unusable("it has no criterion that carries over. --rubric FILE gives every row some.")
    return values | {"rubric": rubric}


def _conversions(
    tool: Tool, rows: Iterable[Row], folder: Path, options: SheetOptions, losses: Losses
) -> Iterator[tuple[str, Callable[[], Iterable[dict[str, Any]]]]]:
    """Each row's place, and a call that gives its cases or raises Unusable."""
    for column in options.columns:
        if tool != "promptfoo" or not re.fullmatch(r"input|reference|vars\..+", column):
            raise BadInput(f"--column {column}= does not apply to a file from {tool}. Try --from sheet.")
    if tool != "promptfoo":
        yield from (
            (row.place, partial(map, partial(_CONVERTERS[tool], losses=losses), [row])) for row in rows
        )
        return
    from evalfarm_packs.importers.promptfoo.cases import promptfoo_cases
    from evalfarm_packs.importers.promptfoo.config import tests_of

    for row in rows:
        for test in tests_of(row, folder, losses):
            yield test.place, partial(promptfoo_cases, test, options.columns, losses)


def _named(cases: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A row without an id is named by a hash: that survives reordering, and shows none of its text."""
    try:
        name = cases[0].get("id")
        name = "case-" + short(digest_of(canonical_json(cases))) if name in (None, "") else text_of(name)
    except UnicodeError:
        raise Unusable("it holds half of a character (a lone surrogate).") from None
    for number, case in enumerate(cases, start=1):
        yield case | {
            "id": name if len(cases) == 1 else f"{name}-{number}",
            "family": case["metadata"].get("family") or name,
            "split": "train",
        }
