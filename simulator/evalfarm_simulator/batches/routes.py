"""Sends each request for a batch route to its API."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

from evalfarm_simulator.batches.anthropic import AnthropicBatches
from evalfarm_simulator.batches.openai import OpenAIBatches
from evalfarm_simulator.batches.queue import Answer, BatchQueue, as_json
from evalfarm_simulator.behaviour import BatchBehaviour
from evalfarm_simulator.conversation import Refusal
from evalfarm_simulator.dialects import DIALECTS
from evalfarm_simulator.wire import Request, Response


class BatchRoutes:
    def __init__(
        self,
        answer: Answer,
        behaviour: Callable[[], BatchBehaviour],
        check_key: Callable[[Mapping[str, str]], None] = lambda _: None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`check_key` raises `Refusal`."""
        self.queue = BatchQueue(answer, behaviour, clock)
        self._behaviour, self._check_key = behaviour, check_key
        self._openai, self._anthropic = OpenAIBatches(self.queue), AnthropicBatches(self.queue)

    @property
    def kept(self) -> list[str]:
        """The ids of the files and batches that still hold a caller's text."""
        return [*self._openai.files, *(name for name in self.queue.batches if name.startswith("msgbatch_"))]

    def serve(self, request: Request) -> Response | None:
        """None if the request is not for a batch route."""
        anthropic = request.path.startswith("/v1/messages/batches")
        if (
            not (anthropic or request.path.startswith(("/v1/files", "/v1/batches")))
            or not self._behaviour().offered
        ):
            return None
        try:
            self._check_key(request.headers)
            self.queue.run_due()
            try:
                return (self._anthropic if anthropic else self._openai).serve(request)
            except (ValueError, KeyError, TypeError):
                raise Refusal("The request lacks a field, or has one of the wrong type.") from None
        except Refusal as refusal:
            dialect = DIALECTS["/v1/messages" if anthropic else "/v1/chat/completions"]
            body = dialect.error(refusal.status, refusal.code, str(refusal), self.queue.new_id("req_"))
            return as_json(refusal.status, body)
