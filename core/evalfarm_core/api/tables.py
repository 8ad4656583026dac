"""Tables about a split that the terminal and the pull-request comment share. Every cell is plain text."""

from __future__ import annotations

from typing import NamedTuple

from evalfarm_core.api.runs import RunDocument, SplitDocument
from evalfarm_core.api.scores import Slice

_UNSTABLE_ROWS = 5


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def breakdowns(run: RunDocument, split: SplitDocument) -> list[Table]:
    """Those that have rows."""
    return [table for table in (_slices(split, run.sliced_by or ""), _unstable(split)) if table.rows]


def _slices(split: SplitDocument, field: str) -> Table:
    arms = [arm.name for arm in split.arms]
    if split.mean_delta is not None:
        figures = ["Incumbent", "Candidate", "Gain", "95% interval"]
    else:
        figures = ["Score", "95% interval"] if len(arms) == 1 else arms
    return Table([field, "Families", "Episodes", *figures], [_slice_row(each) for each in split.slices or ()])


def _unstable(split: SplitDocument) -> Table:
    title = f"Repeats disagree in {split.unstable_cases:,}"
    rows = [
        [each.case_id, each.arm, f"{each.lowest:.2f} to {each.highest:.2f}", ", ".join(each.criteria)]
        for each in split.most_unstable[:_UNSTABLE_ROWS]
    ]
    return Table([title + (" case" if split.unstable_cases == 1 else " cases"), "Arm", "Scores", "On"], rows)


def _slice_row(found: Slice) -> list[str]:
    row = ["(none)" if found.value is None else found.value, f"{found.families:,}", f"{found.episodes:,}"]
    row += [f"{score:.3f}" for score in found.arm_scores.values()]
    if found.mean_delta is not None:
        return [*row, f"{found.mean_delta:+.3f}", _interval(found, "+.3f")]
    return row if found.score is None else [*row, _interval(found, ".3f")]


def _interval(found: Slice, style: str) -> str:
    return f"{found.interval[0]:{style}} to {found.interval[1]:{style}}" if found.interval else "one family"
