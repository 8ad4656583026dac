"""A run, to be read at a glance."""

from __future__ import annotations

from evalfarm.output.runs.arms import render_arms
from evalfarm.output.runs.calibration import render_calibration
from evalfarm.output.runs.rejudge import render_changes
from evalfarm.output.runs.search import render_search
from evalfarm.output.terminal import Piece, Terminal, styled_status
from evalfarm_core.api import phrases, tables
from evalfarm_core.api.runs import Incomplete, ProposalDocument, RunDocument, SplitDocument
from evalfarm_core.records import short

_MARKS: dict[bool | None, Piece] = {True: ("pass", "green"), False: ("FAIL", "bold red"), None: ("-", "dim")}
_ROWS = 5


def render_run(run: RunDocument, terminal: Terminal) -> None:
    terminal.line((f"{run.kind} {run.id}" + " (partial)" * run.partial, "bold"), (_subject(run), "dim"))
    if run.labels:
        terminal.single_line((" ".join(f"{key}={value}" for key, value in run.labels.items()), "dim"))
    for name, split in run.splits.items():
        terminal.line()
        terminal.line((name.capitalize(), "bold"), (f"  {phrases.scope(split)}", "dim"))
        (_training if name == "train" else _paired)(split, terminal)
        for table in tables.breakdowns(run, split):
            terminal.table(*table)
        _missing(split, terminal)
        for remark in phrases.remarks(split):
            terminal.single_line((f"  {remark}", "dim"))
        if run.rejudgment and name in run.rejudgment.splits:
            render_changes(run.rejudgment.splits[name], terminal)
        if name == "train" and run.search:
            render_search(run.search, terminal)
            if run.proposal:
                _missing(run.proposal, terminal)
        elif name == "train" and run.proposal:
            _proposal(run.proposal, terminal)
    if run.calibration:
        terminal.line()
        render_calibration(run.calibration, terminal)
        _missing(run.calibration, terminal)
    terminal.line()
    if run.progress and run.progress.expected:
        done = f"{run.progress.finished:,} of {run.progress.expected:,} episodes"
        terminal.line(f"Stage {run.progress.stage}: {done}.")
    status, style = styled_status(run.status)
    terminal.line((f"{status.upper()}  ", f"bold {style}"), terminal.completed(phrases.outcome(run)))
    for note in filter(None, (*run.notes, phrases.next_step(run))):
        terminal.single_line((terminal.completed(note), "yellow" if note.startswith("Warning") else ""))
    _usage(run, terminal)
    terminal.line(("Evidence  ", "dim"), run.measures)


def _subject(run: RunDocument) -> str:
    if run.rejudgment:
        return f"  of run {run.rejudgment.run}"
    revisions = [short(digest) for digest in (run.incumbent, run.candidate) if digest]
    if run.gated:
        return f"  {' -> '.join(revisions)}, {run.policy} policy, goal {run.goal}"
    return f"  revision {revisions[-1]}" if revisions else ""


def _training(split: SplitDocument, terminal: Terminal) -> None:
    if split.missing:
        terminal.line(f"  {split.expected - split.missing:,} of {split.expected:,} judged")
    elif len(split.arms) > 1:
        render_arms(split, terminal)
    else:
        terminal.line("  Score ", (f"{split.score:.3f}", "bold"))
        failed = [row for row in split.criteria if row.passed[0] < row.judged][:_ROWS]
        if failed:
            rows: list[list[Piece]] = [
                [
                    row.id,
                    f"{row.judged - row.passed[0]:,} of {row.judged:,}",
                    (row.description or f"in {row.wordings:,} wordings", "dim"),
                ]
                for row in failed
            ]
            terminal.table(["Most failed criteria", "Failed", ""], rows)
            weakest = [[each.family, f"{each.score:.2f}"] for each in split.weakest_families[:_ROWS]]
            terminal.table(["Weakest families", "Score"], weakest)


def _paired(split: SplitDocument, terminal: Terminal) -> None:
    if gain := phrases.gain(split):
        terminal.line(f"  {gain}")
    rows = [[_MARKS[rule.passed], rule.title, rule.figure, (rule.threshold, "dim")] for rule in split.rules]
    terminal.table(["", "Rule", "Found", "Needs"], rows)
    render_arms(split, terminal)
    losses = sum(each.delta < 0 for each in split.worst_families)
    if worst := split.worst_families[: max(3, min(losses, _ROWS))]:
        terminal.table(
            ["Worst families", "Incumbent", "Candidate", "Gain", ""],
            [
                [
                    each.family,
                    f"{each.incumbent_score:.2f}",
                    f"{each.candidate_score:.2f}",
                    (f"{each.delta:+.2f}", "red" if each.delta < 0 else ""),
                    {True: "loss confirmed", False: "not confirmed", None: ""}[each.confirmed_loss],
                ]
                for each in worst
            ],
        )


def _missing(part: Incomplete, terminal: Terminal) -> None:
    for line in phrases.shortfall(part):
        terminal.line((f"  {line}", "yellow"))
    for episode in part.missing_episodes[: 2 * _ROWS]:
        terminal.single_line(f"    {phrases.missing_episode(episode)}")
    if part.missing_episodes and part.missing > 2 * _ROWS:
        terminal.line(f"    and {part.missing - 2 * _ROWS:,} more")


def _proposal(proposal: ProposalDocument, terminal: Terminal) -> None:
    terminal.line()
    terminal.line(("Proposal", "bold"))
    if skill := proposal.skill:
        terminal.single_line(f"  {skill.title} ", (f"({skill.id})", "dim"))
        terminal.line("  > " + skill.instructions.replace("\n", "\n  > "))
        terminal.single_line((f"  Hypothesis: {skill.hypothesis}", "dim"))
        terminal.single_line((f"  Cites: {', '.join(skill.evidence_ids)}", "dim"))
    _missing(proposal, terminal)


def _usage(run: RunDocument, terminal: Terminal) -> None:
    costs = [f"{role} {phrases.money(spend.cost)}" for role, spend in run.usage.by_role.items() if spend.cost]
    terminal.line(
        ("Usage     ", "dim"), phrases.spending(run.usage), f" ({', '.join(costs)})" if costs else ""
    )
