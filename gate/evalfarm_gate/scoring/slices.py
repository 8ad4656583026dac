"""A scored split, broken down by a field of its cases. Slices are worked out on request, and never stored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from evalfarm_core.api.scores import Slice
from evalfarm_core.model.selection import values_of
from evalfarm_gate.policy import Evidence, Grade, Pair, split_score
from evalfarm_gate.policy.statistics import gain_interval, sign_test
from evalfarm_gate.scoring.episodes import Episodes
from evalfarm_gate.scoring.grades import grade_of_side

MOST_SLICES = 1000


class _Member(NamedTuple):
    case_id: str
    family: str
    grades: tuple[Grade, ...]


def slices_of(episodes: Episodes, field: str) -> tuple[list[Slice], int]:
    """The slices, worst first, and how many of the smallest were left out. The split must be valid."""
    groups: defaultdict[str | None, list[_Member]] = defaultdict(list)
    for draw in episodes.draws():
        if draw.scored:
            case = episodes.case(draw)
            member = _Member(
                case.id, draw.family, tuple(grade_of_side(case.rubric, side) for side in draw.arms)
            )
            values: Sequence[str | None] = values_of(case, field)
            for value in values or [None]:
                groups[value].append(member)
    largest = sorted(groups, key=lambda value: (-len(groups[value]), value or ""))[:MOST_SLICES]
    paired, arms = episodes.report.decision is not None, [arm.name for arm in episodes.order.arms]
    slices = [_slice(value, groups[value], arms, paired=paired) for value in largest]
    return sorted(slices, key=_worst_first), len(groups) - len(slices)


def _slice(value: str | None, members: Sequence[_Member], arms: Sequence[str], *, paired: bool) -> Slice:
    scores = [split_score((each.family, each.grades[arm]) for each in members) for arm in range(len(arms))]
    found = Slice(
        value=value,
        episodes=len(members) * len(arms),
        cases=len({each.case_id for each in members}),
        families=len({each.family for each in members}),
        arm_scores=dict(zip(arms, scores, strict=True)),
    )
    if paired:
        return found.model_copy(update=_comparison(members, scores))
    if len(arms) == 1:
        return found.model_copy(update={"score": scores[0], "interval": _score_interval(members, scores[0])})
    return found


def _comparison(members: Sequence[_Member], scores: Sequence[float]) -> dict[str, object]:
    evidence = Evidence.of([Pair(each.family, *each.grades) for each in members])
    tally = evidence.tally()
    return {
        "incumbent_score": scores[0],
        "candidate_score": scores[1],
        "mean_delta": float(tally.gain),
        "interval": gain_interval(list(map(evidence.delta, evidence.families.values())), float(tally.gain)),
        "wins": tally.wins,
        "losses": tally.losses,
        "ties": tally.ties,
        "p_value": sign_test(tally.wins, tally.losses),
    }


def _score_interval(members: Sequence[_Member], score: float) -> tuple[float, float] | None:
    by_family = defaultdict(list)
    for each in members:
        by_family[each.family].append(each.grades[0].score)
    interval = gain_interval([sum(scores) / len(scores) for scores in by_family.values()], score)
    return interval and (max(0.0, interval[0]), interval[1])


def _worst_first(found: Slice) -> float:
    return min(found.arm_scores.values()) if found.mean_delta is None else found.mean_delta
