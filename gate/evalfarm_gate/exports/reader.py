"""Opens the episodes of a split, or of one stage of it. Pages, exports and routes all read through here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from evalfarm_core.errors import NotFound
from evalfarm_core.model.cases import Split
from evalfarm_core.model.conversations import Conversations
from evalfarm_core.model.orders import Order
from evalfarm_core.records import Digest, digest_of
from evalfarm_gate.exports.stops import FailureDocument, Stop, Stops, read_stop, stops_of
from evalfarm_gate.exports.unscored import draws_so_far
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_gate.runs import sealing
from evalfarm_gate.runs.retention import require_kept
from evalfarm_gate.runs.state import Run
from evalfarm_gate.runs.work import results_of
from evalfarm_gate.scoring.episodes import Episodes, OrderEpisodes
from evalfarm_gate.scoring.reports import Draw, DrawIndex, SplitReport
from evalfarm_gate.scoring.sources import Entries
from evalfarm_storage.segments import Segments


class StageDraws(NamedTuple):
    """How much of a scored split one stage ran."""

    number: int
    draws: int
    scored: bool
    confirmation: bool


class Reader(ABC):
    """Draws in a fixed sequence, each with all that is stored about it."""

    episodes: OrderEpisodes
    key: str
    """Readers with the same key give the same draws, so what is worked out from them can be cached."""
    provisional = False
    """Its stage has not been scored."""

    def __init__(self, run: Run, split: Split, first: int) -> None:
        self.run, self.split, self._first = run, split, first
        self._numbers = {stage.order: number for number, stage in enumerate(run.state.stages)}
        self._entries = Entries(run.project.store)

    @cached_property
    def arms(self) -> list[str]:
        return [arm.name for arm in self.episodes.order.arms]

    @abstractmethod
    def count(self, *, flipped: bool = False) -> int: ...

    @abstractmethod
    def draws(self, *, start: int = 0, flipped: bool = False) -> Iterator[Draw]: ...

    @abstractmethod
    def is_confirmation(self, draw: Draw) -> bool: ...

    @abstractmethod
    def stop(self, draw: Draw, arm: int) -> Stop | None:
        """Where an episode with no judgment stopped. None if it has not begun."""

    @cached_property
    def first_stage(self) -> int:
        return next(map(self.stage_of, self.draws()), self._first)

    @property
    def confirms(self) -> bool:
        """Whether it holds only episodes that confirm losses."""
        return next(map(self.is_confirmation, self.draws()), False)

    def stage_of(self, draw: Draw) -> int:
        return self._numbers[order] if (order := draw.arms[0].order) else self._first

    def segments(self, stage: int) -> Segments:
        return Segments(self.run.project.store, self.run.id, stage)

    def unfinished(self, draw: Draw, arm: int) -> tuple[Conversations, FailureDocument | None]:
        """What an episode with no judgment had said, and why it got no further."""
        stop = self.stop(draw, arm)
        return read_stop(self._entries, self.run.id, self.stage_of(draw), stop) if stop else ((), None)


class ScoredReader(Reader):
    episodes: Episodes

    def __init__(
        self, run: Run, split: Split, first: int, report: SplitReport, pages: Sequence[DrawIndex]
    ) -> None:
        super().__init__(run, split, first)
        self.report = report
        self.episodes = self._over(pages)
        # A repair can change why an episode is missing, and leave every page of draws as it was.
        manifests = [stage.manifest or "" for stage in run.stages_of(split)] if report.gaps.count else []
        self.key = _key(run, first, *manifests, *(index.page for index in pages))

    def count(self, *, flipped: bool = False) -> int:
        return self.episodes.count(flipped=flipped)

    def draws(self, *, start: int = 0, flipped: bool = False) -> Iterator[Draw]:
        return self.episodes.draws(start=start, flipped=flipped)

    def is_confirmation(self, draw: Draw) -> bool:
        return any(index.order == draw.arms[0].order for index in self.report.confirmation_draws)

    def stop(self, draw: Draw, arm: int) -> Stop | None:
        return self._stops(self.stage_of(draw)).get((draw.case_id, draw.repeat, arm))

    def stages(self) -> list[StageDraws]:
        """Every look of the split's report, whichever of them this reader holds."""
        found: dict[int, StageDraws] = {}
        for confirmation, pages in enumerate((self.report.draws, self.report.confirmation_draws)):
            for index in pages:
                number = self._numbers[index.order] if index.order else self._first
                draws = index.draws + (found[number].draws if number in found else 0)
                found[number] = StageDraws(number, draws, index.scored, bool(confirmation))
        return sorted(found.values())

    def _over(self, pages: Sequence[DrawIndex]) -> Episodes:
        report = self.report.model_copy(update={"draws": tuple(pages)})
        return Episodes(self.run.project.store, self.run.state.stages[self._first].order, report)

    @cached(LRUCache(8), key=lambda self, stage: self.run.state.stages[stage].manifest, lock=Lock())
    def _stops(self, stage: int) -> Stops:
        draws = self._over(_pages_of(self.run, self.report, self._first, stage)).draws()
        return stops_of(results_of(self.run, self.run.state.stages[stage]), draws)


class UnscoredReader(Reader):
    """Reads a stage's segments, for want of a report that lists its draws."""

    def __init__(self, run: Run, split: Split, stage: int) -> None:
        super().__init__(run, split, stage)
        self.episodes = OrderEpisodes(run.project.store, run.state.stages[stage].order)
        # The reports of release 0.1 do not list the draws that confirm losses.
        self.provisional = run.state.stages[stage].report is None
        self._digests = list(self.segments(stage).digests())
        self.key = _key(run, stage, str(self.provisional), *self._digests)
        self._draws, self._stopped = self._so_far(self.episodes.order)

    def count(self, *, flipped: bool = False) -> int:
        return sum(draw.flipped for draw in self._draws) if flipped else len(self._draws)

    def draws(self, *, start: int = 0, flipped: bool = False) -> Iterator[Draw]:
        found = islice((draw for draw in self._draws if draw.flipped or not flipped), start, None)
        return (draw._replace(scored=not self.is_confirmation(draw)) for draw in found)

    def is_confirmation(self, draw: Draw) -> bool:
        return self.run.spec.policy == "large-pack" and self.run.state.stages[self._first].name != self.split

    def stop(self, draw: Draw, arm: int) -> Stop | None:
        return self._stopped.get((draw.case_id, draw.repeat, arm))

    @cached(LRUCache(2), key=lambda self, order: self.key, lock=Lock())
    def _so_far(self, order: Order) -> tuple[list[Draw], Stops]:
        store = self.run.project.store
        cases = store.get(self.run.spec.splits[self.split], StoredSplit)
        return draws_so_far(store, order, cases, self._digests)


def read_split(
    run: Run, split: Split, *, stage: int | None = None, confirmation: bool | None = False
) -> Reader:
    """The split's own episodes; with `confirmation`, those that confirm losses, and with None, both.

    With `stage`, the episodes of the run's stage of that number, which must belong to the split.
    """
    sealing.require_unsealed(run, split)
    require_kept(run)
    own = stage_numbers(run, split)
    if not own or (stage is not None and stage not in own):
        what = f"{split} episodes" if stage is None else f"{split} stage numbered {stage}"
        raise NotFound(f"Run {run.id} has no {what}. See `evalfarm runs show {run.id}`.")
    wanted = own[0] if stage is None else stage
    # Each training stage has a report of its own, while a test's last report covers every look.
    first = wanted if split == "train" else own[0]
    if (digest := run.state.stages[wanted].report) is None:
        return UnscoredReader(run, split, wanted)
    report = (split != "train" and run.split_report(split)) or run.project.store.get(digest, SplitReport)
    if stage is not None:
        pages = _pages_of(run, report, first, stage)
    elif confirmation is None:
        pages = report.draws + report.confirmation_draws
    else:
        pages = report.confirmation_draws if confirmation else report.draws
    if not pages and report.confirmation_episodes:
        return UnscoredReader(run, split, own[-1])
    return ScoredReader(run, split, first, report, pages)


def stage_numbers(run: Run, split: Split) -> list[int]:
    stages = enumerate(run.state.stages)
    return [number for number, stage in stages if stage.split == split and not stage.superseded]


def _pages_of(run: Run, report: SplitReport, first: int, stage: int) -> tuple[DrawIndex, ...]:
    order = None if stage == first else run.state.stages[stage].order
    return tuple(index for index in report.draws + report.confirmation_draws if index.order == order)


def _key(run: Run, stage: int, *parts: str) -> Digest:
    return digest_of(" ".join([run.project.name, run.state.stages[stage].order, *parts]).encode())
