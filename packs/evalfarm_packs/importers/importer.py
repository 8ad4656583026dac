"""Tells which tool a file is from, and makes a pack of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from evalfarm_core.errors import BadInput
from evalfarm_core.io.validation_errors import Problems
from evalfarm_core.records import canonical_json, digest_of, short
from evalfarm_packs.formats import Row, read_rows
from evalfarm_packs.formats.names import TOOLS, Tool
from evalfarm_packs.importers.fields import text_of
from evalfarm_packs.importers.healthbench import healthbench_case
from evalfarm_packs.importers.inspect_samples import inspect_case
from evalfarm_packs.importers.losses import Loss, Losses, Unusable
from evalfarm_packs.importers.promptfoo import promptfoo_cases, promptfoo_tests
from evalfarm_packs.pack import Pack, PackBuilder
from evalfarm_packs.read import CaseProblems, validated
from evalfarm_packs.split import EVEN_SHARES, Shares, assign_splits

_MARKS: dict[Tool, str] = {
    "healthbench": "rubrics",
    "promptfoo": r"tests|defaulttest|vars|assert|__expected[0-9]*",
    "inspect": "input|target",
}


@dataclass(frozen=True)
class Imported:
    pack: Pack
    tool: Tool
    skipped: int
    """Rows that gave no case. `losses` has the reasons."""
    losses: list[Loss]


def import_file(
    path: Path, *, tool: Tool | None = None, seed: int = 0, shares: Shares = EVEN_SHARES
) -> Imported:
    """These tools have no families or splits. Each row is a family, and the seed assigns it a split."""
    problems, losses, skipped = Problems(), Losses(), 0
    builder, used = PackBuilder(str(path), problems), set[str]()
    rows = read_rows(path, required=(), known=(), problems=problems)
    if (first := next(rows, None)) is None:
        problems.raise_if_any()
        raise BadInput(f"{path} has no rows to import.")
    tool = tool or _tool_of(first)
    for place, convert in _conversions(tool, chain([first], rows), path.parent, losses):
        try:
            cases = [validated(values) for values in _named(list(convert()))]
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
        return Imported(
            assign_splits(unsplit, seed=seed, shares=shares, fixed={}), tool, skipped, losses.listed()
        )


def _tool_of(row: Row) -> Tool:
    if "family" in row.values and "split" in row.values:
        raise BadInput(f"{row.place}: this is already a pack. `evalfarm pack convert` changes its format.")
    for tool, marks in _MARKS.items():
        if any(re.fullmatch(marks, name.lower()) for name in row.values):
            return tool
    raise BadInput(f"{row.place}: cannot tell which tool this is from. Add --from {'|'.join(TOOLS)}.")


def _conversions(
    tool: Tool, rows: Iterable[Row], folder: Path, losses: Losses
) -> Iterator[tuple[str, Callable[[], Iterable[dict[str, Any]]]]]:
    """Each row's place, and a call that gives its cases or raises Unusable."""

    def alone(row: Row) -> list[dict[str, Any]]:
        return [(healthbench_case if tool == "healthbench" else inspect_case)(row, losses)]

    for row in rows:
        if tool == "promptfoo":
            for test, suite in promptfoo_tests(row, folder, losses):
                yield test.place, partial(promptfoo_cases, test, suite, losses)
        else:
            yield row.place, partial(alone, row)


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
