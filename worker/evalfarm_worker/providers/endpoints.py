"""Where a model's calls go, and with which headers. This is the one place that reads a key."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import urlsplit, urlunsplit

import httpx

from evalfarm_core.model.roles import Api, Model
from evalfarm_core.settings.schema import ProviderSettings, Settings
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.redaction import Scrubber

_ANTHROPIC_VERSION = "2026-10-21"
_ANTHROPIC_VERSION_WITH_SAMPLING = "2023-06-01"
_SAMPLING = {"temperature", "top_p", "top_k"}
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com", ".azure.us")
_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json",
    "accept-encoding": "identity",
    "user-agent": "evalfarm",
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: httpx.URL
    headers: dict[str, str] = field(repr=False)
    scrubber: Scrubber
    cap_field: str | None
    structured_output: bool | None
    """As the settings have them; None leaves the choice to the worker."""
    key_withheld: bool

    @property
    def usual_cap_field(self) -> str:
        # Ollama drops the newer field without a word, and OpenAI's reasoning models refuse the older.
        newer = f".{self.url.host}".endswith((".api.openai.com", *_AZURE_HOSTS))
        return "max_completion_tokens" if newer else "max_tokens"


def endpoint_of(model: Model, settings: Settings) -> Endpoint:
    """A run names the address and the settings name the key; a key goes only where the settings send it."""
    provider = settings.providers.get(model.provider)
    if provider and origin_of(provider.base_url) != origin_of(model.base_url):
        provider = None
    key = _key(provider) if provider else None
    version = provider.api_version if provider else None
    headers = dict(_HEADERS)
    if model.api == "anthropic":
        samples = model.temperature is not None or not _SAMPLING.isdisjoint(model.options)
        usual = _ANTHROPIC_VERSION_WITH_SAMPLING if samples else _ANTHROPIC_VERSION
        headers["anthropic-version"] = version or usual
    if provider and key:
        if bare := provider.api_key_header or ("x-api-key" if model.api == "anthropic" else None):
            headers[bare] = key
        else:
            headers["authorization"] = f"Bearer {key}"
    return Endpoint(
        url=url_of(model.api, model.base_url, version),
        headers=headers,
        scrubber=_scrubber(key),
        cap_field=provider.max_tokens_field if provider else None,
        structured_output=provider.structured_output if provider else None,
        key_withheld=provider is None,
    )


_scrubber = lru_cache(maxsize=64)(Scrubber)


def _key(provider: ProviderSettings) -> str | None:
    name = provider.api_key_env
    if name is None:
        return None
    key = os.environ.get(name, "").strip().strip("\ufeff\u200b").strip()
    if not key:
        raise NoResult("blocked", "missing_key", f"{name} is not set where the worker runs.")
    if not (key.isascii() and key.isprintable()):
        detail = f"{name} holds a line break or another character that no key has. Copy the key again."
        raise NoResult("blocked", "bad_credentials", detail)
    return key


@lru_cache(maxsize=256)
def origin_of(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


@lru_cache(maxsize=256)
def url_of(api: Api, base_url: str, api_version: str | None = None) -> httpx.URL:
    parts = urlsplit(base_url)
    path, query = parts.path.rstrip("/"), parts.query
    if api == "http":
        path = parts.path
    elif api == "anthropic":
        path = path.removesuffix("/messages").removesuffix("/v1") + "/v1/messages"
    else:
        if path in ("", "/openai") and (parts.hostname or "").endswith(_AZURE_HOSTS):
            path = "/openai/v1"
        path = (path or "/v1").removesuffix("/chat/completions") + "/chat/completions"
        if api_version and "api-version=" not in query:
            query = "&".join(filter(None, [query, f"api-version={api_version}"]))
    try:
        return httpx.URL(urlunsplit((parts.scheme, parts.netloc, path, query, "")))
    except httpx.InvalidURL:
        raise NoResult("blocked", "unknown_model", "base_url is not a valid address.") from None
