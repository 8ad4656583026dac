"""`evalfarm flower`: Celery's dashboard, behind a login."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from evalfarm.commands.operate.services import broker_of, log_as_a_service, stop_on_signal
from evalfarm.embedded.reach import settings_file, settings_options
from evalfarm.output.result import Output, show, wants_json

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal

FLOWER_PORT = 5555


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=FLOWER_PORT, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 listens on every interface.")
@settings_options
def flower(port: int, host: str) -> None:
    """Watch the fleet's tasks in Flower, read-only and behind a login.

    The login comes from EVALFARM_FLOWER_AUTH, as user:password. Without it a password is generated, and
    printed once.
    """
    from evalfarm.serve.flower import serve
    from evalfarm.serve.listening import listen, url_of
    from evalfarm.serve.logins import flower_logins

    broker, logins, as_json = broker_of(settings_file(), "Flower"), flower_logins(), wants_json()
    with listen(host, port, "--port") as listener:
        url = url_of(listener)

        def render(terminal: Terminal) -> None:
            terminal.line("Flower is at ", (url, "bold"), f" ({logins}).")

        def announce() -> None:
            show(Output({"url": url, "user": logins.user, "password": logins.new_password}, render), as_json)
            sys.stdout.flush()

        log_as_a_service()
        serve(broker, logins, listener, stop_on_signal(), announce)
