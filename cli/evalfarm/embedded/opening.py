"""From settings to a farm whose store can be trusted."""

from __future__ import annotations

from evalfarm_core.settings.file import SettingsFile
from evalfarm_gate.project.context import Farm
from evalfarm_storage.opening import open_backend
from evalfarm_storage.probe import probe


def open_farm(settings: SettingsFile, *, writing: bool = True) -> Farm:
    """Refuses, before anything is written to it, a store that ignores conditional writes."""
    location = settings().farm.store
    backend = open_backend(location)
    if writing:
        probe(backend, location)
    return Farm(backend, settings)
