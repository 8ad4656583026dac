"""Says what is wrong with a user's input: every problem at once, each with its place."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn, get_args

from pydantic import BaseModel, ValidationError

from evalfarm_core.errors import BadInput, did_you_mean

MAX_PROBLEMS = 50
_MAX_REPEATS = 1000
_PLACES_NAMED = 10
LONE_SURROGATE = "holds half of a character (a lone surrogate). Remove it, or restore the other half."

_EXPECTED = {
    "string": "text (put it in quotes)",
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "list": "a list",
    "tuple": "a list",
    "set": "a list",
    "frozen": "a list",
    "dict": "an object with named fields",
    "model": "an object with named fields",
}
_WORD = re.compile(r"[\w$.-]{1,24}")


class Problems:
    """Collects problems, and stops the reading at the fiftieth. One that recurs is listed once."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}

    def add(self, place: str, *problems: str) -> None:
        for problem in problems:
            places = self._places.setdefault(problem, [])
            places.append(place)
            if len(self._places) == MAX_PROBLEMS or len(places) == _MAX_REPEATS:
                raise BadInput(self._message(f"The first {len(self._places)} problems:"))

    def stop(self, place: str, problem: str, kind: type[BadInput] = BadInput) -> NoReturn:
        """Raise for a problem that nothing can be read past, along with those found before it."""
        self._places.setdefault(problem, []).append(place)
        raise kind(self._message(f"{len(self._places)} problems; the last one stopped the reading:"))

    def raise_if_any(self) -> None:
        if self._places:
            raise BadInput(self._message(f"{len(self._places)} problems:"))

    def _message(self, title: str) -> str:
        lines = [f"{places[0]}: {problem}{_also_at(places)}" for problem, places in self._places.items()]
        text = lines[0] if len(lines) == 1 else "\n  ".join([title, *lines])
        return text.encode(errors="backslashreplace").decode()


def _also_at(places: list[str]) -> str:
    first, *others = places
    if not others:
        return ""
    file = first.rpartition(", ")[0] + ", "
    named = ", ".join(place.removeprefix(file) for place in others[:_PLACES_NAMED])
    unnamed = len(others) - _PLACES_NAMED
    more = f" and {'at least ' * (len(places) == _MAX_REPEATS)}{unnamed:,} more" if unnamed > 0 else ""
    return f" (Also at {named}{more}.)"


def explain(error: ValidationError, model: type[BaseModel]) -> list[str]:
    """One plain line for each problem. Positions in lists count from 0.

    Values are never quoted, except a single word given in place of a fixed choice.
    """
    details = error.errors(include_url=False)
    parents = {detail["loc"][:end] for detail in details for end in range(len(detail["loc"]))}
    lines = []
    for detail in details:
        # pydantic also calls a list too short when its items were refused.
        if detail["type"] == "too_short" and detail["loc"] in parents:
            continue
        path, fields = _follow(model, detail["loc"])
        said = advice(detail, fields)
        lines.append(f"{path}: {said}" if path else said)
    return list(dict.fromkeys(lines))


def label(name: object) -> str:
    """A name from the input, or a placeholder if it is long enough to be a misplaced sealed text."""
    text = str(name)
    return text if len(text) <= 64 and len(text.split()) <= 3 and "\n" not in text else "<a long text>"


def advice(detail: Mapping[str, Any], fields: Sequence[str] = ()) -> str:
    """What to do about one of pydantic's errors. `fields` are those that the place may have."""
    kind, context = detail["type"], detail.get("ctx", {})
    match kind:
        case "missing":
            return "is missing. Add it."
        case "extra_forbidden":
            near = did_you_mean(str(detail["loc"][-1]), fields)
            listed = f"; the fields are {', '.join(fields)}" if fields else ""
            return "is not a known field." + (near or f" Remove it{listed}.")
        case "literal_error" | "enum":
            return _choose(detail["input"], context["expected"])
        case "union_tag_invalid":
            return f"its {_quoted(context['discriminator'])} " + _choose(
                context["tag"], context["expected_tags"]
            )
        case "union_tag_not_found":
            return f"needs a {_quoted(context['discriminator'])}. Add it."
        case "too_short" | "string_too_short" if context["min_length"] == 1:
            return "is empty. Fill it in."
        case "too_long":
            return f"has too many items; the limit is {context['max_length']:,}."
        case "string_unicode":
            return LONE_SURROGATE
        case "value_error" | "assertion_error":
            return str(context["error"]).rstrip(".") + "."
    expected = _EXPECTED.get(kind.split("_")[0])
    if expected and kind.endswith(("_type", "_parsing", "_from_float", "_number")):
        return "has no value. Fill it in." if detail["input"] is None else f"must be {expected}."
    return re.sub(r"^\w+ should ", "must ", str(detail["msg"])).rstrip(".") + "."


def _choose(given: object, expected: str) -> str:
    wanted = f"must be {_quoted(expected)}"
    if isinstance(given, str) and _WORD.fullmatch(given):
        return f'{wanted}, not "{given}".' + did_you_mean(given, re.findall(r"'([^']*)'", expected))
    return wanted + "."


def _quoted(text: str) -> str:
    return text.replace("'", '"')


def _follow(model: type[BaseModel], location: Sequence[int | str]) -> tuple[str, list[str]]:
    """The location as a user would write it, and the fields of the model that holds its last step."""
    models, path, fields = [model], "", list(_fields(model))
    for position, step in enumerate(location, start=1):
        if isinstance(step, int):
            path += f"[{step}]"
            continue
        if len(models) > 1 and (branch := [each for each in models if step in _tags(each)]):
            models = branch
            continue
        known = {name: field for each in models for name, field in _fields(each).items()}
        if step in known:
            models = list(_models_in(known[step]))
        elif position == len(location):
            fields = list(known)
        path += f".{label(step)}"
    return path.removeprefix("."), fields


def _fields(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _tags(model: type[BaseModel]) -> list[Any]:
    """What pydantic may call this model when it is one branch of a union."""
    return [model.__name__, *(tag for field in _fields(model).values() for tag in get_args(field))]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
