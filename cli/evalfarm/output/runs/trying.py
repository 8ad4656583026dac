"""What `try` shows: the score, the worst replies with the judge's reasons, and what to do next."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, NamedTuple

from evalfarm.output.terminal import Piece, Terminal
from evalfarm_core.api import phrases
from evalfarm_core.api.runs import RunDocument, SplitDocument
from evalfarm_packs.importers.columns import listed
from evalfarm_packs.trying import TriedRows

_CRITERIA_SHOWN = 8
_FAILURES_SHOWN = 3
_NO_FAULT_OF_THE_SETTINGS = ("paused", "interrupted", "cancelled", "max_calls", "max_cost")
_ROLES = {
    "input": "Questions",
    "messages": "Conversations",
    "reference": "Answers for the judge",
    "rubric": "Criteria",
}


class TryResult(NamedTuple):
    run: RunDocument
    worst: list[dict[str, Any]]
    page: Path | None
    command: str
    """Turns the sheet into a pack."""
    config: Path | None
    """The settings that the flags made, which any other command on this run needs."""


def say_what_was_read(rows: TriedRows) -> None:
    """Before anything is spent, so that a column taken for the wrong thing is seen in time."""
    shown = {
        field: names for field, names in rows.columns.items() if field in _ROLES or field.startswith("vars.")
    }
    parts = [
        f"{_ROLES.get(field) or '{{' + field[5:] + '}}'}: {listed(names)}." for field, names in shown.items()
    ]
    parts += [f"Shown to no model: {listed(rows.unused)}."] if rows.unused else []
    held_out = f", and left out {rows.held_out:,} marked holdout" if rows.held_out else ""
    Terminal(sys.stderr).single_line(
        (f"Read {phrases.count(rows.pack.count(), 'case')}{held_out}. {' '.join(parts)}", "dim")
    )


def render_try(result: TryResult, terminal: Terminal) -> None:
    run = result.run
    if run.status != "completed":
        _unfinished(result, terminal)
        return
    split = run.splits["train"]
    terminal.line((phrases.outcome(run), "bold"))
    for remark in phrases.remarks(split):
        terminal.single_line((remark, "dim"))
    terminal.line()
    _criteria(split, terminal)
    if result.worst:
        terminal.line()
        terminal.line(
            ("The candidate's worst replies" if len(split.arms) > 1 else "The worst replies", "bold")
        )
    for each in result.worst:
        _reply(each["episodes"], terminal)
    terminal.line()
    if result.page:
        terminal.single_line(("Page      ", "dim"), (result.page.resolve().as_uri(), "bold"))
    terminal.line(("Usage     ", "dim"), phrases.spending(run.usage))
    terminal.line(("Evidence  ", "dim"), run.measures)
    if result.config and not Path("evalfarm.toml").exists():
        terminal.line(
            ("Settings  ", "dim"), f"{result.config}. Rename it to evalfarm.toml to use the other commands."
        )
    terminal.line()
    for note in run.notes:
        terminal.single_line(note)
    terminal.line("To keep these rows as a pack of training and validation cases:")
    terminal.single_line((f"  {result.command}", "bold"))


def _unfinished(result: TryResult, terminal: Terminal) -> None:
    run = result.run
    terminal.line((f"{run.status.upper()}  ", "bold yellow"), phrases.outcome(run))
    if result.config and run.error and run.error.code not in _NO_FAULT_OF_THE_SETTINGS:
        terminal.line(
            f"The settings in {result.config} come from your flags. To change one, change its flag."
        )
    for split in run.splits.values():
        for line in phrases.shortfall(split):
            terminal.line((f"  {line}", "yellow"))
        for episode in split.missing_episodes[:_CRITERIA_SHOWN]:
            terminal.single_line(f"    {phrases.missing_episode(episode)}")
    if step := phrases.next_step(run):
        terminal.single_line(terminal.completed(step))
    if result.page:
        terminal.single_line("The replies so far: ", result.page.resolve().as_uri())


def _criteria(split: SplitDocument, terminal: Terminal) -> None:
    arms = ["Passed"] if len(split.arms) == 1 else [arm.name.capitalize() for arm in split.arms]
    rows: list[list[Piece]] = [
        [row.id, *(f"{passed:,} of {row.judged:,}" for passed in row.passed), (row.description, "dim")]
        for row in split.criteria[:_CRITERIA_SHOWN]
    ]
    terminal.table(["Criterion", *arms, ""], rows)


def _reply(episodes: list[dict[str, Any]], terminal: Terminal) -> None:
    *before, episode = episodes
    asked = []
    for turn in episode["conversations"][0]:
        if turn.get("by_actor"):
            break
        asked += [turn["content"]] if turn["role"] == "user" else []
    was = f" (the incumbent scored {before[0]['score']:.2f})" if before else ""
    terminal.line()
    terminal.single_line((f"  {episode['case_id']}", "bold"), f"  score {episode['score']:.2f}{was}")
    terminal.single_line(("    Asked    ", "dim"), phrases.excerpt(asked[-1] if asked else ""))
    terminal.single_line(("    Replied  ", "dim"), phrases.excerpt(episode["reply"] or "(nothing)"))
    for mark in [mark for mark in episode["marks"] if not mark["passed"]][:_FAILURES_SHOWN]:
        terminal.single_line(
            ("    Failed   ", "red"), f"{mark['criterion_id']}: {phrases.excerpt(mark['rationale'])}"
        )
