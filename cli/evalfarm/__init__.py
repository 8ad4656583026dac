"""Know whether a change to the instructions of a model is better before it ships.

The names in `__all__` are evalfarm's whole public Python interface.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evalfarm_core.errors import EvalfarmError

if TYPE_CHECKING:
    from evalfarm.client.client import Client, LearningCheck, Revision, Run, Session

__all__ = ["Client", "EvalfarmError", "LearningCheck", "Revision", "Run", "Session"]


def __getattr__(name: str) -> Any:
    # The command line imports this package too, and must start without httpx and pydantic.
    if name not in __all__:
        raise AttributeError(f"module 'evalfarm' has no attribute '{name}'")
    from evalfarm.client import client

    return getattr(client, name)
