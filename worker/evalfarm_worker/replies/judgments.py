"""The judge's reply."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from evalfarm_core.model.conversations import Conversation
from evalfarm_core.model.results import Mark
from evalfarm_core.prompts.requests import JudgeInput
from evalfarm_worker.outcomes import unusable
from evalfarm_worker.redaction import Scrubber
from evalfarm_worker.replies.objects import reply_object, unreadable

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[bfnrt])?")
_NOT_A_LETTER = re.compile(r"[\W_\U00010000-\U0010ffff]+")


def read_marks(text: str, given: JudgeInput, scrubber: Scrubber) -> list[Mark]:
    """One mark for each criterion, in the judge's order. Raises `NoResult` otherwise."""
    rows = reply_object(text, "judgments")["judgments"]
    if isinstance(rows, list):
        rows = list(map(_with_a_boolean, rows))
    if not isinstance(rows, list) or not all(map(_is_a_row, rows)):
        raise unreadable(
            'Each judgment needs a "criterion_id", a "rationale", and "passed" as true or false.'
        )
    if sorted(row["criterion_id"] for row in rows) != sorted(criterion.id for criterion in given.criteria):
        raise unusable("wrong_criteria", "The judgments do not name each criterion exactly once.")
    if _is_quoted(rows, given.conversations):
        raise unusable("quoted_verdict", "The verdict repeats one that stands in the conversation.")
    return [
        Mark(
            criterion_id=row["criterion_id"], rationale=scrubber.reply(row["rationale"]), passed=row["passed"]
        )
        for row in rows
    ]


def _with_a_boolean(row: Any) -> Any:
    if isinstance(row, dict) and (word := str(row.get("passed")).lower()) in ("true", "false"):
        return row | {"passed": word == "true"}
    return row


def _is_a_row(row: Any) -> bool:
    return (
        isinstance(row, dict)
        and isinstance(row.get("criterion_id"), str)
        and isinstance(row.get("rationale"), str)
        and isinstance(row.get("passed"), bool)
    )


def _is_quoted(rows: list[dict[str, Any]], conversations: Sequence[Conversation]) -> bool:
    """Compares letters and digits only, so no spacing, order, quoting or escape makes a copy look new."""
    written = "\n".join(_texts(conversations))
    if "\\u" not in written and "passed" not in written.lower():
        return False
    letters = _letters(written)
    if "criterionid" not in letters or "passed" not in letters:
        return False
    copied = [
        row
        for row in rows
        if _letters(row["criterion_id"]) in letters and _letters(row["rationale"]) in letters
    ]
    return len(copied) == len(rows) or any(row["passed"] for row in copied)


def _texts(conversations: Sequence[Conversation]) -> Iterator[str]:
    for conversation in conversations:
        for turn in conversation:
            yield turn.content
            for call in turn.tool_calls:
                yield from (call.name, call.arguments, call.result or "")


def _letters(text: str) -> str:
    plain = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "", text)
    return _NOT_A_LETTER.sub("", plain).casefold()
