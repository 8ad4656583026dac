"""What an idle farm on S3 costs in requests, and how soon it makes a new run's first call.

python -m benchmarks.idle_cost [OTHER_EVALFARM...]

Each argument is the `evalfarm` program of another release, which is measured in the same way.
"""

from __future__ import annotations

import re
import socket
import socketserver
import sys
import threading
import time
from collections import Counter
from contextlib import closing, suppress

from benchmarks.rig import EVALFARM, Rig
from evalfarm.client.http import Connection
from evalfarm.client.runs import upload_pack
from evalfarm_simulator import MODELS
from tests.support.servers import LOOPBACK, RedisServer, S3Server, free_port, wait_until

# S3 Standard in us-east-1, in dollars for a million requests.
PRICES = {"GET": 0.4, "HEAD": 0.4, "PUT": 5.0, "LIST": 5.0, "DELETE": 0.0}
MONTH_SECONDS = 730 * 3600
SETTLE_SECONDS, COUNT_SECONDS, STARTS = 35, 60, 3
_TOKEN = "a-token-for-this-benchmark-only"
_REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|DELETE) (/\S*) HTTP/1\.1\r\n")


class CountingRelay(socketserver.ThreadingTCPServer):
    """Passes bytes to the S3 server unchanged, and counts the requests among them."""

    daemon_threads = True

    def __init__(self, port: int) -> None:
        super().__init__((LOOPBACK, 0), socketserver.BaseRequestHandler)
        self.port, self.requests = port, Counter[str]()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client: socket.socket, _: object) -> None:
        with socket.create_connection((LOOPBACK, self.port)) as server:
            threading.Thread(target=self._relay, args=(server, client), daemon=True).start()
            self._relay(client, server)

    def _relay(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if request := _REQUEST_LINE.match(data):
                    self.requests["LIST" if b"list-type=" in request[2] else request[1].decode()] += 1
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


def measure(program: tuple[str, ...]) -> str:
    with Rig() as rig:
        relay, gate = start_farm(rig, program)
        pack = upload_pack(gate, rig.folder / rig.pack(5))["digest"]
        time.sleep(SETTLE_SECONDS)
        relay.requests.clear()
        time.sleep(COUNT_SECONDS)
        rates = {verb: count / COUNT_SECONDS for verb, count in relay.requests.items()}
        starts = []
        for number in range(STARTS):
            time.sleep(SETTLE_SECONDS + number / STARTS if number else 0)
            before, submitted = rig.answered(), time.monotonic()
            gate.send("POST", "runs", {"kind": "teaching-bench", "pack": pack})
            wait_until(lambda before=before: rig.answered() > before, "the first call")
            starts.append(time.monotonic() - submitted)
    cost = sum(rate * PRICES[verb] for verb, rate in rates.items()) * MONTH_SECONDS / 1e6
    return f"{sum(rates.values()):.1f} | ${cost:.2f} | {min(starts):.1f} to {max(starts):.1f} s"


def start_farm(rig: Rig, program: tuple[str, ...]) -> tuple[CountingRelay, Connection]:
    redis, s3, port = rig.enter_context(RedisServer()), rig.enter_context(S3Server()), free_port()
    relay = CountingRelay(s3.port)
    rig.callback(relay.shutdown)
    endpoint = f"http://{LOOPBACK}:{relay.server_address[1]}"
    rig.env |= {**s3.env, "AWS_ENDPOINT_URL": endpoint, "EVALFARM_ADMIN_TOKEN": _TOKEN}
    (rig.folder / "evalfarm.toml").write_text(
        f'[farm]\nbroker = "{redis.url}"\nstore = "{s3.new_location()}"\n'
        f'[providers.sim]\nbase_url = "{rig.url}"\n'
        + "".join(f'[{role}]\nprovider = "sim"\nmodel = "{MODELS[role]}"\n' for role in ("actor", "judge"))
    )
    for service in (["worker"], ["scheduler"], ["gate", f"--port={port}"]):
        rig.start(*program, *service)
    gate = rig.enter_context(closing(Connection(f"http://{LOOPBACK}:{port}", _TOKEN, patience=120)))
    gate.send("POST", "pointer", {"instructions": (rig.folder / "base.md").read_text()})
    return relay, gate


if __name__ == "__main__":
    print("| Release | Requests a second | A month | From submission to the first call |\n|---|---|---|---|")
    for name, words in {"This one": EVALFARM, **{each: (each,) for each in sys.argv[1:]}}.items():
        print(f"| {name} | {measure(words)} |", flush=True)
