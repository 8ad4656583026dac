"""How a command reaches a farm: a remote gate if one is named, and otherwise one in this process."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import click

from evalfarm.output.result import json_option

if TYPE_CHECKING:
    from evalfarm.client.http import Connection
    from evalfarm_core.settings.file import SettingsFile
    from evalfarm_gate.project.context import Farm

F = TypeVar("F", bound=Callable[..., Any])


def remember(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
    """Record an option that may come before or after the command's name."""
    if value is not None:
        ctx.meta[str(option.name)] = value


def _shared_option(name: str, metavar: str, text: str) -> Callable[[F], F]:
    return click.option(name, metavar=metavar, expose_value=False, callback=remember, help=text)


def settings_options(command: F) -> F:
    """--json and --config."""
    config = _shared_option("--config", "FILE", "The settings. [default: EVALFARM_CONFIG or ./evalfarm.toml]")
    return json_option(config(command))


def farm_options(command: F) -> F:
    """--json, --config, --url and --project."""
    url = _shared_option("--url", "URL", "A remote gate, with EVALFARM_TOKEN. [default: EVALFARM_URL]")
    project = _shared_option("--project", "NAME", "[default: EVALFARM_PROJECT or default]")
    return settings_options(url(project(command)))


def chosen(option: str) -> str | None:
    """--url, --project or --config, from the command line or else the environment."""
    given: str | None = click.get_current_context().meta.get(option)
    return given or os.environ.get(f"EVALFARM_{option.upper()}") or None


def settings_file() -> SettingsFile:
    from evalfarm_core.settings.file import SettingsFile

    return SettingsFile(chosen("config"))


@dataclass(frozen=True)
class Reached:
    gate: Connection
    local: Farm | None

    @property
    def embedded(self) -> bool:
        """Whether runs stop when this process does."""
        return self.local is not None and self.local.settings().farm.broker is None

    def driving(self, run: str) -> AbstractContextManager[None]:
        """Drive that run, and no other, while the block lasts. A remote gate drives its own runs."""
        if self.local is None:
            return nullcontext()
        from evalfarm.embedded.farm import driving

        return driving(self.local, (self.gate.project, run))


@contextmanager
def reach(*, writing: bool = False) -> Iterator[Reached]:
    """Connect the running command to its farm. Pass `writing` if it will change the store."""
    from evalfarm.client.http import Connection

    if url := chosen("url"):
        project = chosen("project") or _project_in_settings()
        with closing(Connection(url, os.environ.get("EVALFARM_TOKEN"), project)) as gate:
            yield Reached(gate, None)
    else:
        with reach_locally(settings_file(), chosen("project"), writing=writing) as reached:
            yield reached


@contextmanager
def reach_locally(settings: SettingsFile, project: str | None = None, *, writing: bool) -> Iterator[Reached]:
    from evalfarm.client.http import Connection
    from evalfarm.embedded.farm import LocalGate

    with LocalGate(settings, writing=writing) as local:
        name = local.farm.project(project or settings().farm.project).name
        with closing(Connection(local.url, local.token, name, patience=0)) as gate:
            yield Reached(gate, local.farm)


def _project_in_settings() -> str:
    has_settings = chosen("config") or os.path.exists("evalfarm.toml")
    return settings_file()().farm.project if has_settings else "default"
