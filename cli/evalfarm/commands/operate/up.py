"""up: the whole farm on this machine, as child processes."""

from __future__ import annotations

import os
import secrets
import shlex
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from evalfarm.commands.operate.flower import FLOWER_PORT
from evalfarm.commands.operate.services import GATE_PORT
from evalfarm.embedded.reach import settings_file, settings_options
from evalfarm.output.result import Output, show, show_error, wants_json
from evalfarm_core.errors import EvalfarmError, Unreachable

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal
    from evalfarm.serve.layout import Layout
    from evalfarm.serve.logins import Logins
    from evalfarm.serve.supervisor import Supervisor
    from evalfarm_gate.project.context import Farm

_PORT = click.IntRange(0, 65535)
_START_SECONDS = 150
_WORKERS_SECONDS = 30
_NO_REDIS = (
    "This farm is embedded: one process, with no Flower. For Flower and separate workers, install "
    "redis-server or valkey-server, or set EVALFARM_BROKER, and run this again."
)


@click.command()
@click.option("--port", type=_PORT, metavar="N", help=f"The gate's. [default: {GATE_PORT}, or any free one]")
@click.option("--workers", type=click.IntRange(1, 64), default=2, show_default=True, help="Worker processes.")
@click.option("--flower-port", type=_PORT, metavar="N", help=f"[default: {FLOWER_PORT}, or any free one]")
@settings_options
def up(port: int | None, workers: int, flower_port: int | None) -> int:
    """Start gate, scheduler, workers and Flower on this machine, until Ctrl-C.

    Unless a broker is set, they share a private redis-server or valkey-server from PATH. With neither, it
    serves an embedded farm. The token is generated unless EVALFARM_ADMIN_TOKEN is set.
    """
    from evalfarm.embedded.opening import open_farm
    from evalfarm.serve.logins import flower_logins
    from evalfarm.serve.supervisor import Supervisor
    from evalfarm_gate.auth.tickets import sign_in_url
    from evalfarm_gate.auth.tokens import Tokens

    settings, logins = settings_file(), flower_logins()
    token = os.environ.get("EVALFARM_ADMIN_TOKEN", "").strip() or secrets.token_hex(24)
    farm = open_farm(settings)
    Tokens(farm, token)  # Refuses a weak token before anything is started.
    layout, found = _lay_out(port, workers, flower_port, token, logins)
    began = time.time()
    with Supervisor(layout.services, layout.keyless, _say) as supervisor:
        _await_services(supervisor, found)
        if layout.broker:
            _await_fleet(supervisor, farm, workers, began)
        if supervisor.stopping:
            raise click.Abort
        supervisor.restarting = True
        found |= {"token": token, "sign_in_url": sign_in_url(found["url"], token), "pids": supervisor.pids}
        show(Output(found, lambda terminal: _render(terminal, found, logins)), wants_json())
        sys.stdout.flush()
        if found["embedded"]:
            _say(_NO_REDIS)
        return _watch(supervisor)


def _lay_out(
    port: int | None, workers: int, flower_port: int | None, token: str, logins: Logins
) -> tuple[Layout, dict[str, Any]]:
    from evalfarm.doctor.broker import ping, shown
    from evalfarm.serve.layout import Layout, Ports, redis_program
    from evalfarm.serve.listening import LOOPBACK

    settings = settings_file()
    layout = Layout(settings, settings().farm.broker)
    with Ports() as ports:
        port = ports.take(port, GATE_PORT if flower_port != GATE_PORT else 0, "--port")
        found = {"url": f"http://{LOOPBACK}:{port}", "store": settings().farm.store}
        if layout.broker:
            ping(layout.broker)
        elif program := redis_program():
            layout.add_redis(program, ports.take(0))
        layout.add_gate(port, token)
        if layout.broker is None:
            return layout, {**found, "embedded": True, "broker": None, "workers": 1, "flower": None}
        flower_port = ports.take(flower_port, FLOWER_PORT, "--flower-port")
    layout.add_fleet(workers)
    layout.add_flower(flower_port, logins)
    flower = {"url": f"http://{LOOPBACK}:{flower_port}", "user": logins.user, "password": logins.new_password}
    fleet = {"embedded": False, "broker": shown(layout.broker), "workers": workers, "flower": flower}
    return layout, {**found, **fleet}


def _await_services(supervisor: Supervisor, found: dict[str, Any]) -> None:
    import httpx

    probes = {"The gate": f"{found['url']}/readyz"}
    if found["flower"]:
        probes["Flower"] = f"{found['flower']['url']}/healthcheck"
    with httpx.Client(trust_env=False, verify=False, timeout=2) as client:

        def answers(url: str) -> bool:
            with suppress(httpx.HTTPError):
                return client.get(url).is_success
            return False

        for name, url in probes.items():
            if not _wait(supervisor, partial(answers, url), _START_SECONDS):
                raise Unreachable(f"{name} did not start within {_START_SECONDS} s. Try `evalfarm doctor`.")


def _await_fleet(supervisor: Supervisor, farm: Farm, workers: int, began: float) -> None:
    from evalfarm_core.protocol.fleet_status import FleetStatus
    from evalfarm_storage.open_runs import FLEET_REF

    def all_reported() -> bool:
        with suppress(EvalfarmError):
            held = farm.store.read_ref(FLEET_REF, FleetStatus)
            return held is not None and held.value.updated > began and held.value.workers >= workers
        return False

    if not _wait(supervisor, all_reported, _WORKERS_SECONDS):
        _say("Not every worker has reported yet. Another farm or command may be leading on this store.")


def _wait(supervisor: Supervisor, condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        supervisor.watch(0.1)
        if supervisor.stopping or condition():
            return True
    return False


def _watch(supervisor: Supervisor) -> int:
    """The JSON document has been printed, so a failure from here on goes to stderr."""
    try:
        while not supervisor.stopping:
            supervisor.watch(0.1)
    except EvalfarmError as error:
        return show_error(error, as_json=False)
    _say("Stopping once the calls in flight have finished. Ctrl-C again gives them up.")
    return 0


def _say(message: str) -> None:
    from evalfarm_core.io.escape import printable

    with suppress(OSError):  # After SIGHUP there is no terminal.
        os.write(sys.stderr.fileno(), f"{printable(message)}\n".encode(errors="backslashreplace"))


def _render(terminal: Terminal, found: dict[str, Any], logins: Logins) -> None:
    lines = {"Gate": found["url"], "Pages": found["sign_in_url"]}
    if found["flower"]:
        lines["Flower"] = f"{found['flower']['url']} ({logins})"
        lines |= {"Workers": str(found["workers"]), "Broker": found["broker"]}
    lines["Store"] = found["store"]
    terminal.line(("The farm is up.", "bold green"), " Ctrl-C stops it.\n")
    for label, value in lines.items():
        terminal.line((f"  {label:9}", "dim"), value)
    terminal.line("\nTo use it from another terminal:\n")
    terminal.line(f"  export EVALFARM_URL={found['url']}")
    terminal.line(f"  export EVALFARM_TOKEN={shlex.quote(found['token'])}\n")
