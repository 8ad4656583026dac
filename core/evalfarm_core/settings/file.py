"""Finds and reads evalfarm.toml, and notices when it changes."""

from __future__ import annotations

import logging
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalfarm_core.errors import BadInput
from evalfarm_core.io.text import read_text
from evalfarm_core.io.validation_errors import explain
from evalfarm_core.settings.schema import Settings

FILE_NAME = "evalfarm.toml"
_FARM_VARIABLES = {"broker": "EVALFARM_BROKER", "store": "EVALFARM_STORE", "project": "EVALFARM_PROJECT"}

log = logging.getLogger(__name__)


class SettingsFile:
    """Call it for the current settings. An edit that breaks the file leaves the last good ones in force."""

    def __init__(self, named: str | Path | None = None, environment: Mapping[str, str] = os.environ) -> None:
        named = named or environment.get("EVALFARM_CONFIG")
        self.path = Path(named or FILE_NAME).absolute()
        self._environment = environment
        self._stamp = self._stamp_now()
        if named and self._stamp is None:
            raise BadInput(f"There are no settings at {named}. Check the path.", code="bad_settings")
        self._settings = self._read()

    @property
    def exists(self) -> bool:
        return self._stamp is not None

    def __call__(self) -> Settings:
        stamp = self._stamp_now()
        if stamp is not None and stamp != self._stamp:
            self._stamp = stamp
            try:
                self._settings = self._read()
            except BadInput as error:
                log.warning("settings_unreadable", extra={"problem": error.message})
        return self._settings

    def _stamp_now(self) -> tuple[int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size

    def _read(self) -> Settings:
        values = self._parse() if self.exists else {}
        farm = values.setdefault("farm", {})
        if isinstance(farm, dict):
            farm["store"] = _resolved(farm.get("store", ".evalfarm"), self.path.parent)
            for key, variable in _FARM_VARIABLES.items():
                if value := self._environment.get(variable):
                    farm[key] = _resolved(value, Path.cwd()) if key == "store" else value
        try:
            return Settings.model_validate(values).in_folder(self.path.parent)
        except ValidationError as error:
            problems = "\n".join(f"{self.path.name}: {line}" for line in explain(error, Settings))
            raise BadInput(problems, code="bad_settings") from None

    def _parse(self) -> dict[str, Any]:
        text = read_text(self.path)
        try:
            return tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            curly = any(quote in text for quote in "“”‘’")
            hint = "Replace its curly quotes with straight ones." if curly else "Correct it there."
            raise BadInput(
                f"{self.path.name} is not valid TOML: {error}. {hint}", code="bad_settings"
            ) from None


def _resolved(store: Any, folder: Path) -> Any:
    if not isinstance(store, str) or "://" in store:
        return store
    return str(folder / os.path.expanduser(store or ".evalfarm"))
