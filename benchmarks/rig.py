"""What the speed benchmarks share: a simulated provider in its own process, and the two contestants."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from evalfarm_simulator import MODELS
from tests.support.packs import BASE, iter_cases, write_pack
from tests.support.servers import RedisServer, S3Server, free_port, wait_until

EVALFARM = (sys.executable, "-m", "evalfarm")
INSPECT_TUNING = "--max-connections 10 --max-samples 20 --no-log-realtime --ctl-server false --display none"
_TOKEN = "a-token-for-this-benchmark-only"


class Ended(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


class Rig(ExitStack):
    """One scratch folder and one provider. Everything that it starts ends with it."""

    def __init__(self, **behaviour: float) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("EVALFARM_")}
        self.env |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        self._http = self.enter_context(httpx.Client(trust_env=False))
        self.program: tuple[str, ...] = EVALFARM
        """The evalfarm that runs experiments. It may be another release's."""
        self._started: dict[int, float] = {}
        options = [f"--{name.replace('_', '-')}={value}" for name, value in behaviour.items()]
        provider = self.start(sys.executable, "-m", "evalfarm_simulator", *options, stdout=subprocess.PIPE)
        assert provider.stdout
        self.url = provider.stdout.readline().decode().strip()
        (self.folder / "base.md").write_text(BASE)

    def start(self, *words: object, stdout: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        log = self.enter_context((self.folder / "stderr.log").open("a"))
        process = subprocess.Popen(
            list(map(str, words)),
            cwd=self.folder,
            env=self.env,
            stdout=stdout,
            stderr=log,
            start_new_session=True,
        )
        self._started[process.pid] = time.monotonic()
        self.callback(kill, process)
        return process

    def finish(self, process: subprocess.Popen[bytes]) -> Ended:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log = (self.folder / "stderr.log").read_text()[-2000:]
            raise SystemExit(f"{process.args!r} exited with {process.returncode}:\n{log}")
        seconds = time.monotonic() - self._started[process.pid]
        return Ended(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def books(self) -> dict[str, Any]:
        return dict(self._http.get(self.url.removesuffix("/v1") + "/books").json())

    def answered(self) -> int:
        return int(sum(self.books()["answered"].values()))

    def pack(self, cases: int, seed: int = 0, split: str = "train") -> str:
        name = f"pack-{seed}.jsonl"
        write_pack(self.folder / name, iter_cases([split], cases // 5, 5, seed))
        return name

    def embedded_farm(self, limits: str = "", farm: str = "", role_extra: str = "") -> None:
        roles = (
            f'[{role}]\nprovider = "sim"\nmodel = "{MODELS[role]}"\n{role_extra}\n'
            for role in ("actor", "judge")
        )
        provider = f'[providers.sim]\nbase_url = "{self.url}"\n{limits}\n'
        (self.folder / "evalfarm.toml").write_text(farm + provider + "".join(roles))
        self.finish(self.start(*self.program, "revision", "init", "base.md"))

    def fleet(self, limits: str = "", workers: int = 2) -> dict[str, subprocess.Popen[bytes]]:
        """Redis, MinIO, a gate, a scheduler and workers, all ready."""
        redis, s3, port = self.enter_context(RedisServer()), self.enter_context(S3Server()), free_port()
        self.env |= {**s3.env, "EVALFARM_ADMIN_TOKEN": _TOKEN}
        self.embedded_farm(limits, f'[farm]\nbroker = "{redis.url}"\nstore = "{s3.new_location()}"\n')
        services = {f"worker-{number}": self.start(*EVALFARM, "worker") for number in range(workers)}
        services["scheduler"] = self.start(*EVALFARM, "scheduler")
        services["gate"] = self.start(*EVALFARM, "gate", "--port", port)
        self.env |= {"EVALFARM_URL": f"http://127.0.0.1:{port}", "EVALFARM_TOKEN": _TOKEN}
        wait_until(lambda: self._workers_seen() == workers, "the fleet", 120)
        return services

    def evalfarm(self, pack: str, *flags: str) -> subprocess.Popen[bytes]:
        """Started again on the same pack, it goes on with the same run."""
        return self.start(*self.program, "teaching-bench", "--cases", pack, "--key", pack, *flags)

    def json(self, *words: object) -> Any:
        """What a command prints with --json."""
        process = self.start(*self.program, *words, "--json", stdout=subprocess.PIPE)
        assert process.stdout
        printed = process.stdout.read()
        self.finish(process)
        return json.loads(printed)

    def inspect(self, program: str, pack: str, *, resumable: bool = False) -> subprocess.Popen[bytes]:
        self.env |= {"SIM_BASE_URL": self.url, "SIM_API_KEY": "none"}
        task = self.folder / "inspect_task.py"
        task.write_text(Path(__file__).with_name(task.name).read_text())
        arguments = {
            "pack": str(self.folder / pack),
            "instructions": BASE,
            "judge": f"openai-api/sim/{MODELS['judge']}",
        }
        (self.folder / f"{pack}.json").write_text(json.dumps(arguments))
        return self.start(
            *(program, "eval-set" if resumable else "eval", task.name, "--task-config", f"{pack}.json"),
            *("--model", f"openai-api/sim/{MODELS['actor']}", "--log-dir", f"logs-{pack}"),
            *INSPECT_TUNING.split(),
        )

    def _workers_seen(self) -> int:
        try:
            page = self._http.get(
                self.env["EVALFARM_URL"] + "/metrics", headers={"authorization": f"Bearer {_TOKEN}"}
            )
        except httpx.TransportError:
            return 0
        lines = (line for line in page.text.splitlines() if line.startswith("evalfarm_workers "))
        return int(float(next(lines, "none 0").split()[1]))


def kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
