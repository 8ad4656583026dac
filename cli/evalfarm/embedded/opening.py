"""Opens the store that the settings name, for one command."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from evalfarm_core.errors import BadInput, Unreachable
from evalfarm_core.logs import log_to_stderr
from evalfarm_core.settings.file import SettingsFile
from evalfarm_gate.project.context import Farm
from evalfarm_storage.open_runs import open_runs
from evalfarm_storage.opening import open_backend
from evalfarm_storage.probe import probe


def open_farm(settings: SettingsFile, *, writing: bool = True) -> Farm:
    """If `writing`, first probe the store, and refuse one that ignores conditional writes."""
    location = settings().farm.store
    backend = open_backend(location)
    if writing:
        probe(backend, location)
    return Farm(backend, settings)


@contextmanager
def housekeeping(farm: Farm, *, writing: bool) -> Iterator[None]:
    """Around a command, do the chores that a running gate would: close decided runs, and send webhooks."""
    # Transient errors show in the run's status, so only evalfarm's own faults are logged.
    if not logging.getLogger().handlers:
        log_to_stderr(logging.ERROR)
    _settle_decided(farm)
    try:
        yield
    finally:
        if writing:
            _settle_decided(farm)
        if farm.settings().notify:
            from evalfarm.serve import webhooks

            webhooks.deliver_before_exit(farm, writing=writing)


def _settle_decided(farm: Farm) -> None:
    # The command itself reports a store that does not answer.
    with suppress(Unreachable, BadInput):
        if open_runs(farm.backend):
            from evalfarm_gate.runs.driver import Driver  # It is slow to import, and seldom needed.

            Driver(farm).settle_decided()
