"""A webhook receiver on loopback, which checks signatures with the specification's own library."""

import base64
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.support.servers import LOOPBACK

SECRET, OLD_SECRET = ("whsec_" + base64.b64encode(letter * 32).decode() for letter in (b"n", b"o"))
NOTIFY_SETTINGS = '[notify]\nurl_env = "HOOK"\nsecret_env = "HOOK_SECRET"\n'


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        event = Webhook(SECRET).verify(body, dict(self.headers))
        self.server.heard.append((self.headers["webhook-id"], event))
        self.server.answering.wait()
        with suppress(OSError):
            self.send_response(self.server.status)
            self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving(monkeypatch):
    """Also sets the variables that `NOTIFY_SETTINGS` names."""
    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        server.heard, server.status, server.answering = [], 204, threading.Event()
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("HOOK", f"http://{LOOPBACK}:{server.server_port}/hook")
        monkeypatch.setenv("HOOK_SECRET", f"{OLD_SECRET} {SECRET}")
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()
