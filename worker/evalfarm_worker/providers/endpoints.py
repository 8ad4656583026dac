"""Joins a run's frozen model to the worker's current settings. This is the one place that reads a key."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from evalfarm_core.model.roles import Model, Role
from evalfarm_core.settings.schema import ProviderSettings, RoleSettings, Settings
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.redaction import Scrubber

_DEFAULT_TIMEOUT: float = RoleSettings.model_fields["timeout"].default
_SHORTEST_SECRET = 7


@dataclass(slots=True)
class Endpoint:
    model: Model
    """Its `base_url` is the address to call."""
    settings: ProviderSettings
    key: str | None = field(repr=False)
    timeout: float
    """Seconds for the whole call."""
    configured: bool
    """False if the worker's settings have no such provider at the run's address. No key is then sent."""
    folder: Path
    """Where the worker's settings lie."""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    """Those of `headers_env`, with lower-case names."""

    def key_header(self, usual: str | None = None) -> dict[str, str]:
        """The key in the header that the settings name, else in the `usual` one, else as a bearer token."""
        if self.key is None:
            return {}
        name = self.settings.api_key_header or usual
        return {name.lower(): self.key} if name else {"authorization": f"Bearer {self.key}"}

    @property
    def scrubber(self) -> Scrubber:
        if not self.headers:
            return _scrubber(self.key)
        # Of a value such as "Bearer abc", an error may quote the second word alone. A short word, as in a
        # header that names a team, is no secret, and redacting it would garble the text.
        words = (word for value in self.headers.values() for word in value.split())
        return _scrubber(self.key, *(word for word in words if len(word) >= _SHORTEST_SECRET))


_scrubber = lru_cache(maxsize=64)(Scrubber)


def endpoint_of(model: Model, role: Role, settings: Settings) -> Endpoint:
    """A run names the address and the settings name the key; a key goes only where the settings send it."""
    section = settings.section(role)
    if section is None or section.model != model.name or section.provider != model.provider:
        section = settings.section_of(model, role) or section
    timeout, provider = (
        section.timeout if section else _DEFAULT_TIMEOUT,
        settings.providers.get(model.provider),
    )
    if provider is None or _origin(provider.address) != _origin(model.base_url):
        unset = ProviderSettings.model_construct(api=model.api, base_url=model.base_url)
        return Endpoint(model, unset, None, timeout, False, settings.folder)
    key = _secret(provider.api_key_env) if provider.api_key_env else None
    headers = {name.lower(): _secret(variable) for name, variable in provider.headers_env.items()}
    return Endpoint(model, provider, key, timeout, True, settings.folder, headers)


def _secret(variable: str) -> str:
    key = os.environ.get(variable, "").strip().strip("\ufeff\u200b").strip()
    if not key:
        raise NoResult("blocked", "missing_key", f"{variable} is not set where the worker runs.")
    if not (key.isascii() and key.isprintable()):
        detail = f"{variable} holds a line break or another character that no key has. Copy the key again."
        raise NoResult("blocked", "bad_credentials", detail)
    return key


@lru_cache(maxsize=256)
def _origin(url: str) -> tuple[str, str | None, int]:
    """An address with no host, such as a function's, is its own origin."""
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or parts.path, parts.port or (443 if parts.scheme == "https" else 80)
