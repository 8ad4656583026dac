"""One POST, within a deadline and a size. No retry, redirect or cookie."""

from __future__ import annotations

import asyncio
import ipaddress
import ssl
import time
import urllib.request
from collections import deque
from functools import cache
from typing import NamedTuple

import httpx

from evalfarm_worker.outcomes import PERHAPS_BILLED, NoResult
from evalfarm_worker.providers.transport import ClosedUnanswered, Transport

MAX_RESPONSE_BYTES = 8 * 2**20
_CONNECT_SECONDS = 10
_STALE_WITHIN_SECONDS = 1


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    content: bytes


class Wire:
    def __init__(self) -> None:
        self._transports: dict[tuple[str, bytes], Transport] = {}
        self._excused: deque[int] = deque(maxlen=4096)

    async def post(self, url: httpx.URL, headers: dict[str, str], content: bytes, seconds: float) -> Response:
        """Raises `NoResult` if no whole response comes."""
        origin = url.scheme, url.netloc
        if origin not in self._transports:
            self._transports[origin] = _new_transport(url)
        # Running out of time while connecting sent nothing, so it must be told from a late reply.
        timeout = {"connect": min(_CONNECT_SECONDS, seconds * 0.8)}
        request = httpx.Request(
            "POST", url, headers=headers, content=content, extensions={"timeout": timeout}
        )
        started = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                response = await self._transports[origin].handle_async_request(request)
                body = await _read(response)
        except (httpx.RequestError, OSError) as error:
            stale = isinstance(error, ClosedUnanswered) and time.monotonic() - started < _STALE_WITHIN_SECONDS
            raise self._explain(error, content if stale else None, seconds) from None
        named = {
            name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers.raw
        }
        return Response(response.status_code, named, body)

    async def close(self) -> None:
        while self._transports:
            await self._transports.popitem()[1].aclose()

    def _explain(self, error: Exception, perhaps_stale: bytes | None, seconds: float) -> NoResult:
        detail = f"{type(error).__name__}: {error}"
        if isinstance(error, httpx.ConnectError):
            return NoResult("unreachable", "no_connection", detail)
        if isinstance(error, TimeoutError):
            return NoResult("fault", "timeout", f"No whole reply came in {seconds:g} s.", PERHAPS_BILLED)
        if isinstance(error, httpx.DecodingError):
            return NoResult("fault", "malformed_response", detail, PERHAPS_BILLED)
        # The server may have closed the connection just as we took it up again. A request is given
        # the benefit of that doubt once, or one that crashes its server would be free for ever.
        if perhaps_stale is not None and hash(perhaps_stale) not in self._excused:
            self._excused.append(hash(perhaps_stale))
            return NoResult("returned", "connection_lost", detail)
        return NoResult("fault", "connection_lost", detail, PERHAPS_BILLED)


async def _read(response: httpx.Response) -> bytes:
    chunks, size = [], 0
    try:
        async for chunk in response.aiter_bytes():
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                detail = f"The response is larger than {MAX_RESPONSE_BYTES // 2**20} MiB."
                raise NoResult("fault", "reply_too_large", detail, PERHAPS_BILLED)
    finally:
        await response.aclose()
    return b"".join(chunks)


def _new_transport(url: httpx.URL) -> Transport:
    try:
        proxy = proxy_for(url)
        if proxy and httpx.URL(proxy).scheme not in ("http", "https"):
            raise NoResult("unreachable", "no_connection", "Only http:// and https:// proxies can be used.")
        return Transport(_trust(url.scheme == "https"), proxy)
    except (ValueError, OSError, httpx.InvalidURL) as error:
        # The error's own words may hold the proxy's password.
        detail = (
            f"The proxy or certificates that the environment names are unusable ({type(error).__name__})."
        )
        raise NoResult("unreachable", "no_connection", detail) from None


@cache
def _trust(needed: bool) -> ssl.SSLContext:
    """Reading the certificates takes as long as dozens of calls, so plain HTTP does without."""
    return httpx.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def proxy_for(url: httpx.URL) -> str | None:
    if _is_this_machine(url.host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
