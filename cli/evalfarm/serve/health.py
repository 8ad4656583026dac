"""/healthz and /readyz for the services that serve nothing else."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from evalfarm.serve.listening import listen
from evalfarm_core.errors import EvalfarmError
from evalfarm_storage.backend import Backend
from evalfarm_storage.open_runs import FLEET_REF
from evalfarm_storage.store import FARM


class Readiness:
    """Whether the service could do its work now. A standby scheduler counts as ready."""

    def __init__(self, broker: str) -> None:
        self._broker = broker
        self.backend: Backend | None = None
        """None until the store has passed its probe."""

    def missing(self) -> str | None:
        from evalfarm.doctor.broker import ping

        if self.backend is None:
            return "store"
        try:
            ping(self._broker)
        except EvalfarmError:
            return "broker"
        try:
            self.backend.read(f"{FARM}/refs/{FLEET_REF}")
        except EvalfarmError:
            return "store"
        return None


@contextmanager
def health_server(host: str, port: int, missing: Callable[[], str | None]) -> Iterator[None]:
    """/healthz ignores the broker and the store, because restarting a service would not bring them back."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, document = _answer(self.path.partition("?")[0], missing)
            body = json.dumps(document).encode()
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def handle(self) -> None:
            with suppress(OSError):  # The client disconnected.
                super().handle()

        def log_message(self, *_: Any, **__: Any) -> None:
            pass

    with ThreadingHTTPServer((host, port), Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = listen(host, port, "--health-port")
        threading.Thread(target=server.serve_forever, args=(0.2,), name="health", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _answer(path: str, missing: Callable[[], str | None]) -> tuple[int, dict[str, Any]]:
    if path not in ("/healthz", "/readyz"):
        return 404, {"error": {"code": "not_found", "message": "Only /healthz and /readyz are served here."}}
    if path == "/readyz" and (part := missing()):
        return 503, {"error": {"code": "unreachable", "message": f"The {part} does not answer."}}
    return 200, {"status": "ok"}
