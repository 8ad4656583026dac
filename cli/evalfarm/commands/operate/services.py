"""gate, scheduler and worker: one service each, until SIGTERM or Ctrl-C."""

from __future__ import annotations

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

import click

from evalfarm.embedded.reach import F, settings_file, settings_options
from evalfarm.output.result import Output
from evalfarm_core.errors import BadInput, Unreachable

if TYPE_CHECKING:
    from evalfarm_core.settings.file import SettingsFile
    from evalfarm_gate.project.context import Farm

GATE_PORT = 8700
_STORE_WAIT_SECONDS = 120

log = logging.getLogger(__name__)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=GATE_PORT, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 listens on every interface.")
@settings_options
def gate(port: int, host: str) -> Output:
    """Serve the API and the pages, and drive runs. Without a broker, serve a whole embedded farm.

    Its first token comes from EVALFARM_ADMIN_TOKEN.
    """
    from evalfarm.embedded.farm import driving
    from evalfarm_gate.api.app import create_app
    from evalfarm_gate.auth.tokens import Tokens
    from evalfarm_gate.server import GateServer
    from evalfarm_gate.webhooks.receiver import receiver_of

    farm = _start(settings_file())
    admin_token = os.environ.get("EVALFARM_ADMIN_TOKEN", "").strip() or None
    tokens = Tokens(farm, admin_token)
    if admin_token is None and all(token.revoked_at for token in tokens.all()):
        raise BadInput(
            "Nobody could use this gate, since it has no token. Set EVALFARM_ADMIN_TOKEN to a long random "
            "secret, such as one from `openssl rand -hex 24`.",
            code="bad_settings",
        )
    if notify := farm.settings().notify:
        receiver_of(notify, os.environ)  # Refuses a missing address or secret before any event waits for it.
    stop = stop_on_signal()
    server = GateServer(create_app(farm, tokens), host, port)
    with driving(farm), server:
        log.info("gate_listening", extra={"url": server.url, "embedded": farm.settings().farm.broker is None})
        stop.wait()
    log.info("gate_stopped")
    return _stopped("gate")


def _health_options(command: F) -> F:
    text = "Answer /healthz and /readyz on this port. [default: off]"
    port = click.option("--health-port", type=click.IntRange(1, 65535), metavar="N", help=text)
    host = click.option("--health-host", default="127.0.0.1", show_default=True, help="Where to answer them.")
    return port(host(command))


@click.command()
@_health_options
@settings_options
def scheduler(health_port: int | None, health_host: str) -> Output:
    """Pace and dispatch jobs. One scheduler leads; any other stands by to take over."""
    from evalfarm_scheduler.service import SchedulerService

    settings = settings_file()
    broker = broker_of(settings, "scheduler")
    with _with_health_checks(settings, broker, health_host, health_port) as farm:
        stop = stop_on_signal()
        log.info("scheduler_started")
        SchedulerService(broker, farm.backend, settings).run(stop)
    log.info("scheduler_stopped")
    return _stopped("scheduler")


@click.command()
@click.option(
    "--max-in-flight",
    type=click.IntRange(1, 4096),
    metavar="N",
    default=256,
    show_default=True,
    help="Calls in flight at once.",
)
@_health_options
@settings_options
def worker(max_in_flight: int, health_port: int | None, health_host: str) -> Output:
    """Call providers. Only workers need their keys. On SIGTERM it finishes the calls in flight."""
    from evalfarm_worker.service import Worker

    settings = settings_file()
    broker = broker_of(settings, "worker")
    with _with_health_checks(settings, broker, health_host, health_port) as farm:
        Worker(broker, farm.backend, settings, max_in_flight=max_in_flight).run()
    return _stopped("worker")


def broker_of(settings: SettingsFile, service: str) -> str:
    from evalfarm.doctor.broker import ping, shown

    broker = settings().farm.broker
    if broker is None:
        raise BadInput(
            f"A {service} of its own needs a broker. Set broker under [farm] in evalfarm.toml, or "
            "EVALFARM_BROKER; or run `evalfarm up`, which starts one.",
            code="bad_settings",
        )
    shown(broker)  # A service would wait for ever at an address that cannot be read.
    if broker.startswith("rediss://"):
        # It would wait for ever at an untrusted certificate too, but one that is only down may come up.
        with suppress(Unreachable):
            ping(broker)
    return broker


def stop_on_signal() -> threading.Event:
    """The first signal asks for a clean stop. A second one ends the process, which loses nothing stored."""
    stop = threading.Event()

    def ask(*_: object) -> None:
        stop.set()
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, signal.SIG_DFL)

    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, ask)
    return stop


def log_as_a_service() -> None:
    """Warnings and the crash of a thread become JSON lines too, without the exception's message."""
    from evalfarm_core.logs import log_to_stderr

    log_to_stderr()
    logging.captureWarnings(True)
    threading.excepthook = lambda crash: log.error("thread_failed", exc_info=crash.exc_value)


@contextmanager
def _with_health_checks(settings: SettingsFile, broker: str, host: str, port: int | None) -> Iterator[Farm]:
    """The health server starts first, so that a service that waits for its store is not taken for dead."""
    from evalfarm.serve.health import Readiness, health_server

    readiness = Readiness(broker)
    with ExitStack() as stack:
        if port is not None:
            stack.enter_context(health_server(host, port, readiness.missing))
        farm = _start(settings)
        readiness.backend = farm.backend
        yield farm


def _start(settings: SettingsFile) -> Farm:
    """Services are often started together with their store, so one that is not up yet is waited for."""
    from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

    from evalfarm.embedded.opening import open_farm

    log_as_a_service()
    # A container's first process ignores any signal for which it has no handler.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    retrying = Retrying(
        retry=retry_if_exception_type(Unreachable),
        stop=stop_after_delay(_STORE_WAIT_SECONDS),
        wait=wait_fixed(1),
        before_sleep=lambda state: log.warning(
            "waiting_for_store", extra={"problem": str(state.outcome and state.outcome.exception())}
        ),
        reraise=True,
    )
    return retrying(open_farm, settings)


def _stopped(service: str) -> Output:
    return Output({"service": service, "status": "stopped"}, lambda _: None)
