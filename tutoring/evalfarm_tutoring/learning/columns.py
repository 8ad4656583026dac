"""Names a row's cells, whichever of the usual headings a file gives them."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from evalfarm_core.checks.numbers import readings
from evalfarm_packs.formats.rows import name_key


def as_text(value: Any) -> Any:
    """Text, numbers, booleans and null as a cell would hold them. Anything else is left to be refused."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)  # Zoë is one learner, however her ë was typed.
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        # 1.125 as text may mean a thousand and more; as a JSON number it cannot.
        text = repr(float(value)).removesuffix(".0")
        return text + "0" if len(readings(text)) > 1 else text
    return "" if value is None else str(value) if isinstance(value, int) else value


class Columns:
    def __init__(self, headings: Mapping[str, Sequence[str]]) -> None:
        """`headings` gives each field's other names. Where a row has several, the earliest is read."""
        self._headings = {field: (field, *others) for field, others in headings.items()}
        self.known = [name for names in self._headings.values() for name in names]
        self._chosen = lru_cache(maxsize=256)(self._choose)

    def pick(self, values: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """The cells by field, and the headings of those that no field takes."""
        chosen = self._chosen(tuple(values))
        cells = {chosen[name]: value for name, value in values.items() if name in chosen}
        return cells, [name for name in values if name not in chosen]

    def _choose(self, names: tuple[str, ...]) -> dict[str, str]:
        given = {name_key(str(name)): name for name in names}
        chosen = {}
        for field, headings in self._headings.items():
            if found := [given[key] for key in map(name_key, headings) if key in given]:
                chosen[found[0]] = field
        return chosen
