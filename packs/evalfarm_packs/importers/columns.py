"""Decides which of a sheet's columns gives which field of a case, and asks where that is in doubt."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from evalfarm_core.errors import BadInput, did_you_mean
from evalfarm_core.io.validation_errors import label
from evalfarm_packs.formats.rows import name_key
from evalfarm_packs.formats.sheets import COLUMNS, HEADER_NAMES, column_of

Chosen = Mapping[str, Sequence[str]]
"""Field -> the columns that give it. Only `rubric` has several; none means that the sheet lacks the field."""

_USUAL = {
    "id": ("id", "case_id", "question_id"),
    "family": ("family",),
    "split": ("split", "set", "partition"),
    "domain": ("domain", "topic", "category", "subject"),
    "input": (
        *("input", "inputs", "question", "questions", "prompt", "prompts", "query", "message", "instruction"),
        *("user_message", "student_message", "learner_message", "customer_message", "user_input"),
        *("user_prompt", "user_query", "user_question", "student_question", "question_text", "problem"),
        *("frage", "pregunta", "pergunta", "domanda", "vraag"),
    ),
    "messages": ("messages", "conversation"),
    "reference": (
        *("reference", "answer", "answers", "reference_answer", "model_answer", "correct_answer", "solution"),
        *("expected", "expected_answer", "expected_output", "expected_response", "ideal", "ideal_answer"),
        *("target", "ground_truth", "gold", "gold_answer", "antwort", "réponse", "respuesta", "resposta"),
    ),
    "rubric": ("rubric", "criterion", "criteria"),
    **{name: (name,) for name in ("image", "vars", "tools", "metadata")},
}
_FIELD_OF = {name_key(name): field for field, names in _USUAL.items() for name in names}
_NUMBERED_CRITERION = re.compile(r"(?:rubric|criterion|criteria)[0-9]+")
_ALSO_CALLED = {"question": "input", "answer": "reference", "criterion": "rubric", "description": "rubric"}
_FIELDS = [*(name for name in COLUMNS if name != "description"), "rubric"]
# In a sheet with none of these, "Description" or "Check" need not mean what it does in a pack.
_MARKS_OF_A_PACK = {"family", "criterion_id", "critical"}
_MUST_BE_SURE = {"input", "messages", "reference", "split"}
_NAMES_SHOWN = 20

USUAL_NAMES = (*HEADER_NAMES, *(name for names in _USUAL.values() for name in names))


def chosen_columns(pairs: Iterable[tuple[str, str]]) -> Chosen:
    """From each FIELD and NAME that the user gave. An empty NAME says that no column gives the field."""
    chosen: dict[str, list[str]] = {}
    for given, name in pairs:
        field = given.strip()
        field = field if re.fullmatch(r"(vars|metadata)\..+", field) else field.lower()
        field = _ALSO_CALLED.get(field, field)
        if (field not in _FIELDS and "." not in field) or field.partition(".")[0] not in _FIELDS:
            raise BadInput(
                f'--column: a case has no field "{label(given)}".{did_you_mean(field, _FIELDS)} '
                "Write FIELD=NAME, as in input=Question. The usual fields are input, reference, rubric, "
                "id, domain, image and vars.NAME."
            )
        if field in chosen and field != "rubric":
            raise BadInput(f"--column names two columns for {field}. Keep one.")
        chosen.setdefault(field, []).extend([name.strip()] if name.strip() else [])
    return chosen


def match_columns(names: Sequence[str], chosen: Chosen, variables: Collection[str] = ()) -> Chosen:
    """The columns of each field that these names give. ValueError says what `--column` must settle.

    `variables` are those of the instructions. A column of the same name fills one.
    """
    by_key = {name_key(name): name for name in names}
    matched = {
        field: [name if name in names else by_key.get(name_key(name), name) for name in wanted]
        for field, wanted in chosen.items()
    }
    # A column may fill a variable and also be the question, or anything else.
    taken = {name for field, found in matched.items() if not field.startswith("vars.") for name in found}
    is_pack = any(column_of(name)[0] in _MARKS_OF_A_PACK for name in names)
    found: dict[str, list[str]] = {}
    for name in names:
        field = _field_of(name, is_pack)
        if field and name not in taken and _slot(field) not in map(_slot, chosen):
            found.setdefault(field, []).append(name)
    for field, candidates in found.items():
        if field in _MUST_BE_SURE and len(candidates) > 1:
            either = " or ".join(f'"{label(name)}"' for name in candidates)
            raise ValueError(f"the {field} may be in {either}. Say which with --column {field}=NAME.")
        matched[field] = (
            candidates if field == "rubric" else [field if field in candidates else candidates[0]]
        )
    for variable in variables:
        if name_key(variable) in by_key and not {"vars", f"vars.{variable}"} & matched.keys():
            matched[f"vars.{variable}"] = [by_key[name_key(variable)]]
    return {field: found for field, found in matched.items() if found}


def _field_of(name: str, is_pack: bool) -> str | None:
    column, part = column_of(name)
    if column and ("." in column or (is_pack and column not in ("rubric", "criterion"))):
        return column if part == 1 else f"{column} ({part})"
    return "rubric" if _NUMBERED_CRITERION.fullmatch(name_key(name)) else _FIELD_OF.get(name_key(name))


def _slot(field: str) -> str:
    """Fields that stand in for one another, so that choosing a column for one settles both."""
    return {"messages": "input", "description": "rubric"}.get(field, field)


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(f'"{label(name)}"' for name in names[:_NAMES_SHOWN])
    return shown + (f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else "")
