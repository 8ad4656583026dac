"""What an import could not carry over."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from evalfarm_core.io.validation_errors import label
from evalfarm_core.records import Record

Note = Callable[[str], None]
"""Lists one thing as not carried over."""


class ImportLoss(Record):
    what: str
    count: int
    first: str
    """The place where it was first met."""


class Unusable(Exception):
    """A row cannot become a case. Carries the reason."""


class Losses:
    def __init__(self) -> None:
        self._met: dict[str, tuple[int, str]] = {}

    def note(self, place: str, what: str) -> None:
        count, first = self._met.get(what, (0, place))
        self._met[what] = (count + 1, first)

    def note_unread(self, place: str, values: Mapping[str, Any], read: Collection[str]) -> None:
        for name, value in values.items():
            if name not in read and value not in (None, "", [], {}):
                self.note(place, f'The field "{label(name)}" has no counterpart in a pack.')

    def listed(self) -> list[ImportLoss]:
        return [ImportLoss(what=what, count=count, first=first) for what, (count, first) in self._met.items()]
