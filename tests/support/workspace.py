"""A user's folder: settings that point at the simulator, and the command line to run in it."""

import contextlib
import dataclasses
import io
import json
import os
import signal
import subprocess
import sys
from typing import NamedTuple

import httpx

from evalfarm import main
from evalfarm.embedded.farm import driving
from evalfarm.embedded.opening import open_farm
from evalfarm_core.settings.file import SettingsFile
from evalfarm_gate.api.app import create_app
from evalfarm_gate.auth.tokens import Tokens
from evalfarm_gate.server import GateServer
from tests.support.packs import BASE, BETTER, make_cases, write_pack

ADMIN_TOKEN = "an-admin-token-for-tests-only"


class Result(NamedTuple):
    code: int
    out: str
    err: str


class Workspace(contextlib.ExitStack):
    """The `workspace` fixture makes its folder the current one."""

    def __init__(self, folder, simulator):
        super().__init__()
        self.folder, self.simulator = folder, simulator
        self.configure()

    def configure(self, more="", **extras):
        """`more` is further TOML; `extras` go to `Simulator.settings_toml`."""
        self.write("evalfarm.toml", self.simulator.settings_toml(**extras) + more)

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")
        return name

    def pack(self, cases=None, name="pack.jsonl"):
        write_pack(self.folder / name, make_cases() if cases is None else cases)
        return name

    def init(self, instructions=BASE):
        return self.json("revision", "init", self.write("base.md", instructions))

    def run(self, *words):
        """One command, in this process, which saves the second that starting another takes."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = main.run([str(word) for word in words])
        return Result(code, out.getvalue(), err.getvalue())

    def json(self, *words, exit=0):
        result = self.run(*words, "--json")
        assert result.code == exit, result.out + result.err
        return json.loads(result.out)

    def experiment(self, kind, cases=None, candidate=BETTER, *more, exit=0):
        files = ("--cases", self.pack(cases), "--candidate", self.write("candidate.md", candidate))
        return self.json(kind, *files, *more, exit=exit)

    def spawn(self, *words, env=None):
        """A command as a process of its own, which ends with the workspace. Its stderr goes to `stderr()`."""
        process = subprocess.Popen(
            [sys.executable, "-m", "evalfarm", *map(str, words)],
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self.enter_context((self.folder / "stderr.log").open("a")),
            start_new_session=True,
        )
        self.enter_context(process)
        self.callback(kill, process)
        return process

    def finish(self, process, exit=0, seconds=120):
        """The JSON that a spawned command prints."""
        out, _ = process.communicate(timeout=seconds)
        assert process.returncode == exit, out + self.stderr()[-3000:]
        return json.loads(out)

    def stderr(self):
        return (self.folder / "stderr.log").read_text()

    def farm(self, **changes):
        """The gate's own view of this workspace's store. `clock=` replaces its time."""
        return dataclasses.replace(open_farm(SettingsFile(self.folder / "evalfarm.toml")), **changes)

    def serve(self, *, working=True, **changes):
        """A gate on loopback, in this process. Unless it is `working`, its runs stay where they are."""
        farm = self.farm(**changes)
        server = self.enter_context(GateServer(create_app(farm, Tokens(farm, ADMIN_TOKEN))))
        if working:
            self.enter_context(driving(farm))
        return self.enter_context(ServedGate(server.url))

    @property
    def generation(self):
        return self.json("revision", "show")["generation"]

    @property
    def calls(self):
        return self.simulator.books.answered.total()


class ServedGate(httpx.Client):
    """An HTTP client that holds the admin's token."""

    def __init__(self, url):
        headers = {"user-agent": "tests", **bearer(ADMIN_TOKEN)}
        super().__init__(base_url=url, headers=headers, timeout=60, trust_env=False)
        self.url = url

    def token(self, *scopes, projects=("default",), name="tester"):
        wanted = {"name": name, "scopes": scopes, "projects": projects}
        return self.post("/v1/tokens", json=wanted).raise_for_status().json()["token"]

    def environment(self, token=ADMIN_TOKEN):
        return {"EVALFARM_URL": self.url, "EVALFARM_TOKEN": token}

    def aim(self, monkeypatch, token=ADMIN_TOKEN):
        """Point this process's commands at the gate."""
        for name, value in self.environment(token).items():
            monkeypatch.setenv(name, value)


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
