"""The thresholds, phrases and severities that the rules use, read from TOML."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from evalfarm_core.errors import BadInput, did_you_mean
from evalfarm_core.io.text import read_text

BUNDLED = ("default", "target")
_FOLDER = Path(__file__).parent / "profiles"
_SEVERITIES = ("violation", "warning", "off")
_MAX_LIMIT = 1000

Tables = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class ProfileLimits:
    questions_per_message: int
    trailing_words: int
    min_diagnostic_questions: int
    max_diagnostic_questions: int
    min_rows: int
    max_rows: int
    top_level: int
    answers_per_rise: int
    level_step: int
    rediagnosis_questions: int


@dataclass(frozen=True)
class MapStyle:
    header: str
    cells_per_level: int
    filled_cells: str
    empty_cells: str
    unassessed: bool


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    limits: ProfileLimits
    map: MapStyle
    severities: Mapping[str, str]
    lesser_severities: Mapping[str, str]
    commands: Mapping[str, list[str]]
    phrases: Mapping[str, list[str]]

    def only_warns(self, rule: str) -> bool:
        return "violation" not in (self.severities[rule], self.lesser_severities.get(rule))

    def words(self, *lists: str) -> re.Pattern[str]:
        """Matches any phrase of the named lists, as whole words."""
        return _words(self, lists)


@cache
def _words(profile: Profile, lists: tuple[str, ...]) -> re.Pattern[str]:
    phrases = [phrase for name in lists for phrase in profile.phrases[name]]
    return re.compile(rf"(?<![^\W_])(?:{any_of(phrases)})(?![^\W_])", re.IGNORECASE)


def any_of(phrases: Iterable[str]) -> str:
    """A pattern for any of the phrases, whatever their spacing and apostrophes; of none, one that fails."""
    longest_first = sorted(phrases, key=len, reverse=True)
    spelled = (r"\s++".join(map(re.escape, phrase.split())) for phrase in longest_first)
    return "|".join(spelled).replace("'", "['’]?") or "(?!)"


@cache
def bundled_profile(name: str = "default") -> Profile:
    return _build(name, _bundled_tables(name))


def load_profile(name_or_path: str) -> Profile:
    """A bundled profile, or a TOML file that changes one."""
    if name_or_path in BUNDLED:
        return bundled_profile(name_or_path)
    path = Path(name_or_path)
    if not path.suffix and not os.path.exists(path):
        raise BadInput(
            f'There is no profile "{name_or_path}".{did_you_mean(name_or_path, BUNDLED)} '
            f"Give {' or '.join(BUNDLED)}, or the path of a TOML file."
        )
    try:
        changes = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}.") from None
    tables = _extend(changes, str(path))
    for low, high in (("min_rows", "max_rows"), ("min_diagnostic_questions", "max_diagnostic_questions")):
        if tables["limits"][low] > tables["limits"][high]:
            raise BadInput(f"{path}: limits.{low} is above limits.{high}. Change one of them.")
    return _build(name_or_path, tables)


def _bundled_tables(name: str) -> Tables:
    tables = tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    return _extend(tables, name) if "extends" in tables else tables


def _extend(changes: dict[str, Any], place: str) -> Tables:
    base = changes.pop("extends", "default")
    if base not in BUNDLED:
        raise BadInput(f'{place}: "extends" must be {" or ".join(BUNDLED)}.')
    tables = _bundled_tables(base)
    for name, table in changes.items():
        if name not in tables or not isinstance(table, dict):
            known = ", ".join(f"[{known}]" for known in tables)
            raise BadInput(f'{place}: "{name}" is not one of the tables {known}.')
        for key, value in table.items():
            if key not in tables[name]:
                hint = did_you_mean(key, tables[name]) or f" It has {', '.join(tables[name])}."
                raise BadInput(f'{place}: [{name}] has no key "{key}".{hint}')
            if wanted := _wanted(name, value, tables[name][key]):
                raise BadInput(f"{place}: {name}.{key} must be {wanted}.")
            tables[name][key] = value
    return tables


def _wanted(table: str, value: Any, usual: Any) -> str | None:
    """What the value should have been, if it is not of the kind of the usual one."""
    if table.endswith("severities"):
        return None if value in _SEVERITIES else '"violation", "warning" or "off"'
    if isinstance(usual, bool):
        return None if isinstance(value, bool) else "true or false"
    if isinstance(usual, int):
        fits = type(value) is int and 0 <= value <= _MAX_LIMIT
        return None if fits else f"a whole number from 0 to {_MAX_LIMIT}"
    if isinstance(usual, list):
        return None if isinstance(value, list) and all(map(_is_text, value)) else "a list of phrases"
    return None if _is_text(value) else "text"


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _build(name: str, tables: Tables) -> Profile:
    return Profile(name, ProfileLimits(**tables.pop("limits")), MapStyle(**tables.pop("map")), **tables)
