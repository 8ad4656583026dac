"""Learning checks and their topics, for a terminal."""

from __future__ import annotations

from typing import Any

from evalfarm.output.terminal import Piece, Terminal
from evalfarm_core.api.learners import CheckDocument, Figure, StageDocument
from evalfarm_core.records import short
from evalfarm_tutoring.learning.stages import FOLLOWS, STAGES

_WAITS = {"immediate": "after", "delayed": "a day after", "transfer": "a week after"}
_STYLES = {"due": "yellow", "submitted": "green", "not_due": "dim"}


def spelled(value: Figure, sign: str = "") -> str:
    return value if isinstance(value, str) else f"{value:{sign}.2f}"


def render_check(check: CheckDocument, with_items: bool, terminal: Terminal) -> None:
    revision = f"{short(check.revision)}, generation {check.generation}" if check.revision else "unknown"
    terminal.line(("id        ", "dim"), (check.id, "bold"))
    terminal.line(("topic     ", "dim"), check.topic)
    terminal.line(("learner   ", "dim"), check.learner or "not named")
    terminal.line(("revision  ", "dim"), revision)
    terminal.line()
    terminal.table(
        ["", "", ""], ([stage.name, _status(stage.status), _detail(stage)] for stage in check.stages)
    )
    terminal.line()
    terminal.line(
        f"Gain {spelled(check.gain, '+')}, retention {spelled(check.retention)}, "
        f"transfer {spelled(check.transfer)}. ",
        ("Only unassisted work counts.", "dim"),
    )
    for stage in check.stages:
        if stage.status == "due" and with_items:
            terminal.line()
            for item in stage.items:
                terminal.line((f"{item.id}  ", "bold"), item.prompt)
    if check.due:
        when = "After the lesson" if check.due.name == "immediate" else "Next"
        terminal.line()
        terminal.line(f"{when}: evalfarm learning-check take {check.id}")


def render_checks(checks: list[dict[str, Any]], terminal: Terminal) -> None:
    if not checks:
        terminal.line("No learning checks. Start one with `evalfarm learning-check start fractions`.")
    # Lines, not a table: an id that is wrapped to fit cannot be copied.
    for check in checks:
        revision = short(check["revision"]) if check["revision"] else "unknown"
        terminal.line((check["id"], "bold"), f"  {check['topic']}  {check['learner'] or 'not named'}")
        stages = (f"{stage['name']} {stage['status'].replace('_', ' ')}" for stage in check["stages"])
        terminal.line((f"  {', '.join(stages)}; revision {revision}", "dim"))


def render_topics(topics: list[dict[str, Any]], terminal: Terminal) -> None:
    rows = (
        [
            each["topic"],
            *(str(each["items"][stage]) for stage in STAGES),
            short(each["bank"]),
            "built in" if each["built_in"] else "",
        ]
        for each in topics
    )
    terminal.table(["Topic", *(stage.capitalize() for stage in STAGES), "Version", ""], rows)


def _status(status: str) -> Piece:
    return status.replace("_", " "), _STYLES[status]


def _detail(stage: StageDocument) -> str:
    if stage.status == "submitted":
        assistance = "assistance unknown" if stage.assistance == "unknown" else stage.assistance
        return f"{stage.correct} of {len(stage.items)} correct, {assistance}"
    if stage.status == "due":
        return f"{len(stage.items)} to answer"
    if stage.due_at:
        return f"from {stage.due_at:%Y-%m-%d %H:%M} UTC"
    return f"{_WAITS[stage.name]} {FOLLOWS[stage.name][0]} is submitted"
