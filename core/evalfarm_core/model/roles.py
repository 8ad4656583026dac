"""The roles that models play, and what is frozen about each when a run starts."""

import re
from typing import Any, Literal, get_args

from evalfarm_core.model.apis import BUILT_IN, Traits
from evalfarm_core.model.usage import Prices
from evalfarm_core.records import Record

Role = Literal["actor", "judge", "learner", "maintainer", "proposer"]
ROLES: tuple[Role, ...] = get_args(Role)

ExecutionKind = Literal["simulated", "hosted", "application"]

SIMULATED_PREFIX = "evalfarm-simulated-"
"""The simulator serves no other names, so simulated evidence cannot lose its label."""


class Model(Record):
    """Whom a role calls and how it samples. Keys, limits and timeouts are read afresh instead."""

    provider: str
    api: str
    base_url: str
    name: str
    max_tokens: int | None = None
    temperature: float | None = None
    options: dict[str, Any] = {}
    """More fields for the request's body, such as `reasoning_effort`."""
    prompt: str = ""
    """The role's standing instructions. The actor has none here: they are the revision under test."""
    subject: str | None = None
    """What `prompt` says that the actor is. If it is set, requests speak of an assistant and a user."""
    default_cap: bool = False
    """The farm chose `max_tokens`, because the API needs one and the settings gave none."""
    served_as: tuple[str, ...] = ()
    """Names in the provider's replies that count as this one model."""
    version: str | None = None
    """What the settings call the code of an application."""
    form: dict[str, Any] = {}
    """The provider's settings that shape or route a request, as they were when the run began. They keep
    results that were asked for differently from being reused. Workers read the settings afresh."""
    batch: bool = False
    """It is called through the provider's batch API, at that API's prices."""
    prices: Prices | None = None
    """As they were when the run began. Prices in the settings for the same model take their place."""
    traits: Traits | None = None
    """Stored only where they differ from those of the built-in API of that name."""

    @property
    def api_traits(self) -> Traits:
        return self.traits or BUILT_IN.get(self.api) or Traits()

    @property
    def is_application(self) -> bool:
        return self.api_traits.application

    @property
    def takes_cache_marks(self) -> bool:
        pattern = self.api_traits.cache_marks
        return bool(pattern and re.search(pattern, self.name))

    def limit_tokens(self, input_tokens: float, max_tokens: int | None, cached_tokens: float = 0) -> float:
        """What a call counts against the provider's limit on tokens a minute."""
        match self.api_traits.token_limit_counts:
            case "input":
                return input_tokens
            case "uncached":
                return input_tokens - cached_tokens
            case "larger":
                return max(input_tokens, max_tokens or 0)
            case "sum":
                return input_tokens + (max_tokens or 0)

    def canonical(self, served: str) -> str:
        """One name for all of those in `served_as`. Any other name stays as it is."""
        return self.served_as[0] if served in self.served_as else served


def execution_of(actor: Model, judge: Model | None) -> ExecutionKind:
    """What a run's evidence came from. One simulated side makes all of it simulated."""
    if any(model.name.startswith(SIMULATED_PREFIX) for model in (actor, judge) if model):
        return "simulated"
    return "application" if actor.is_application else "hosted"
