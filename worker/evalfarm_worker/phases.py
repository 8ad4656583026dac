"""Lets jobs that are ready together go through each phase of their work in turn."""

from __future__ import annotations

import asyncio


async def end_phase() -> None:
    """A whole job's code does not fit the CPU's caches, but one phase's does, and so runs faster."""
    await asyncio.sleep(0)
