"""Asks Redis about itself. No message here holds the broker's password."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import redis
from kombu import Connection

from evalfarm_core.errors import BadInput, Unreachable

_WHERE = "broker under [farm] in evalfarm.toml, or EVALFARM_BROKER"
_OPTIONS = {"socket_timeout": 2, "socket_connect_timeout": 2, "max_retries": 0}


@dataclass(frozen=True)
class BrokerFacts:
    """Each is None where the server will not say, as some managed ones do not."""

    version: str | None
    eviction_policy: str | None


def shown(broker: str) -> str:
    """The address without its credentials and options."""
    try:
        parts = urlsplit(broker)
        # A password with a bare / or # in it ends the host early, and would be shown as the port or path.
        usable = bool(parts.hostname) and parts.port != 0 and broker.count("@") == parts.netloc.count("@")
        usable = usable and (parts.path in ("", "/") or parts.path[1:].isdecimal())
        Connection(broker)  # Only reads the address.
    except (ValueError, TypeError):
        usable = False
    if not usable:
        raise BadInput(
            "The broker's address must look like redis://:password@host:6379/0, with any special "
            f"character in the password percent-encoded. Check {_WHERE}.",
            code="bad_settings",
        )
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def ping(broker: str) -> None:
    with _client(broker) as client:
        client.ping()


def facts(broker: str) -> BrokerFacts:
    info: dict[str, Any] = {}
    with _client(broker) as client:
        client.ping()
        with suppress(redis.ResponseError):
            info = client.info()
    version = info.get("redis_version")
    return BrokerFacts(None if version is None else str(version), info.get("maxmemory_policy"))


@contextmanager
def _client(broker: str) -> Iterator[Any]:
    """Through kombu, so that the address means here what it means to the services."""
    address = shown(broker)
    try:
        with Connection(broker, transport_options=_OPTIONS) as connection:
            connection.ensure_connection(max_retries=0, reraise_as_library_errors=False)
            channel: Any = connection.default_channel
            yield channel.client
    except redis.AuthenticationError:
        message = f"The broker at {address} refuses the password, or the lack of one. Check {_WHERE}."
        raise BadInput(message, code="bad_settings") from None
    except Exception as error:
        raise Unreachable(
            f"The broker at {address} does not answer as Redis does ({type(error).__name__}). "
            f"Start it, or check {_WHERE}."
        ) from None
