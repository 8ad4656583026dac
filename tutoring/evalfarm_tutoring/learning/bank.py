"""A bank: the items of one topic, in four stages. It is written with its answers and stored without."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError

from evalfarm_core.checks.numbers import readings
from evalfarm_core.errors import BadInput, TooLarge, did_you_mean
from evalfarm_core.io.validation_errors import Problems, explain, label
from evalfarm_core.records import Record, Stored
from evalfarm_packs.formats.rows import DateCell, name_key, read_bool
from evalfarm_tutoring.learning.columns import Columns, as_text
from evalfarm_tutoring.learning.grading import Item, echoes, sealed_item
from evalfarm_tutoring.learning.stages import STAGES, Stage

MAX_ITEMS = 400
MAX_ANSWER_CHARACTERS = 200
BUILT_IN = ("fractions", "loop-bounds")

_COLUMNS = Columns(
    {"stage": (), "id": ("item_id",), "prompt": ("question",), "answer": ("answers", "key"), "exact": ()}
)
_STAGE_NAMES = {"pre": "precheck", "pretest": "precheck", "post": "immediate", "posttest": "immediate"}
# A key such as 1.125 is taken for a decimal, and 1,125 and 1.200 for neither.
_MAYBE_THOUSANDS = re.compile(r",|\.\d\d0$")
_SHEET_ERROR = re.compile(r"#(?:[A-Z/0]+[!?]|N/A)")
_ID_PATTERN = r"^\w[\w.-]{0,63}$"


def _stage(value: Any) -> Any:
    key = name_key(value) if isinstance(value, str) else ""
    return _STAGE_NAMES.get(key, key if key in STAGES else value)


def _alternatives(value: Any) -> Any:
    if isinstance(value, str):
        return re.split(r"(?<!\|)\|(?!\|)", value)
    return [as_text(each) for each in value] if isinstance(value, list | tuple) else [as_text(value)]


Answer = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_ANSWER_CHARACTERS)
]


class Question(Record):
    """An item as its author writes it."""

    stage: Annotated[Stage, BeforeValidator(_stage)]
    id: Annotated[str, StringConstraints(pattern=_ID_PATTERN), BeforeValidator(as_text)] | None = None
    prompt: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4_000)]
    answer: Annotated[tuple[Answer, ...], Field(min_length=1, max_length=20), BeforeValidator(_alternatives)]
    """Each accepted answer: a list, or text with | between them."""
    exact: Annotated[bool, BeforeValidator(read_bool)] = False
    """Accept the answer only as it is spelled, not every number that equals it."""


class Bank(Stored):
    format: Literal["learning-bank/1"] = "learning-bank/1"
    topic: str
    salt: str
    """Keeps the bank's digest, which is public, from confirming a guess at its keys."""
    stages: dict[Stage, tuple[Item, ...]]


def topic_name(text: str) -> str:
    """ "Loop bounds" is loop-bounds."""
    name = re.sub(r"[\s_-]+", "-", unicodedata.normalize("NFKC", text).casefold()).strip("-")
    if not re.fullmatch(r"\w[\w.+#-]{0,63}", name):
        raise BadInput(f'"{label(text)}" cannot name a topic. Use up to 64 letters, digits and dashes.')
    return name


def make_bank(topic: str, questions: Sequence[Question], salt: str) -> Bank:
    problems = Problems()
    _check("items", [(f"items[{at}]", each) for at, each in enumerate(questions)], problems)
    problems.raise_if_any()
    stages: dict[Stage, list[Item]] = {stage: [] for stage in STAGES}
    for item_id, each in zip(item_ids(questions), questions, strict=True):
        stages[each.stage].append(sealed_item(item_id, each.prompt, each.answer, exact=each.exact, salt=salt))
    return Bank(topic=topic, salt=salt, stages={stage: tuple(items) for stage, items in stages.items()})


def item_ids(questions: Sequence[Question]) -> Iterator[str]:
    counts = dict.fromkeys(STAGES, 0)
    for question in questions:
        counts[question.stage] += 1
        yield question.id or f"{question.stage}-{counts[question.stage]}"


def remarks(questions: Sequence[Question]) -> Iterator[str]:
    """What an author may not have meant."""
    for item_id, question in zip(item_ids(questions), questions, strict=True):
        if not question.exact and any(echoes(question.prompt, question.answer)):
            yield (
                f"{item_id}: a number in the question equals the answer. Repeating it will be marked wrong, "
                "unless you list it as an answer."
            )
    sizes = [sum(each.stage == stage for each in questions) for stage in ("precheck", "immediate")]
    if sizes[0] != sizes[1]:
        yield f"Precheck has {sizes[0]} items and immediate {sizes[1]}. Gain means most when they are alike."


def read_questions(path: Path) -> list[Question]:
    """From any table, JSON or YAML file. Raises `BadInput` with every problem, each by its line."""
    from evalfarm_packs.formats import read_rows

    problems, placed = Problems(), list[tuple[str, Question]]()
    rows = read_rows(path, required=["stage"], known=_COLUMNS.known, under=["items"], problems=problems)
    for count, row in enumerate(rows, start=1):
        if count > MAX_ITEMS:
            problems.stop(row.place, f"a bank holds at most {MAX_ITEMS} items. Split the topic.", TooLarge)
        cells, others = _COLUMNS.pick(row.values)
        for name in others:
            if near := did_you_mean(str(name), set(_COLUMNS.known) - set(cells)):
                problems.add(row.place, f'"{label(name)}" is not a known field.{near}')
        if isinstance(cells.get("answer"), DateCell):
            problems.add(row.place, "answer: the spreadsheet made a date of it. Format the column as Text.")
        try:
            placed.append((row.place, Question.model_validate(cells)))
        except ValidationError as error:
            problems.add(row.place, *explain(error, Question))
    problems.raise_if_any()
    _check(str(path), placed, problems)
    problems.raise_if_any()
    return [question for _, question in placed]


def built_in_questions(topic: str) -> list[Question]:
    return read_questions(Path(__file__).with_name("banks") / f"{topic}.yaml")


@cache
def built_in(topic: str) -> Bank:
    # These keys ship with the source, so a salt would hide nothing.
    return make_bank(topic, built_in_questions(topic), salt="")


def _check(whole: str, placed: Sequence[tuple[str, Question]], problems: Problems) -> None:
    ids: dict[str, str] = {}
    prompts: dict[str, str] = {}
    for item_id, (place, question) in zip(item_ids([each for _, each in placed]), placed, strict=True):
        wording = " ".join(question.prompt.casefold().split())
        if item_id in ids:
            problems.add(place, f'the id "{item_id}" is also at {ids[item_id]}. Give each item its own.')
        if wording in prompts:
            problems.add(place, f"repeats the question at {prompts[wording]}. Every item must be new.")
        ids[item_id], prompts[wording] = place, place
        if any(_MAYBE_THOUSANDS.search(answer) and len(readings(answer)) > 1 for answer in question.answer):
            problems.add(place, "answer: its comma or point may mark thousands. Write it as 1500, or as 1.5.")
        if any(_SHEET_ERROR.fullmatch(answer) for answer in question.answer):
            problems.add(place, "answer: holds a spreadsheet's error. Type the answer as text.")
    if empty := [stage for stage in STAGES if all(each.stage != stage for _, each in placed)]:
        problems.add(whole, f"has no items for {', '.join(empty)}. Every stage needs at least one.")
