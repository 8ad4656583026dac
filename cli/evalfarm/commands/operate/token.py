"""token create, list and revoke."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output, moment

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal


@click.group()
def token() -> None:
    """Create, list and revoke access tokens. For admins."""


@token.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(["read", "run", "promote", "admin", "app"]),
    multiple=True,
    required=True,
)
@click.option("--projects", metavar="A,B", help='Where it holds; "*" is everywhere. [default: this project]')
@farm_options
def create(name: str, scopes: tuple[str, ...], projects: str | None) -> Output:
    """Make a token. NAME is what the record shows for whatever it does.

    \b
    read     see runs, revisions and knowledge
    run      also start runs that touch neither holdout nor pointer
    promote  also promote and auto-improve, on registered packs
    admin    everything
    app      the active revision, sessions and learning checks
    """
    with reach(writing=True) as farm:
        within = [each.strip() for each in (projects or farm.gate.project).split(",")]
        body = {"name": name, "scopes": sorted(set(scopes)), "projects": within}
        made = farm.gate.send("POST", "/v1/tokens", body, repeatable=False)

    def render(terminal: Terminal) -> None:
        terminal.line(f"Token {made['id']} for {name}. Only its hash is kept, so copy it now:")
        terminal.line((made["token"], "bold"))

    return Output(made, render)


@token.command("list")
@farm_options
def list_tokens() -> Output:
    """List tokens, without their secrets."""
    with reach() as farm:
        tokens = farm.gate.items("/v1/tokens")

    def render(terminal: Terminal) -> None:
        if not tokens:
            terminal.line("There are no tokens. `evalfarm token create NAME --scope run` makes one.")
            return
        rows = (
            [
                each["id"],
                each["name"],
                ", ".join(each["scopes"]),
                ", ".join(each["projects"]),
                moment(each["created_at"]),
                f"revoked by {each['revoked_by']}" if each["revoked_by"] else "",
            ]
            for each in tokens
        )
        terminal.table(["Id", "Name", "Scopes", "Projects", "Made (UTC)", ""], rows)

    return Output(tokens, render)


@token.command()
@click.argument("name", metavar="ID")
@farm_options
def revoke(name: str) -> Output:
    """Revoke a token, by its id or its name. It stops working at once."""
    from evalfarm.client.http import segment

    with reach(writing=True) as farm:
        revoked = farm.gate.send("DELETE", f"/v1/tokens/{segment(name)}")
    return Output(
        revoked, lambda terminal: terminal.line(f"Token {revoked['id']} ({revoked['name']}) is revoked.")
    )
