"""Counts missing episodes by cause, and keeps the first few with what went wrong."""

from __future__ import annotations

from collections import Counter

from evalfarm_core.model.results import Failure
from evalfarm_core.model.roles import Role
from evalfarm_gate.scoring.reports import GapCause, Gaps, MissingEpisode
from evalfarm_gate.scoring.results import OrderResults

_NAMED = 50
_DETAIL_CHARACTERS = 500
_REPLY_CHARACTERS = 2_000


class GapCount:
    def __init__(self) -> None:
        self._causes: Counter[tuple[str, Role | None]] = Counter()
        self._first: list[MissingEpisode] = []

    def add(self, results: OrderResults, episode: int, case_id: str) -> None:
        gap = results.gap(episode)
        self._causes[gap.code, gap.role] += 1
        if len(self._first) == _NAMED:
            return
        body = results.segments.entry(gap.place).body if gap.place else None
        failure = body if isinstance(body, Failure) else Failure(kind="failure", detail="")
        slot, arms = results.order.slot(episode), results.order.arms
        self._first.append(
            MissingEpisode(
                case_id=case_id,
                arm=arms[slot.arm].name if arms else "",
                repeat=slot.repeat,
                code=gap.code,
                role=gap.role,
                detail=failure.detail[:_DETAIL_CHARACTERS],
                reply=failure.reply[:_REPLY_CHARACTERS],
            )
        )

    def gaps(self) -> Gaps:
        causes = (
            GapCause(code=code, role=role, episodes=n) for (code, role), n in self._causes.most_common()
        )
        return Gaps(count=self._causes.total(), causes=tuple(causes), first=tuple(self._first))
