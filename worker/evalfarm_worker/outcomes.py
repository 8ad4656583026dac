"""How a job ends without a result, and what a call cost."""

from __future__ import annotations

from typing import Literal, NamedTuple

from evalfarm_core.model.jobs import Outcome


class Bill(NamedTuple):
    billed: Literal["yes", "no", "unknown"] = "no"
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0


FREE = Bill()
PERHAPS_BILLED = Bill("unknown")


class NoResult(Exception):
    """`detail` may quote a case, so it goes to the store and never to a log or a heartbeat."""

    def __init__(self, outcome: Outcome, code: str, detail: str = "", bill: Bill = FREE) -> None:
        super().__init__(code)
        self.outcome = outcome
        self.code = code
        self.detail = detail
        self.bill = bill
        self.status = 0
        """The HTTP status of a provider's error."""
        self.words = detail
        """What the provider said, on one short line and without the key. It may quote a case."""


def unusable(code: str, detail: str) -> NoResult:
    return NoResult("unusable", code, detail)
