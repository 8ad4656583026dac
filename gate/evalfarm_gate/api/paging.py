"""Lists come a page at a time. A cursor names the last item seen, so new items shift nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import dropwhile, islice
from typing import Annotated, TypeVar

from fastapi import Depends, Query

from evalfarm_core.api.base import Page
from evalfarm_storage.prefetch import prefetched

T = TypeVar("T")
D = TypeVar("D")

MAX_PAGE = 200


@dataclass
class _Paging:
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 50
    cursor: Annotated[str | None, Query(max_length=100)] = None

    def page(self, items: Iterable[T], name: Callable[[T], str], document: Callable[[T], D]) -> Page[D]:
        """`name` gives an item's cursor. `document` makes its document, and is called only for this page."""
        if self.cursor is not None:
            items = islice(dropwhile(lambda item: name(item) != self.cursor, items), 1, None)
        found = list(islice(items, self.limit + 1))
        chosen, more = found[: self.limit], len(found) > self.limit
        return Page(
            items=list(prefetched(document, chosen, ahead=8)), next=name(chosen[-1]) if more else None
        )


Paging = Annotated[_Paging, Depends()]
