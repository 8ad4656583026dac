"""`runs list` on an embedded farm. It is the one command that calls the gate's code without going over HTTP.

Loading the web server and client takes twice as long as all the rest, and scripts call this command often.
It calls the very function that the route does, and a test compares the two.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping

from evalfarm.embedded.opening import housekeeping, open_farm
from evalfarm_core.api.runs import DamagedRun, RunDocument
from evalfarm_core.settings.file import SettingsFile
from evalfarm_gate.runs.catalog.filters import parse_filter
from evalfarm_gate.runs.catalog.listing import run_page


def list_runs(
    settings: SettingsFile,
    project: str | None,
    labels: Mapping[str, str],
    statuses: Collection[str],
    kinds: Collection[str],
    limit: int | None,
) -> tuple[list[RunDocument], list[DamagedRun]]:
    wanted = parse_filter((f"{key}={value}" for key, value in labels.items()), statuses, kinds)
    farm = open_farm(settings, writing=False)
    with housekeeping(farm, writing=False):
        page = run_page(farm.project(project or settings().farm.project), wanted, None, limit or sys.maxsize)
    return page.items, page.damaged
