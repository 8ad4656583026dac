"""`evalfarm doctor`. The checks themselves are in `evalfarm.doctor`."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from evalfarm.embedded.reach import chosen, farm_options, settings_file
from evalfarm.output.result import Output
from evalfarm_core.errors import BadInput

if TYPE_CHECKING:
    from evalfarm.doctor.findings import Diagnosis
    from evalfarm.output.terminal import Terminal

_STYLES = {"ok": "green", "note": "yellow", "failed": "bold red", "skipped": "dim"}


@click.command()
@farm_options
def doctor() -> Output:
    """Try the settings, store, broker, fleet and each role's provider, and say what to fix.

    It makes one tiny call to each model. With --url it tries that gate, the token and the fleet instead.
    Exit 1 means that a check failed.
    """
    findings = _findings()
    failed = sum(finding.status == "failed" for finding in findings)

    def render(terminal: Terminal) -> None:
        width = max(12, *(len(each.name) + 2 for each in findings))
        for each in findings:
            message = each.message.replace("\n", "\n" + " " * (8 + width))
            terminal.line((f"{each.status:8}", _STYLES[each.status]), each.name.ljust(width), message)
        terminal.line()
        terminal.line((f"{failed} to fix.", "bold red") if failed else ("Nothing to fix.", "bold green"))

    return Output({"ok": not failed, "checks": list(map(asdict, findings))}, render, 1 if failed else 0)


def _findings() -> list[Diagnosis]:
    if url := chosen("url"):
        from evalfarm.doctor.findings import Diagnosis
        from evalfarm.doctor.remote_checks import remote_findings

        try:
            project, faults = chosen("project") or settings_file()().farm.project, []
        except BadInput as error:
            project, faults = "default", [Diagnosis("settings", "failed", error.message)]
        return faults + remote_findings(url, os.environ.get("EVALFARM_TOKEN"), project)
    from evalfarm.doctor.local_checks import local_findings

    return local_findings(chosen("config"))
