"""A split's arms side by side: their table, and for a sweep a plot of score against cost."""

from __future__ import annotations

from collections import defaultdict

from evalfarm.output.terminal import Terminal
from evalfarm_core.api import phrases
from evalfarm_core.api.runs import SplitDocument

_COLUMNS = 50
_ROWS = 9


def render_arms(split: SplitDocument, terminal: Terminal) -> None:
    rows = phrases.arm_rows(split)
    if split.rules:
        if any(arm.model for arm in split.arms):
            terminal.table(list(phrases.ARM_COLUMNS), rows)
        return
    terminal.table(["", *phrases.ARM_COLUMNS], [[str(rank), *row] for rank, row in enumerate(rows, 1)])
    if points := phrases.score_against_cost(split):
        terminal.line()
        terminal.line(("  Score against cost. Higher and further left is better.", "dim"))
        for line in _plot(points):
            terminal.line(line)
    else:
        terminal.line(("  A plot of score against cost needs each model's prices in evalfarm.toml.", "dim"))


def _plot(points: list[phrases.ArmPoint]) -> list[str]:
    low, high = min(each.score for each in points), max(each.score for each in points)
    dearest, steps = max(each.cost for each in points), _ROWS - 1 if high > low else 0
    cells: defaultdict[int, defaultdict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for each in points:
        row = round(steps * (high - each.score) / (high - low)) if steps else 0
        cells[row][round(_COLUMNS * each.cost / dearest) if dearest else 0].append(str(each.rank))
    lines = []
    for row in range(steps + 1):
        text = ""
        for column, ranks in sorted(cells[row].items()):
            text = (f"{text} " if text else "").ljust(column) + ",".join(ranks)
        label = f"{high:.3f}" if row == 0 else f"{low:.3f}" if row == steps else ""
        lines.append(f"  {label:>5} |{text}")
    return [*lines, f"        +{'-' * (_COLUMNS + 1)}", f"         0{phrases.money(dearest):>{_COLUMNS}}"]
