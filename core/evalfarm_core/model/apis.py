"""What the gate and the scheduler need to know about an API, as plain data.

Everything else about an API belongs to its `Provider`, which only workers use.
"""

from functools import cache
from typing import Any, Literal
from urllib.parse import urlsplit

from evalfarm_core.errors import did_you_mean
from evalfarm_core.records import Record

ENTRY_POINT_GROUP = "evalfarm.providers"
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com", ".azure.us")


class Traits(Record):
    application: bool = False
    """It is the user's own assistant, not a model: only the actor may use it, and it needs no model name."""
    text_only: bool = False
    """It cannot carry tools or images, so a call that has any fails instead of going without them."""
    default_max_tokens: int | None = None
    """Sent when the settings give no cap, for an API that refuses a request without one."""
    token_limit_counts: Literal["input", "uncached", "larger", "sum"] = "input"
    """What a call counts against tokens a minute: its input, the input that was not read from a cache, the
    larger of its input and its cap, or their sum."""
    cache_marks: str | None = None
    """A pattern for the names of the models that cache a marked prefix, and charge extra to write it."""
    address_key: Literal["base_url", "function"] | None = "base_url"
    """The setting that says where calls go, if it needs one."""
    batch_api: Literal["openai", "anthropic"] | None = None
    """Whose batch API takes its requests, if any does."""


# GPT-5.6 and later. Earlier models cache by themselves, at no extra price, and refuse a mark.
_OPENAI = Traits(
    batch_api="openai", token_limit_counts="larger", cache_marks=r"\bgpt-(5\.([6-9]|\d\d)|[6-9])\b"
)
BUILT_IN: dict[str, Traits] = {
    "openai": _OPENAI,
    "openai-responses": _OPENAI,
    "anthropic": Traits(
        batch_api="anthropic", default_max_tokens=4096, token_limit_counts="uncached", cache_marks="."
    ),
    "http": Traits(application=True),
    "python": Traits(application=True, address_key="function"),
    "simulator": Traits(address_key=None),
}


def is_azure(base_url: str) -> bool:
    return (urlsplit(base_url).hostname or "").endswith(_AZURE_HOSTS)


def traits_of(api: str) -> Traits:
    """Raises `ValueError`, with a message for the user, if nothing installed provides that API."""
    traits: Traits = BUILT_IN[api] if api in BUILT_IN else installed_provider(api).traits
    return traits


@cache
def installed_provider(api: str) -> Any:
    """The `Provider` class that another package registers under that name. Raises `ValueError`."""
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINT_GROUP)
    if api not in installed.names:
        known = [*BUILT_IN, *sorted(installed.names)]
        hint = did_you_mean(api, known) or " Another API needs its package installed beside evalfarm."
        raise ValueError(f"must be one of {', '.join(known)}.{hint}".removesuffix("."))
    source = installed[api].value
    try:
        provider = installed[api].load()
    except Exception as error:
        raise ValueError(f"names {source}, which failed to load: {type(error).__name__}: {error}") from None
    if not isinstance(getattr(provider, "traits", None), Traits):
        raise ValueError(
            f"names {source}, which has no traits; derive it from evalfarm.providers.HttpProvider"
        )
    return provider
