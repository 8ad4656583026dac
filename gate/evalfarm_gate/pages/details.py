"""The pages behind a split's figures: its episodes, its families, and the marks that a rejudge changed."""

from array import array
from collections.abc import Callable, Sequence
from itertools import groupby, islice
from threading import Lock
from typing import Annotated, Literal

from cachetools import LRUCache, cached
from fastapi import APIRouter, Query, Response
from markupsafe import Markup

from evalfarm_core.model.cases import Split
from evalfarm_gate.exports.episodes import describe_draw
from evalfarm_gate.exports.filters import EpisodeFilters
from evalfarm_gate.exports.matching import Matches
from evalfarm_gate.pages.frame import Framed, PageNumber, Pager
from evalfarm_gate.pages.links import Links
from evalfarm_gate.pages.rendering import templates
from evalfarm_gate.pages.side_by_side import side_by_side
from evalfarm_gate.policy import FamilyResult
from evalfarm_gate.runs import sealing
from evalfarm_gate.runs.kinds.rejudge.kind import comparison_of
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.view import run_document
from evalfarm_gate.scoring.families import Families

router = APIRouter(prefix="/projects/{project}/runs/{run}/{split}")

_DRAWS, _FAMILIES, _MARKS = 10, 50, 50
_CHARACTERS_KEPT = 8_000_000
_SIGNS = {"lost": -1, "tied": 0, "won": 1}


@router.get("/episodes")
def episodes_page(
    frame: Framed, run: str, split: Split, wanted: EpisodeFilters, page: PageNumber = 1
) -> Response:
    found = load_run(frame.project, run)
    matches = Matches(found, split, wanted)
    pager = Pager(matches.draw_count, _DRAWS, page, wanted.query())
    document = run_document(found)
    return frame.page(
        "episodes.html",
        run=document,
        split=split,
        matches=matches,
        wanted=wanted,
        cards=_cards(matches, pager.start, Links(frame.project.name, document)),
        pager=pager,
    )


# Rare matches lie far apart, so ten of them can take fifty reads of the store.
@cached(
    LRUCache(_CHARACTERS_KEPT, lambda cards: 1000 + len(cards)),
    key=lambda matches, start, links: (matches.reader.key, matches.wanted, start),
    lock=Lock(),
)
def _cards(matches: Matches, start: int, links: Links) -> Markup:
    reader, template = matches.reader, templates().get_template("cards.html")
    draws = (side_by_side(describe_draw(reader, draw)) for draw in matches.draws(start, _DRAWS))
    return Markup(template.render(at=links, split=reader.split, wanted=matches.wanted, draws=draws).strip())


@router.get("/families")
def families_page(
    frame: Framed,
    run: str,
    split: Split,
    result: Literal["lost", "tied", "won", ""] = "",
    low: Annotated[float, Query(ge=-1, le=1)] = -1,
    high: Annotated[float, Query(ge=-1, le=1)] = 1,
    page: PageNumber = 1,
) -> Response:
    found = load_run(frame.project, run)
    families = sealing.episodes_of(found, split).families()
    query = ({"result": result} if result else {}) | (
        {"low": str(low), "high": str(high)} if (low, high) != (-1, 1) else {}
    )

    def wanted(gain: float) -> bool:
        return low <= gain <= high and (not result or (gain > 0) - (gain < 0) == _SIGNS[result])

    positions = _positions(families, wanted, (result, low, high)) if query else range(len(families))
    pager = Pager(len(positions), _FAMILIES, page, query)
    document, shown = run_document(found), tuple(positions[pager.start : pager.end])
    table = _table(families, shown, Links(frame.project.name, document), split) if shown else None
    return frame.page("families.html", run=document, split=split, table=table, query=query, pager=pager)


@cached(LRUCache(32), key=lambda families, _, asked: (families.pages, asked), lock=Lock())
def _positions(families: Families, wanted: Callable[[float], bool], asked: object) -> Sequence[int]:
    """Confirmed losses come first whatever their size, so the gains alone do not give the positions."""
    starts = range(0, len(families), 1000)
    every = (each for start in starts for each in families.between(start, start + 1000))
    return array("I", (position for position, each in enumerate(every) if wanted(each.delta)))


@cached(LRUCache(64), key=lambda _, positions, links, split: (links.families(split), positions), lock=Lock())
def _table(families: Families, positions: tuple[int, ...], links: Links, split: Split) -> Markup:
    """A split's families never change once it has any."""
    found: list[FamilyResult] = []
    for _, stretch in groupby(enumerate(positions), lambda each: each[1] - each[0]):
        adjacent = [position for _, position in stretch]
        found += families.between(adjacent[0], adjacent[-1] + 1)
    return Markup(vars(templates().get_template("tables.html").module)["families"](links, split, found))


@router.get("/changes")
def changes_page(
    frame: Framed, run: str, split: Split, criterion: str = "", page: PageNumber = 1
) -> Response:
    found = load_run(frame.project, run)
    comparison = comparison_of(found, split)
    changed = [pair for pair in comparison.pairs() if pair.changed and criterion in ("", pair.criterion)]
    pager = Pager(len(changed), _MARKS, page, {"criterion": criterion} if criterion else {})
    marks = list(map(comparison.described, islice(changed, pager.start, pager.end)))
    return frame.page(
        "changes.html", run=run_document(found), split=split, criterion=criterion, marks=marks, pager=pager
    )
