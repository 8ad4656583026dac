"""Anthropic's Message Batches."""

from __future__ import annotations

import json
import re
from collections import Counter
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl

from evalfarm_simulator.batches.queue import (
    LIFETIME_SECONDS,
    BatchLine,
    BatchQueue,
    LineOutcome,
    QueuedBatch,
    as_json,
    as_page,
    json_lines,
)
from evalfarm_simulator.conversation import Refusal
from evalfarm_simulator.wire import Request, Response

_PREFIX = "msgbatch_"
_MAX_REQUESTS = 100_000
_CUSTOM_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_KINDS = ("succeeded", "errored", "canceled", "expired")


class AnthropicBatches:
    def __init__(self, queue: BatchQueue) -> None:
        self._queue = queue

    def serve(self, request: Request) -> Response:
        """Raises `Refusal`."""
        if "anthropic-version" not in request.headers:
            raise Refusal("anthropic-version: header is required")
        query, rest = dict(parse_qsl(request.query)), request.path.split("/")[4:]
        batch = self._queue.batches.get(rest[0]) if rest else None
        match request.method, *rest:
            case ("POST",):
                return self._queue.creation_reply(_show(self._create(request), request))
            case ("GET",):
                page, more = self._queue.newest_first(
                    _PREFIX, query.get("after_id"), int(query.get("limit", 20))
                )
                return as_page([_show(each, request) for each in page], more)
            case "GET", _ if batch:
                return as_json(200, _show(batch, request))
            case "GET", _, "results" if batch and batch.ended is not None:
                rows = ({"custom_id": each.custom_id, "result": _result(each)} for each in batch.outcomes)
                return Response(200, json_lines(rows), {"content-type": "application/x-jsonl"})
            case "POST", _, "cancel" if batch:
                batch.cancelled = True
                return as_json(200, _show(batch, request))
            case "DELETE", _ if batch:
                if batch.ended is None:
                    raise Refusal("A batch can be deleted only once it has ended.")
                del self._queue.batches[batch.id]
                return as_json(
                    200, {"id": batch.id, "message_batch_id": batch.id, "type": "message_batch_deleted"}
                )
        raise Refusal("No such batch.", 404)

    def _create(self, request: Request) -> QueuedBatch:
        rows = json.loads(request.body)["requests"]
        names = {row["custom_id"] for row in rows}
        if not 0 < len(rows) <= _MAX_REQUESTS:
            raise Refusal(f"requests: a batch holds 1 to {_MAX_REQUESTS:,}")
        if len(names) < len(rows) or not all(map(_CUSTOM_ID.fullmatch, names)):
            raise Refusal("requests: each custom_id must be unique, and 1 to 64 letters, digits, - and _")
        if not self._queue.has_room(len(rows)):
            raise Refusal("Too many requests are waiting in batches.", 429)
        lines = [
            BatchLine(row["custom_id"], "/v1/messages", json.dumps(row["params"]).encode()) for row in rows
        ]
        return self._queue.add(_PREFIX, request.headers, lines)


def _show(batch: QueuedBatch, request: Request) -> dict[str, Any]:
    counts = Counter(_result(each)["type"] for each in batch.outcomes)
    results = f"http://{request.headers.get('host')}/v1/messages/batches/{batch.id}/results"
    open_status = "canceling" if batch.cancelled else "in_progress"
    return {
        "id": batch.id,
        "type": "message_batch",
        "processing_status": open_status if batch.ended is None else "ended",
        "request_counts": {"processing": len(batch.waiting), **{kind: counts[kind] for kind in _KINDS}},
        "created_at": _time(batch.created),
        "expires_at": _time(batch.created + LIFETIME_SECONDS),
        "ended_at": None if batch.ended is None else _time(batch.ended),
        "results_url": None if batch.ended is None else results,
    }


def _result(outcome: LineOutcome) -> dict[str, Any]:
    if isinstance(outcome.status, str):
        return {"type": "expired" if outcome.status == "expired" else "canceled"}
    if outcome.status == 200:
        return {"type": "succeeded", "message": outcome.body}
    return {"type": "errored", "error": outcome.body}


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
