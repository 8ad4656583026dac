"""Which processes make up a farm on one machine, and which secrets each is given."""

from __future__ import annotations

import os
import secrets
import shutil
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field

from evalfarm.serve import logins
from evalfarm.serve.listening import LOOPBACK, listen
from evalfarm.serve.supervisor import Service
from evalfarm_core.errors import BadInput
from evalfarm_core.settings.file import SettingsFile

_REDIS_PROGRAMS = ("redis-server", "valkey-server")
_SERVICE_SECRETS = {"EVALFARM_ADMIN_TOKEN", "EVALFARM_TOKEN", "EVALFARM_URL", logins.OURS, logins.FLOWERS}
# Workers stop first and Redis last, so that the scheduler receives the last results.
_STOP_FIRST, _STOP_NEXT, _STOP_LAST = range(3)


class Ports(ExitStack):
    """Holds each port until all are chosen, so that none is chosen twice."""

    def take(self, given: int | None, usual: int = 0, option: str = "") -> int:
        """A port that was asked for must be free. If the usual one is taken, any free one is used."""
        try:
            listener = listen(LOOPBACK, usual if given is None else given, option)
        except BadInput:
            if given is not None:
                raise
            listener = listen(LOOPBACK, 0, option)
        return int(self.enter_context(listener).getsockname()[1])


def redis_program() -> str | None:
    return next(filter(None, map(shutil.which, _REDIS_PROGRAMS)), None)


@dataclass
class Layout:
    settings: SettingsFile
    broker: str | None = field(repr=False)
    services: list[Service] = field(default_factory=list)

    @property
    def keyless(self) -> dict[str, str]:
        """This process's environment, without the secrets that only some services need."""
        hidden = _SERVICE_SECRETS | self._keys().keys() | self._webhook().keys()
        return {name: value for name, value in os.environ.items() if name not in hidden}

    def add_redis(self, program: str, port: int) -> None:
        password = secrets.token_hex(24)
        self.broker = f"redis://:{password}@{LOOPBACK}:{port}/0"
        # On its standard input, the password is in neither a file nor the list of processes.
        configuration = f"""
            bind {LOOPBACK}
            port {port}
            requirepass {password}
            save ""
            appendonly no
            dbfilename never-written-{secrets.token_hex(8)}.rdb
            maxmemory-policy noeviction
            loglevel warning
        """
        self.services.append(Service("redis", [program, "-"], self.keyless, _STOP_LAST, configuration))

    def add_gate(self, port: int, token: str) -> None:
        keys = {} if self.broker else self._keys()
        self._add(
            "gate", ["gate", f"--port={port}"], {**keys, **self._webhook(), "EVALFARM_ADMIN_TOKEN": token}
        )

    def add_fleet(self, workers: int) -> None:
        self._add("scheduler", ["scheduler"], {})
        for number in range(1, workers + 1):
            self._add(f"worker-{number}", ["worker"], self._keys(), _STOP_FIRST)

    def add_flower(self, port: int, who: logins.Logins) -> None:
        self._add("flower", ["flower", f"--port={port}"], {who.variable or logins.OURS: ",".join(who.pairs)})

    def _add(self, name: str, words: list[str], own: dict[str, str], stage: int = _STOP_NEXT) -> None:
        environment = self.keyless | own
        if self.broker:
            environment["EVALFARM_BROKER"] = self.broker
        if self.settings.exists:
            environment["EVALFARM_CONFIG"] = str(self.settings.path)
        # -P keeps a user's own modules in this folder from standing in for ours.
        command = [sys.executable, "-P", "-m", "evalfarm", *words, "--json"]
        self.services.append(Service(name, command, environment, stage))

    def _webhook(self) -> dict[str, str]:
        notify = self.settings().notify
        names = (notify.url_env, notify.secret_env) if notify else ()
        return {name: os.environ[name] for name in names if name in os.environ}

    def _keys(self) -> dict[str, str]:
        """The API keys that the settings name, and any others that an edit of them might name."""
        providers = self.settings().providers.values()
        named = {name for each in providers for name in (each.api_key_env, *each.headers_env.values())}
        return {name: key for name, key in os.environ.items() if name in named or name.endswith("_API_KEY")}
