"""What every part of the gate is handed: the store, the settings and the time."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from evalfarm_core.errors import BadInput
from evalfarm_core.settings.schema import Settings
from evalfarm_storage.backend import Backend
from evalfarm_storage.store import FARM, Store

ID_PATTERN = r"^[0-9]{8}-[0-9]{6}-[0-9a-f]{9}$"


def time_of_id(identifier: str) -> datetime:
    """When an id was made, to the millisecond."""
    second = datetime.strptime(identifier[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    return second.replace(microsecond=1000 * int(identifier[16:19], 16))


@dataclass(frozen=True)
class Farm:
    backend: Backend
    settings: Callable[[], Settings]
    clock: Callable[[], float] = time.time
    drives_every_run: bool = True
    """False in a command that drives only its own run."""

    @property
    def store(self) -> Store:
        """For what belongs to no project."""
        return Store(self.backend, FARM)

    def project(self, name: str) -> Project:
        if name == FARM:
            raise BadInput(f'"{FARM}" is reserved. Choose another name for the project.')
        return Project(self, Store(self.backend, name))

    def now(self) -> datetime:
        return datetime.fromtimestamp(round(self.clock(), 3), UTC)

    def new_id(self) -> str:
        """Ids sort by the time at which they were made."""
        now = self.now()
        return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03x}{secrets.token_hex(3)}"


@dataclass(frozen=True)
class Project:
    """One pointer, one ledger and one body of knowledge, with the runs behind them."""

    farm: Farm
    store: Store

    @property
    def name(self) -> str:
        return self.store.project
