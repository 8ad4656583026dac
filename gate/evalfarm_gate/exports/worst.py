"""The cases of a split that are most worth reading."""

from __future__ import annotations

import heapq
from itertools import groupby
from operator import attrgetter

from evalfarm_gate.exports.episodes import DescribedDraw, describe_draw
from evalfarm_gate.exports.reader import Reader
from evalfarm_gate.scoring.reports import Draw


def worst_draws(reader: Reader, limit: int) -> list[DescribedDraw]:
    """Where the last arm failed a criterion: losses to the first arm, then low scores. A case comes once."""

    def rank(draw: Draw) -> tuple[float, float]:
        rubric = reader.episodes.case(draw).rubric
        total = sum(row.weight for row in rubric)
        first, last = (
            sum(row.weight for row in rubric if row.id in draw.arms[n].failed) / total for n in (0, -1)
        )
        return min(0, first - last), -last

    failed = (
        draw for draw in reader.draws() if draw.arms[-1].failed and all(arm.judgment for arm in draw.arms)
    )
    by_case = (min(repeats, key=rank) for _, repeats in groupby(failed, attrgetter("case_id")))
    return [describe_draw(reader, draw) for draw in heapq.nsmallest(limit, by_case, key=rank)]
