"""Opens the store that the settings name."""

from __future__ import annotations

from evalfarm_core.settings.file import SettingsFile
from evalfarm_gate.project.context import Farm
from evalfarm_storage.opening import open_backend
from evalfarm_storage.probe import probe


def open_farm(settings: SettingsFile, *, writing: bool = True) -> Farm:
    """If `writing`, first probe the store, and refuse one that ignores conditional writes."""
    location = settings().farm.store
    backend = open_backend(location)
    if writing:
        probe(backend, location)
    return Farm(backend, settings)
