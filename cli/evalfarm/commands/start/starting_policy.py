"""Chooses the policy that a new project's settings start on."""

from __future__ import annotations

import re
from pathlib import Path

from evalfarm_core.errors import BadInput
from evalfarm_packs.read import read_pack

_POLICY = re.compile(rb'(?m)^policy = "strict" {4}')


def with_policy_for(settings: bytes, pack: Path) -> bytes:
    """Starter settings, on `sequential` if a model judges the pack: its noise alone would fail `strict`."""
    try:
        with read_pack(pack) as found:
            judged = any(case.judged for case in found.cases() if case.split != "train")
    except BadInput:
        # A pack that was already in the folder may be unfinished. The next step, `pack check`, says so.
        return settings
    return _POLICY.sub(b'policy = "sequential"', settings) if judged else settings
