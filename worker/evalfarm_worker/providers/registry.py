"""Finds the `Provider` for an API's name: a built-in one, or one that another package registers."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from evalfarm_core.model.apis import installed_provider
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.anthropic import Anthropic
from evalfarm_worker.providers.application import Application
from evalfarm_worker.providers.function import PythonFunction
from evalfarm_worker.providers.openai import ChatCompletions
from evalfarm_worker.providers.openai_responses import Responses
from evalfarm_worker.providers.provider import Provider
from evalfarm_worker.providers.simulator import OwnSimulator

PROVIDERS: dict[str, Callable[[], Provider]] = {
    "openai": ChatCompletions,
    "openai-responses": Responses,
    "anthropic": Anthropic,
    "http": Application,
    "python": PythonFunction,
    "simulator": OwnSimulator,
}


def new_provider(api: str) -> Provider:
    """Raises `NoResult` if the run names an API that is not installed on this worker."""
    try:
        return (PROVIDERS.get(api) or installed_provider(api))()
    except ValueError as error:
        raise NoResult("blocked", "unknown_model", f'On this worker, api = "{api}" {error}.') from None


@cache
def provider_for(api: str) -> Provider:
    """A shared instance, for the pure methods. A `ModelClient` sends through instances of its own."""
    return new_provider(api)
