"""A caller's values as JSON. Those of numpy and pandas are known by what they do, so neither is imported."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import date, time
from typing import Any

from evalfarm_core.errors import BadInput


def plain(value: Any) -> Any:
    """Arrays become lists, dates become text, and a missing value (NaN, NaT or NA) becomes None."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if (value == value) is not True:
        return None
    return value.isoformat() if isinstance(value, date | time) else value


def as_json(body: Any) -> bytes:
    return json.dumps(body, default=_from_numpy).encode()


def _from_numpy(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise BadInput(f"An argument holds a {type(value).__name__}. Give text, a number, a list or a dict.")
