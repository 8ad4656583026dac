"""One HTTP request, within a deadline and a size. No retry, redirect or cookie."""

from __future__ import annotations

import asyncio
import json
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import lru_cache
from typing import Any, cast

import aiohttp
import httpx

from evalfarm_worker.outcomes import PERHAPS_BILLED, NoResult
from evalfarm_worker.phases import end_phase
from evalfarm_worker.providers.calls import Response
from evalfarm_worker.providers.transport import new_transport, sockets_opened

MAX_RESPONSE_BYTES = 8 * 2**20
_CONNECT_SECONDS = 10
_STALE_WITHIN_SECONDS = 1
# No model has run a call in this time. After it, a connection that drops may have carried a billed one.
_UNBILLED_WITHIN_SECONDS = 0.05
# The transport passes some of aiohttp's errors through, and reports a dropped connection as a failure to
# connect. Only the latter is sure not to be billed, so aiohttp's own error decides.
_FAILURES = (httpx.RequestError, OSError, aiohttp.ClientError, aiohttp.http.HttpProcessingError)
_NOTHING_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Http:
    """Belongs to one event loop."""

    def __init__(self) -> None:
        self._transports: dict[tuple[str, bytes], httpx.AsyncBaseTransport] = {}
        self._excused: deque[int] = deque(maxlen=4096)

    async def request(
        self, method: str, address: str, headers: dict[str, str], content: bytes, seconds: float
    ) -> Response:
        """Raises `NoResult` if no whole response comes."""
        url = _parsed(address)
        # Running out of time while connecting sent nothing, so it must be distinguished from a late reply.
        timeout = {"connect": min(_CONNECT_SECONDS, seconds * 0.8)}
        # Given a stream, httpx leaves the host and length headers to aiohttp, which saves doing them twice.
        stream = httpx.ByteStream(content)
        request = httpx.Request(method, url, headers=headers, stream=stream, extensions={"timeout": timeout})
        request.read()
        await end_phase()
        started, response = time.monotonic(), None
        sockets_opened.set([])
        try:
            async with asyncio.timeout(seconds):
                response = await self.transport(url).handle_async_request(request)
                body = await _read(response)
        except _FAILURES as error:
            waited = time.monotonic() - started
            at_once = response is None and waited < _STALE_WITHIN_SECONDS
            failure = self._explain(error, content if at_once and not sockets_opened.get() else None, seconds)
            if failure.outcome == "returned" and waited >= _UNBILLED_WITHIN_SECONDS:
                failure.bill = PERHAPS_BILLED
            raise failure from None
        named = {
            name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers.raw
        }
        return Response(response.status_code, named, _decoded(body))

    async def lines(
        self, address: str, headers: dict[str, str], seconds: float, refusal: Callable[[Response], NoResult]
    ) -> AsyncGenerator[bytes]:
        """GET a file of any size, a line at a time. `seconds` is the longest silence. Raises `NoResult`."""
        url = _parsed(address)
        timeout = {"connect": _CONNECT_SECONDS, "read": seconds}
        request = httpx.Request("GET", url, headers=headers, extensions={"timeout": timeout})
        try:
            async with aclosing(await self.transport(url).handle_async_request(request)) as response:
                if response.status_code != 200:
                    raise refusal(Response(response.status_code, {}, _decoded(await _read(response))))
                rest = b""
                async for chunk in response.aiter_bytes():
                    *whole, rest = (rest + chunk).split(b"\n")
                    for line in whole:
                        yield line
                yield rest
        except _FAILURES as error:
            raise self._explain(error, None, seconds) from None

    def transport(self, url: httpx.URL) -> httpx.AsyncBaseTransport:
        origin = url.scheme, url.netloc
        if origin not in self._transports:
            self._transports[origin] = new_transport(url)
        return self._transports[origin]

    async def close(self) -> None:
        while self._transports:
            await self._transports.popitem()[1].aclose()

    def _explain(self, error: BaseException, perhaps_stale: bytes | None, seconds: float) -> NoResult:
        if isinstance(error, TimeoutError):
            return NoResult("fault", "timeout", f"No whole reply came in {seconds:g} s.", PERHAPS_BILLED)
        detail = f"{type(error).__name__}: {error}"
        if isinstance(error, httpx.DecodingError):
            return NoResult("fault", "malformed_response", detail, PERHAPS_BILLED)
        cause = error.__cause__ if isinstance(error, httpx.RequestError) else error
        if isinstance(cause, aiohttp.ClientHttpProxyError):
            detail = f"The proxy answered with HTTP {cause.status}."
        if isinstance(cause, _NOTHING_SENT):
            return NoResult("unreachable", "no_connection", detail)
        detail = f"{type(cause).__name__}: {getattr(cause, 'message', cause)}"
        # The server may have closed the connection just as we reused it. Each request is excused for that
        # once, since one that crashes its server would otherwise be sent again for ever.
        if perhaps_stale is not None and hash(perhaps_stale) not in self._excused:
            self._excused.append(hash(perhaps_stale))
            return NoResult("returned", "connection_lost", detail)
        return NoResult("fault", "connection_lost", detail, PERHAPS_BILLED)


@lru_cache(maxsize=256)
def _parsed(address: str) -> httpx.URL:
    try:
        return httpx.URL(address)
    except httpx.InvalidURL:
        raise NoResult("blocked", "unknown_model", "base_url is not a valid address.") from None


async def _read(response: httpx.Response) -> bytes:
    chunks, size = [], 0
    try:
        # Servers are asked not to compress, and httpx's decoding costs CPU even when it has nothing to do.
        compressed = any(name.lower() == b"content-encoding" for name, _ in response.headers.raw)
        async for chunk in (
            response.aiter_bytes() if compressed else cast(httpx.AsyncByteStream, response.stream)
        ):
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                detail = f"The response is larger than {MAX_RESPONSE_BYTES // 2**20} MiB."
                raise NoResult("fault", "reply_too_large", detail, PERHAPS_BILLED)
    except BaseException:
        # A response that is read to its end frees its connection by itself.
        await response.aclose()
        raise
    return b"".join(chunks)


def _decoded(content: bytes) -> Any:
    text = content.decode(errors="replace").removeprefix("\ufeff")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
