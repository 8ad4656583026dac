"""Asks Redis about itself. No message here holds the broker's password."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlsplit

import redis
from kombu import Connection
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, MovedError, NoPermissionError

from evalfarm_core.errors import BadInput, Unreachable
from evalfarm_core.settings.broker_tls import verifying

_WHERE = "broker under [farm] in evalfarm.toml, or EVALFARM_BROKER"
_FILE_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_CLUSTER_ERRORS = (ClusterCrossSlotError, ClusterDownError, MovedError)
_OPTIONS = {"socket_timeout": 2, "socket_connect_timeout": 2, "max_retries": 0}


@dataclass(frozen=True)
class BrokerFacts:
    """Version and policy are None where the server will not say, as some managed ones do not."""

    version: str | None
    eviction_policy: str | None
    is_cluster: bool
    may_publish: bool
    """False for an ACL user with no channels."""


def shown(broker: str) -> str:
    """The address without its credentials and options."""
    try:
        parts = urlsplit(broker)
        # A password with a bare / or # in it ends the host early, and would be shown as the port or path.
        usable = bool(parts.hostname) and parts.port != 0 and broker.count("@") == parts.netloc.count("@")
        usable = usable and (parts.path in ("", "/") or parts.path[1:].isdecimal())
        Connection(broker)  # Only reads the address.
    except (ValueError, TypeError, KeyError):
        usable = False
    if not usable:
        raise BadInput(
            "The broker's address must look like redis://:password@host:6379/0, with any special "
            "character in the password percent-encoded, and any ssl_cert_reqs as required or none. "
            f"Check {_WHERE}.",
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
        # A cluster refuses a command on keys of two slots, which is how Celery reads its queues.
        is_cluster = bool(info.get("cluster_enabled")) or _raises(_CLUSTER_ERRORS, client.exists, "a", "b")
        may_publish = not _raises(NoPermissionError, client.publish, "evalfarm.doctor", "")
    version = info.get("redis_version")
    return BrokerFacts(version and str(version), info.get("maxmemory_policy"), is_cluster, may_publish)


def _raises(errors: Any, command: Callable[..., object], *arguments: str) -> bool:
    try:
        command(*arguments)
    except redis.RedisError as error:
        return isinstance(error, errors)
    return False


@contextmanager
def _client(broker: str) -> Iterator[Any]:
    """Through kombu, so that the address means here what it means to the services."""
    address = shown(broker)
    for name, (path, *_) in parse_qs(broker.partition("?")[2]).items():
        if name in _FILE_OPTIONS and not os.path.isfile(path):
            raise BadInput(f"{name} names no file: {path}. Check {_WHERE}.", code="bad_settings")
    try:
        with Connection(verifying(broker), transport_options=_OPTIONS) as connection:
            connection.ensure_connection(max_retries=0, reraise_as_library_errors=False)
            channel: Any = connection.default_channel
            yield channel.client
    except redis.AuthenticationError:
        message = f"The broker at {address} refuses the password, or the lack of one. Check {_WHERE}."
        raise BadInput(message, code="bad_settings") from None
    except Exception as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise BadInput(
                f"The certificate of the broker at {address} is not trusted, or is for another host name. "
                "For a private authority, end the address with ?ssl_ca_certs=/path/to/ca.pem. To accept any "
                f"certificate, end it with ?ssl_cert_reqs=none. The address is {_WHERE}.",
                code="bad_settings",
            ) from None
        raise Unreachable(
            f"The broker at {address} does not answer as Redis does ({type(error).__name__}). "
            f"Start it, or check {_WHERE}."
        ) from None
