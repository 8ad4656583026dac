"""The public names for adding a provider from another package. docs/providers.md describes them."""

from evalfarm_core.model.apis import Traits
from evalfarm_core.protocol.broker import Limits
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_worker.providers.calls import Call, Reply, Response, malformed, tool_call
from evalfarm_worker.providers.endpoints import Endpoint
from evalfarm_worker.providers.failures import ProviderError
from evalfarm_worker.providers.provider import HttpProvider, Provider

__all__ = [
    "Call",
    "Endpoint",
    "HttpProvider",
    "Limits",
    "Provider",
    "ProviderError",
    "ProviderSettings",
    "Reply",
    "Response",
    "Traits",
    "malformed",
    "tool_call",
]
