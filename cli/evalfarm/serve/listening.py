"""Ports to listen on, with errors that name the option to change."""

from __future__ import annotations

import socket

from evalfarm_core.errors import BadInput

LOOPBACK = "127.0.0.1"


def listen(host: str, port: int, option: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        why = (getattr(error, "strerror", None) or "that is no host name").partition(" (while")[0]
        raise BadInput(
            f"Nothing can listen on {host}, port {port}: {why}. Choose another with {option}."
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
