"""The marks that a rejudge changed."""

from __future__ import annotations

from evalfarm.output.terminal import Terminal
from evalfarm_core.api.rejudge import SplitChanges

_ROWS = 5


def render_changes(changes: SplitChanges, terminal: Terminal) -> None:
    scores = (f"{arm} {score:.3f}" for arm, score in changes.earlier_scores.items() if score is not None)
    earlier = ", ".join(scores)
    terminal.line("  ", (changes.sentence, "bold"), f" The earlier run scored: {earlier}." if earlier else "")
    if not changes.criteria:
        return
    rows = [[each.id, f"{each.to_pass:,}", f"{each.to_fail:,}"] for each in changes.criteria[:_ROWS]]
    terminal.table(["Most changed criteria", "To a pass", "To a fail"], rows)
    for mark in changes.first[:_ROWS]:
        repeat = f", repeat {mark.repeat + 1}" if mark.repeat else ""
        now = ("now passes", "green") if mark.passed else ("now fails", "red")
        terminal.single_line(f"  {mark.case_id} ({mark.arm}{repeat}): {mark.criterion_id} ", now)
        terminal.single_line((f"    Was: {mark.earlier_rationale}", "dim"))
        terminal.single_line(f"    Now: {mark.rationale}")
    if (more := changes.to_pass + changes.to_fail - _ROWS) > 0:
        terminal.line((f"  and {more:,} more", "dim"))
