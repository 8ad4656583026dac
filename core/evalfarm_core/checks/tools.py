"""What is made of the actor's tool calls: their answers from a case's fixtures, and the `tool_call` check."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from evalfarm_core.errors import TooLarge
from evalfarm_core.model.conversations import Conversation, ToolCall, numbered
from evalfarm_core.model.criteria import ToolCallCheck
from evalfarm_core.model.tools import MAX_CALLS_A_STEP, Tool

_NO_FIXTURE = "Done."
"""The answer of a tool that declares no result at all."""


class _Unanswerable(Exception):
    """Its message goes to the actor as the call's result."""


def answered(calls: Sequence[ToolCall], tools: Sequence[Tool]) -> tuple[ToolCall, ...]:
    """Each call with its result. A wrong call gets an error to read, as it would from a real application."""
    by_name, results = {tool.name: tool for tool in tools}, []
    for number, call in enumerate(calls):
        try:
            if number >= MAX_CALLS_A_STEP:
                raise _Unanswerable(f"At most {MAX_CALLS_A_STEP} tools may be called at once.")
            if call.result is None:
                call = call.model_copy(update={"result": _answer(call, by_name)})
        except (_Unanswerable, TooLarge) as error:
            call = call.model_copy(update={"result": f"Error: {error}", "is_error": True})
        results.append(call)
    return tuple(results)


def _answer(call: ToolCall, tools: dict[str, Tool]) -> str:
    if (tool := tools.get(call.name)) is None:
        raise _Unanswerable(f'There is no tool called "{call.name[:80]}". The tools are: {", ".join(tools)}.')
    if fault := _arguments_fault(call, tool.parameters):
        raise _Unanswerable(f"The arguments do not fit the tool's parameters: {fault}.")
    for fixture in tool.results:
        if not _arguments_fault(call, fixture.when):
            return _as_text(fixture.result)
    if tool.result is None and tool.results:
        raise _Unanswerable("There is no result for these arguments.")
    return _NO_FIXTURE if tool.result is None else _as_text(tool.result)


def _as_text(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


def _arguments_fault(call: ToolCall, schema: dict[str, Any]) -> str | None:
    # jsonschema is slow to import, and most packs never need it.
    from evalfarm_core.matching.json_replies import json_fault

    # Several servers send no text at all for a call with no arguments.
    return json_fault(schema, call.arguments.strip() or "{}")


def look_for_call(check: ToolCallCheck, conversations: Sequence[Conversation]) -> tuple[bool, str]:
    """Whether the actor made a call that the check looks for, and a sentence for the rationale."""
    account = f"The actor never calls {check.name}."
    for turns in numbered(conversations):
        for number, turn in turns:
            for call in turn.tool_calls if turn.by_actor else ():
                if call.name != check.name:
                    continue
                made = f"Turn {number} calls {call.name} with {call.arguments.strip()[:200] or '{}'}"
                fault = None if check.json_schema is None else _arguments_fault(call, check.json_schema)
                if fault is None:
                    return True, f"{made}."
                account = f"No call of {check.name} fits the schema. {made}: {fault}."
    return False, account
