"""Reads a pack from a file in any format."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalfarm_core.errors import BadInput
from evalfarm_core.io.validation_errors import Problems, explain
from evalfarm_core.model.cases import Case
from evalfarm_packs.formats import Row, read_rows
from evalfarm_packs.formats.sheets import HEADER_NAMES, SheetCase, sheet_cases
from evalfarm_packs.images import Images
from evalfarm_packs.normalise import normalised
from evalfarm_packs.pack import Pack, PackBuilder

_IN_A_CRITERION = re.compile(r"rubric\[([0-9]+)\]\.(.*)", re.DOTALL)
_BETTER_ADVICE = {
    "split: is missing. Add it.": "split: is missing. Add it, or let `evalfarm pack split` assign splits.",
    "family: is missing. Add it.": "family: is missing. Name the task; its variants share one family.",
    "messages: is missing. Add it.": 'messages: is missing. Add it, or give the learner\'s text as "input".',
    "rubric: is empty. Fill it in.": "rubric: is empty. Give the case at least one criterion.",
}


def read_pack(path: Path, *, name: str | None = None, images: Images | None = None) -> Pack:
    """Raises BadInput with all the problems at once. `name` is what messages call the file.

    Images are read from beside the file, unless `images` says where to find them.
    """
    name, problems = name or str(path), Problems()
    images = images or Images(path.parent)
    builder = PackBuilder(name, problems, images)
    for row in case_rows(path, name, problems):
        if case := case_of(row, problems, images):
            builder.add(case, row.place)
    return builder.finish()


def case_rows(path: Path, name: str, problems: Problems) -> Iterator[Row]:
    """One row for each case, not yet validated."""
    rows = read_rows(path, required=(), known=HEADER_NAMES, under=["cases"], name=name, problems=problems)
    for first in rows:
        if first.from_table:
            yield from sheet_cases(chain([first], rows), problems)
        elif _is_foreign(first.values):
            problems.stop(
                first.place, "is in another tool's format. Bring it in with `evalfarm pack import`."
            )
        else:
            yield first
            yield from rows


def _is_foreign(values: dict[str, Any]) -> bool:
    marks = {"prompt_id", "tests", "vars", "assert", "target", "ideal"}
    return not marks.isdisjoint(values) and "rubric" not in values and "family" not in values


def case_of(row: Row, problems: Problems, images: Images | None = None) -> Case | None:
    """The row's case; or None, with what is wrong added to `problems`."""
    try:
        return validated(row.values, images)
    except CaseProblems as error:
        for problem in error.args:
            problems.add(*_placed(row, problem))
        return None


class CaseProblems(Exception):
    """Carries a line for each problem of one case."""


def validated(values: dict[str, Any], images: Images | None = None) -> Case:
    images = images or Images()
    try:
        case = _parsed(images.resolved(values))
        images.require_known(case)
    except BadInput as error:
        raise CaseProblems(error.message) from None
    return case


def _parsed(values: dict[str, Any]) -> Case:
    try:
        case = Case.model_validate(values)
    except ValidationError:
        try:
            case = Case.model_validate(normalised(values))
        except ValidationError as error:
            raise CaseProblems(*(_advised(line) for line in explain(error, Case))) from None
    if not case.messages[-1].content.strip() and not case.messages[-1].images:
        raise CaseProblems("messages: the last message is blank. Give the actor something to reply to.")
    return case


def _advised(problem: str) -> str:
    if problem.startswith("input: is not a known field"):
        return 'input: stands in for "messages". Give one of the two.'
    return _BETTER_ADVICE.get(problem, problem)


def _placed(row: Row, problem: str) -> tuple[str, str]:
    """In a spreadsheet, a criterion has a row of its own."""
    if isinstance(row, SheetCase) and row.criterion_places and (found := _IN_A_CRITERION.match(problem)):
        return row.criterion_places[int(found[1])], re.sub("^id:", "criterion_id:", found[2])
    return row.place, problem
