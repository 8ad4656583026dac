"""The httpx transport for one origin. It runs on aiohttp, which needs far less CPU than httpx's own."""

from __future__ import annotations

import ipaddress
import os
import socket
import ssl
import urllib.request
from contextvars import ContextVar
from functools import cache

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from evalfarm_worker.outcomes import NoResult

# Common servers close an idle connection after five seconds.
_IDLE_SECONDS = 4
_KEEPALIVE_SECONDS = 60

sockets_opened: ContextVar[list[socket.socket]] = ContextVar("sockets_opened")
"""Collects those that this task's request opens. With none, it went over a connection that was kept open."""


def new_transport(url: httpx.URL) -> httpx.AsyncBaseTransport:
    """Raises `NoResult` if the environment names a proxy or certificates that cannot be used."""
    try:
        address = proxy_for(url)
        proxy = httpx.Proxy(address) if address else None
        if proxy and proxy.url.scheme not in ("http", "https"):
            raise NoResult("unreachable", "no_connection", "Only http:// and https:// proxies can be used.")
        trust = _trust(url.scheme == "https")
    except (ValueError, OSError, httpx.InvalidURL) as error:
        # The error's own words may hold the proxy's password.
        detail = (
            f"The proxy or certificates that the environment names are unusable ({type(error).__name__})."
        )
        raise NoResult("unreachable", "no_connection", detail) from None
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=trust, socket_factory=_keepalive_socket
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
    )
    return AiohttpTransport(verify=trust, proxy=proxy, client=session)


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A NAT gateway drops a connection that is silent for a few minutes, as one is while a model thinks."""
    connection = socket.socket(*address[:3])
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # The idle time is TCP_KEEPIDLE on Linux and TCP_KEEPALIVE on macOS.
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE_SECONDS)
    sockets_opened.get([]).append(connection)
    return connection


@cache
def _trust(needed: bool) -> ssl.SSLContext:
    """Reading the certificates takes as long as dozens of calls, so plain HTTP does without."""
    if not needed:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # httpx trusts SSL_CERT_FILE or SSL_CERT_DIR if one is set, and otherwise only its own bundle. A company's
    # private CA is usually installed with the system's certificates.
    context = httpx.create_ssl_context()
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        context.load_default_certs()
    return context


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
