"""A decided split's families, worst first. They are stored in pages, so a reader loads only what it shows."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from evalfarm_core.records import Digest, Stored
from evalfarm_gate.policy import FamilyResult
from evalfarm_gate.scoring.marking import Keep
from evalfarm_storage.store import Store

_PAGE_SIZE = 1000


class _Page(Stored):
    format: Literal["family-page/1"] = "family-page/1"
    results: tuple[FamilyResult, ...]


class _Index(Stored):
    format: Literal["families/1"] = "families/1"
    page_size: int
    pages: tuple[Digest, ...]
    gains: tuple[tuple[float, int], ...]
    """Each gain that occurs, with how many families have it."""


def keep_families(results: Sequence[FamilyResult], keep: Keep) -> Digest:
    starts = range(0, len(results), _PAGE_SIZE)
    pages = tuple(keep(_Page(results=tuple(results[start : start + _PAGE_SIZE]))) for start in starts)
    gains = tuple(sorted(Counter(result.delta for result in results).items()))
    return keep(_Index(page_size=_PAGE_SIZE, pages=pages, gains=gains))


class Families:
    """With no digest, as for training or an undecided split, there are none."""

    def __init__(self, store: Store, digest: Digest | None) -> None:
        index = store.get(digest, _Index) if digest else _Index(page_size=1, pages=(), gains=())
        self._store, self._page_size = store, index.page_size
        self.pages, self.gains = index.pages, dict(index.gains)

    def __len__(self) -> int:
        return sum(self.gains.values())

    def between(self, start: int, end: int) -> list[FamilyResult]:
        first, skipped = divmod(start, self._page_size)
        pages = self.pages[first : -(-end // self._page_size)]
        results = [result for page in pages for result in self._store.get(page, _Page).results]
        return results[skipped : skipped + end - start]
