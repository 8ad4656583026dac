"""How the simulated provider behaves, and how a test overrides one reply."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from evalfarm_core.model.roles import ROLES, SIMULATED_PREFIX, Role

Api = Literal["openai", "openai-responses", "anthropic"]

MODELS: dict[Role, str] = {role: SIMULATED_PREFIX + role for role in ROLES}
"""A suffix, as in `evalfarm-simulated-judge-2`, names another model that plays the same role."""


def role_of(model: str) -> Role | None:
    return next((role for role, name in MODELS.items() if f"{model}-".startswith(f"{name}-")), None)


@dataclass(frozen=True, slots=True)
class Call:
    """A well-formed request, with the right key, for a model that is served."""

    role: Role
    model: str
    api: Api
    body: dict[str, Any]
    headers: Mapping[str, str]
    """With lower-case names."""
    instructions: str
    """The system text that comes before the conversation."""
    messages: tuple[tuple[str, str], ...]
    """The conversation, as (role, text)."""
    max_tokens: int | None
    tools: tuple[str, ...] = ()
    """The names of those on offer."""
    tool_results: tuple[tuple[str, str, str], ...] = ()
    """The name, arguments and result of each call since the user last spoke."""
    images: tuple[bytes, ...] = ()
    tool_text: str = ""
    """The tools' declarations, and all calls and results."""
    marked: str | None = None
    """The text up to the request's last cache mark."""

    @property
    def text(self) -> str:
        """The instructions and all that was said."""
        return "\n".join([self.instructions, *(text for _, text in self.messages)])


@dataclass(frozen=True, slots=True)
class Reply:
    """What to change about one reply. What is left unset stays as it would have been.

    `Reply(model="other")` changes only the served model's name, and `Reply(delay=2)` only the wait.
    """

    status: int = 200
    content: str | None = None
    """The model's text or, with an error status, the error's message."""
    finish_reason: str | None = None
    """OpenAI's `stop`, `length` and `content_filter` are translated for the other APIs."""
    model: str | None = None
    code: str | None = None
    body: Any = None
    """The whole body: bytes and text go as they are, anything else as JSON."""
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float | None = None
    until: threading.Event | None = None
    """The reply is held back until this is set, while other calls are served."""
    dropped: bool = False
    tool_calls: Sequence[tuple[str, dict[str, Any]]] = ()
    """The name and arguments of each tool that the model calls."""

    @classmethod
    def text(cls, text: str, finish_reason: str | None = None, model: str | None = None) -> Reply:
        return cls(content=text, finish_reason=finish_reason, model=model)

    @classmethod
    def error(
        cls, status: int, code: str | None = None, message: str = "", *, retry_after: float | None = None
    ) -> Reply:
        """An error in the shape of whichever API was called."""
        headers = {} if retry_after is None else {"retry-after": f"{retry_after:g}"}
        return cls(status=status, code=code, content=message, headers=headers)

    @classmethod
    def raw(cls, body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Reply:
        return cls(status=status, body=body, headers=headers or {})

    @classmethod
    def drop(cls) -> Reply:
        """Close the connection without a word."""
        return cls(dropped=True)


@dataclass(slots=True)
class BatchBehaviour:
    offered: bool = True
    """Without it the batch routes answer 404, as those of most compatible servers do."""
    seconds: float = 0.0
    """How long a batch takes. It is read afresh, so lowering it ends the batches that are open."""
    max_queued: float = math.inf
    """The most requests that open batches may hold together."""
    replies_to_lose: int = 0
    """So many creations succeed, and the connection is then closed with no reply."""
    requests_to_expire: int = 0


@dataclass(slots=True)
class Behaviour:
    """Read afresh for every call, so it may be changed while the simulator serves."""

    latency: float = 0.0
    """The mean wait for an answer, in seconds. Most are quicker and a few much slower."""
    requests_per_minute: float | None = None
    """For each model, as is `tokens_per_minute`."""
    tokens_per_minute: float | None = None
    burst_seconds: float = 2.0
    """How much unused allowance is saved up."""
    announce_limits: bool = True
    """Without it, no header tells the limits or how long to wait."""
    error_rate: float = 0.0
    """The share of calls that fail: half with a 500, half with a dropped connection."""
    judge_noise: float = 0.0
    """The share of marks that the judge flips."""
    reply_padding: int = 0
    """Characters of prose added to each of the actor's replies."""
    api_key: str | None = None
    seed: int = 0
    batch: BatchBehaviour = field(default_factory=BatchBehaviour)
    intercept: Callable[[Call], Reply | None] | None = None
    """Sees each call before the limits do. It runs on the serving thread, so it must not block:
    use `Reply(delay=...)` or `Reply(until=...)`. What it raises is raised again when the simulator stops."""
