"""The interface that adapts one model API to the farm."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from typing import Any, Protocol

from evalfarm_core.model.apis import Traits
from evalfarm_core.protocol.broker import Limits
from evalfarm_core.settings.schema import ProviderSettings
from evalfarm_worker.providers.calls import Call, Reply, Response
from evalfarm_worker.providers.endpoints import Endpoint
from evalfarm_worker.providers.failures import ProviderError, error_in
from evalfarm_worker.providers.http import Http
from evalfarm_worker.providers.limits import limits_in

_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json",
    "accept-encoding": "identity",
    "user-agent": "evalfarm",
}
_as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str).encode


class Provider(Protocol):
    """Everything that is particular to one API: address, auth, body, reply, errors, limits and token counts.

    Only `send` does I/O, and it makes one attempt: the scheduler owns pacing and retries. The other methods
    are pure, so a body can be built now and its reply read later, in another process, as a batch API needs.
    It is made with no arguments. One instance sends all of a worker's calls, on one event loop.
    The farm removes the key from whatever a provider returns or raises.
    """

    traits: Traits
    """What the gate and the scheduler need to know. A class attribute."""

    def body(self, call: Call, settings: ProviderSettings) -> dict[str, Any]:
        """The request, as JSON values. It carries all of `call.request`, and never a key."""

    async def send(self, body: dict[str, Any], endpoint: Endpoint, http: Http) -> Response:
        """Any whole response, whatever its status. Raises `NoResult` if none comes in `endpoint.timeout`."""

    def error(self, response: Response) -> ProviderError | None:
        """The error that the response carries, if any. It accepts any body, and never raises."""

    def limits(self, response: Response, error: ProviderError | None) -> Limits | None:
        """The rate limits and the wait that the response announces. It never raises."""

    def reply(self, body: dict[str, Any]) -> Reply:
        """Reads a response that carries no error. Raises `malformed(...)` if it is not of the API's shape."""

    def adapt(self, call: Call, settings: ProviderSettings, error: ProviderError) -> dict[str, Any]:
        """The settings to change, if the server refused the form of the request; otherwise nothing.

        Only settings that are unset may be named, so that a request cannot be adapted for ever.
        """

    async def close(self) -> None:
        """Ends whatever `send` started."""


class HttpProvider(ABC):
    """A `Provider` that posts JSON with a bearer key, and reads the usual errors and rate-limit headers."""

    traits = Traits()

    @abstractmethod
    def body(self, call: Call, settings: ProviderSettings) -> dict[str, Any]: ...

    @abstractmethod
    def reply(self, body: dict[str, Any]) -> Reply: ...

    def url(self, endpoint: Endpoint) -> str:
        return endpoint.model.base_url

    async def auth(self, endpoint: Endpoint, content: bytes) -> dict[str, str]:
        """The API's own headers. `content` is the exact body, for an API that signs it."""
        return endpoint.key_header()

    async def headers(self, endpoint: Endpoint, content: bytes) -> dict[str, str]:
        return _HEADERS | await self.auth(endpoint, content) | endpoint.headers

    async def send(self, body: dict[str, Any], endpoint: Endpoint, http: Http) -> Response:
        content = _as_json(body).encode()
        headers = await self.headers(endpoint, content)
        return await http.request("POST", self.url(endpoint), headers, content, endpoint.timeout)

    def error(self, response: Response) -> ProviderError | None:
        return error_in(response)

    def limits(self, response: Response, error: ProviderError | None) -> Limits | None:
        return limits_in(response.headers, error.fields if error else None)

    def adapt(self, call: Call, settings: ProviderSettings, error: ProviderError) -> dict[str, Any]:
        return {}

    async def close(self) -> None:
        return None
