"""Sends webhooks over HTTP: for as long as a gate runs, or for a few seconds as a command ends."""

from __future__ import annotations

import os
import ssl
import sys
import threading
import time

import httpx

from evalfarm.client.http import is_loopback
from evalfarm.output.terminal import Terminal
from evalfarm_core.errors import BadInput, EvalfarmError
from evalfarm_gate.project.context import Farm
from evalfarm_gate.webhooks.delivery import Deliverer

EXIT_SECONDS = 3.0
_TIMEOUT_SECONDS = 15
_LEFT = "The webhook receiver has not accepted every event. The next command or gate will send the rest."


def deliver_until(farm: Farm, stop: threading.Event) -> None:
    """Returns as soon as `stop` is set, even while a receiver hangs."""
    deliverer = Deliverer(farm, post, os.environ)
    threading.Thread(target=deliverer.run, args=(stop,), name="webhooks", daemon=True).start()
    stop.wait()


def deliver_before_exit(farm: Farm, *, writing: bool) -> None:
    """A command that only reads tries each event once. One that writes tries again while there is time."""
    deliverer, deadline, problem = Deliverer(farm, post, os.environ), time.monotonic() + EXIT_SECONDS, _LEFT

    def deliver() -> None:
        nonlocal problem
        try:
            while deliverer.deliver(ignore_backoff=True):
                if not writing or time.monotonic() + 1 >= deadline:
                    return
                time.sleep(1)
            problem = ""
        except EvalfarmError as error:
            problem = f"Webhooks wait to be sent. {error.message}" if isinstance(error, BadInput) else _LEFT

    thread = threading.Thread(target=deliver, name="webhooks", daemon=True)
    thread.start()
    thread.join(EXIT_SECONDS)
    if problem and writing:
        Terminal(sys.stderr).warning(problem)


def post(url: str, body: bytes, headers: dict[str, str]) -> str | None:
    """It follows no redirect, and reads none of the answer's body."""
    try:
        with httpx.stream(
            "POST",
            url,
            content=body,
            headers=headers,
            timeout=_TIMEOUT_SECONDS,
            verify=ssl.create_default_context(),
            trust_env=not is_loopback(httpx.URL(url).host),
        ) as response:
            return None if response.is_success else f"HTTP {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:  # The last is a malformed host name.
        return type(error).__name__
