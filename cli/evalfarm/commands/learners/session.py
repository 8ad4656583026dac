"""session start and show."""

from __future__ import annotations

import secrets
from typing import TYPE_CHECKING, Any

import click

from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output, moment

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal


@click.group()
def session() -> None:
    """Pin a learner's session to the active revision.

    A session keeps its instructions and model through every later promotion and rollback.
    """


@session.command()
@click.option("--learner", metavar="NAME", help="Your name for the learner. Prefer a pseudonym.")
@click.option("--key", metavar="TEXT", help="Starting again with the same key returns the first session.")
@farm_options
def start(learner: str | None, key: str | None) -> Output:
    """Start a session, and print its id, revision, generation and instructions."""
    body = {"learner": learner, "key": key or secrets.token_hex(16)}
    with reach(writing=True) as farm:
        return _shown(farm.gate.send("POST", "sessions", body))


@session.command()
@click.argument("session_id", metavar="ID")
@farm_options
def show(session_id: str) -> Output:
    """Print a session, with the instructions that it began with."""
    from evalfarm.client.http import segment

    with reach() as farm:
        return _shown(farm.gate.get(f"sessions/{segment(session_id)}"))


def _shown(found: dict[str, Any]) -> Output:
    from evalfarm_core.api.revisions import RevisionModel

    def render(terminal: Terminal) -> None:
        terminal.line(("id          ", "dim"), (found["id"], "bold"))
        terminal.line(("revision    ", "dim"), found["revision"])
        terminal.line(("generation  ", "dim"), str(found["generation"]))
        if found.get("model"):
            terminal.single_line(("model       ", "dim"), str(RevisionModel.model_validate(found["model"])))
        terminal.line(("learner     ", "dim"), found["learner"] or "not named")
        terminal.line(("started     ", "dim"), f"{moment(found['started_at'])} UTC")
        terminal.line()
        terminal.line(found["instructions"])

    return Output(found, render)
