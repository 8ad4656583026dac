"""OpenAI's files and batches, which Azure OpenAI also speaks."""

from __future__ import annotations

import json
from email.parser import BytesParser
from email.policy import HTTP
from typing import Any, NamedTuple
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

_PREFIX = "batch_"
_MAX_REQUESTS = 50_000
_ENDPOINTS = ("/v1/chat/completions", "/v1/responses")


class File(NamedTuple):
    name: str
    purpose: str
    created: float
    content: bytes


class _InvalidFile(Exception):
    """Found only after the batch has been created, which then turns `failed`."""

    def __init__(self, code: str, message: str, line: int | None = None) -> None:
        self.error = {"code": code, "message": message, "line": line, "param": None}


class OpenAIBatches:
    def __init__(self, queue: BatchQueue) -> None:
        self.files: dict[str, File] = {}
        self._queue = queue

    def serve(self, request: Request) -> Response:
        """Raises `Refusal`."""
        query = dict(parse_qsl(request.query))
        match request.method, *request.path.split("/")[2:]:
            case "POST", "files":
                return as_json(200, self._show_file(self._upload(request)))
            case "GET", "files":
                names = [
                    name for name, file in self.files.items() if query.get("purpose") in (None, file.purpose)
                ]
                return as_page([self._show_file(name) for name in names], more=False)
            case "GET", "files", name, "content" if name in self.files:
                return Response(200, self.files[name].content, {"content-type": "application/jsonl"})
            case "DELETE", "files", name if self.files.pop(name, None):
                return as_json(200, {"id": name, "object": "file", "deleted": True})
            case "POST", "batches":
                return self._queue.creation_reply(
                    self._show(self._create(request)) | {"status": "validating"}
                )
            case "GET", "batches":
                batches, more = self._queue.newest_first(
                    _PREFIX, query.get("after"), int(query.get("limit", 20))
                )
                return as_page([self._show(batch) for batch in batches], more)
            case "GET", "batches", name if name in self._queue.batches:
                return as_json(200, self._show(self._queue.batches[name]))
            case "POST", "batches", name, "cancel" if name in self._queue.batches:
                batch = self._queue.batches[name]
                if batch.ended is not None:
                    raise Refusal("Cannot cancel a batch that has ended.", 409)
                batch.cancelled = True
                return as_json(200, self._show(batch))
        raise Refusal("No such object.", 404)

    def _upload(self, request: Request) -> str:
        head = f"content-type: {request.headers.get('content-type')}\r\n\r\n".encode()
        form = BytesParser(policy=HTTP).parsebytes(head + request.body)
        parts = {part.get_param("name", header="content-disposition"): part for part in form.iter_parts()}
        values = {name: part.get_payload(decode=True) for name, part in parts.items()}
        content = values.get("file")
        if values.get("purpose") != b"batch" or not isinstance(content, bytes):
            raise Refusal("Send a file, with the purpose 'batch'.")
        if not (name := parts["file"].get_filename("")).endswith(".jsonl"):
            raise Refusal("Invalid file format for Batch API. Must be .jsonl")
        return self._keep(name, "batch", content)

    def _keep(self, name: str, purpose: str, content: bytes) -> str:
        file_id = self._queue.new_id("file-")
        self.files[file_id] = File(name, purpose, self._queue.clock(), content)
        return file_id

    def _create(self, request: Request) -> QueuedBatch:
        asked = json.loads(request.body)
        if asked["input_file_id"] not in self.files:
            raise Refusal("input_file_id: no such file.")
        if asked["endpoint"] not in _ENDPOINTS or asked["completion_window"] != "24h":
            raise Refusal(f"The endpoint must be one of {', '.join(_ENDPOINTS)}, and the window 24h.")
        try:
            lines, errors = self._read(self.files[asked["input_file_id"]].content, asked["endpoint"]), None
        except _InvalidFile as invalid:
            lines, errors = [], {"object": "list", "data": [invalid.error]}
        batch = self._queue.add(_PREFIX, request.headers, lines)
        shown = ("input_file_id", "endpoint", "completion_window", "metadata")
        batch.fields = {name: asked.get(name) for name in shown} | {"errors": errors}
        batch.ended = batch.created if errors else None
        return batch

    def _read(self, content: bytes, endpoint: str) -> list[BatchLine]:
        lines: dict[str, BatchLine] = {}
        models = set()
        for number, text in enumerate(content.splitlines(), 1):
            try:
                row = json.loads(text)
                name, target = row["custom_id"], (row["method"], row["url"])
                models.add(row["body"]["model"])
            except (ValueError, KeyError, TypeError):
                raise _InvalidFile("invalid_json_line", "This line is not a request.", number) from None
            if name in lines or target != ("POST", endpoint) or len(models) > 1:
                raise _InvalidFile("invalid_request", "Ids must differ, with one url and one model.", number)
            lines[name] = BatchLine(name, endpoint, json.dumps(row["body"]).encode())
        if not 0 < len(lines) <= _MAX_REQUESTS:
            raise _InvalidFile("invalid_request", f"A file holds 1 to {_MAX_REQUESTS:,} requests.")
        if not self._queue.has_room(len(lines)):
            raise _InvalidFile("token_limit_exceeded", "Enqueued token limit reached.")
        return list(lines.values())

    def _show_file(self, file_id: str) -> dict[str, Any]:
        file = self.files[file_id]
        return {
            "id": file_id,
            "object": "file",
            "bytes": len(file.content),
            "created_at": int(file.created),
            "filename": file.name,
            "purpose": file.purpose,
            "status": "processed",
        }

    def _show(self, batch: QueuedBatch) -> dict[str, Any]:
        completed = sum(outcome.status == 200 for outcome in batch.outcomes)
        for field, succeeded in (("output_file_id", True), ("error_file_id", False)):
            if field not in batch.fields and batch.ended is not None:
                rows = json_lines(_row(each) for each in batch.outcomes if (each.status == 200) == succeeded)
                batch.fields[field] = self._keep(f"{batch.id}.jsonl", "batch_output", rows) if rows else None
        return batch.fields | {
            "id": batch.id,
            "object": "batch",
            "status": _status(batch),
            "created_at": int(batch.created),
            "expires_at": int(batch.created) + LIFETIME_SECONDS,
            "request_counts": {
                "total": batch.size,
                "completed": completed,
                "failed": len(batch.outcomes) - completed,
            },
        }


def _status(batch: QueuedBatch) -> str:
    if batch.ended is None:
        return "cancelling" if batch.cancelled else "in_progress"
    if batch.fields["errors"]:
        return "failed"
    return next((each.status for each in batch.outcomes if isinstance(each.status, str)), "completed")


def _row(outcome: LineOutcome) -> dict[str, Any]:
    row = {
        "id": f"batch_req_{outcome.custom_id}",
        "custom_id": outcome.custom_id,
        "response": None,
        "error": None,
    }
    if isinstance(outcome.status, str):
        return {**row, "error": {"code": f"batch_{outcome.status}", "message": "This request was not run."}}
    return {**row, "response": {"status_code": outcome.status, "request_id": row["id"], "body": outcome.body}}
