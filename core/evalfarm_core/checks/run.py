"""Decides a criterion that carries a check, with no model call."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from evalfarm_core.checks.numbers import final_answer, numbers_in, read_number
from evalfarm_core.checks.tools import look_for_call
from evalfarm_core.matching.regex import search
from evalfarm_core.model.conversations import Conversation, as_read, numbered
from evalfarm_core.model.criteria import (
    Check,
    ContainsCheck,
    JsonSchemaCheck,
    NumberCheck,
    RegexCheck,
    RuleCheck,
    ToolCallCheck,
)

_LOOKALIKES = str.maketrans("‘’“”", "''\"\"") | {0xFEE0 + code: code for code in range(0x21, 0x7F)}
"""Curly quotes, and the full-width letters, digits and signs of East Asian text."""


@dataclass(frozen=True)
class CheckResult:
    passed: bool
    rationale: str


RuleChecker = Callable[[RuleCheck, Sequence[Conversation]], CheckResult]
"""Decides a `rule` check. The rules belong to the tutoring package, which core does not import."""


def run_check(check: Check, conversations: Sequence[Conversation], check_rule: RuleChecker) -> CheckResult:
    """Only turns marked `by_actor` can fail a check; the others are context.

    Raises when the check cannot finish, which is missing evidence and not a fail.
    """
    if isinstance(check, ToolCallCheck):
        found, account = look_for_call(check, conversations)
        return CheckResult(found != check.negate, account)
    replies = _replies(check, conversations)
    if not any(reply.strip() for _, reply in replies):
        return CheckResult(False, "The actor said nothing.")
    if isinstance(check, RuleCheck):
        return check_rule(check, conversations)
    which = check.reply or ("every" if check.negate else "last")
    chosen = {"first": replies[:1], "last": replies[-1:]}.get(which, replies)
    for number, reply in chosen:
        found, account = _look(check, reply)
        passed = found != check.negate
        name = "The reply" if len(replies) == 1 else f"Turn {number}"
        if len(chosen) == 1 or passed == (which == "any"):
            return CheckResult(passed, f"{name} {account}.")
    return CheckResult(
        passed, f"All {len(chosen)} replies {'pass' if passed else 'fail'}. The last {account}."
    )


def _replies(check: Check, conversations: Sequence[Conversation]) -> list[tuple[int, str]]:
    """Each of the actor's replies, with the number of the turn that ends it.

    What the actor writes beside its tool calls is part of the reply, but not of a JSON answer.
    """
    replies = []
    for turns in numbered(conversations):
        read = (
            [each for each in turns if not each[1].tool_step]
            if check.type == "json_schema"
            else as_read(turns)
        )
        replies += [(number, turn.content) for number, turn in read if turn.by_actor]
    return replies


def _look(check: ContainsCheck | RegexCheck | JsonSchemaCheck | NumberCheck, reply: str) -> tuple[bool, str]:
    """Whether the reply has what the check looks for, and a phrase for the rationale."""
    match check:
        case ContainsCheck():
            found = _comparable(check.text, check.ignore_case) in _comparable(reply, check.ignore_case)
            return found, f'{"contains" if found else "does not contain"} "{check.text[:80]}"'
        case RegexCheck():
            matched = search(check.pattern, reply.strip(), ignore_case=check.ignore_case)
            if matched is None:
                return False, f"does not match /{check.pattern[:80]}/"
            return True, f'matches /{check.pattern[:80]}/ with "{matched[:80]}"'
        case JsonSchemaCheck():
            # jsonschema is slow to import, and most packs never need it.
            from evalfarm_core.matching.json_replies import schema_fault

            fault = schema_fault(check.json_schema, reply)
            return fault is None, "fits the schema" if fault is None else f"does not fit the schema: {fault}"
        case NumberCheck():
            return _look_for_number(check, reply)


def _comparable(text: str, ignore_case: bool) -> str:
    text = unicodedata.normalize("NFC", text).translate(_LOOKALIKES)
    return text.casefold() if ignore_case else text


def _look_for_number(check: NumberCheck, reply: str) -> tuple[bool, str]:
    value, tolerance = Fraction(check.value), Fraction(check.tolerance)
    wanted = f"{check.value} ± {check.tolerance}" if tolerance else check.value

    def is_near(written: str) -> bool:
        number = read_number(written)
        if number is None:
            return False
        # To "what percentage?", 40% is the answer 40 as much as it is 0.4.
        meanings = (number, number * 100) if written.endswith(("%", "cent")) else (number,)
        return any(abs(meaning - value) <= tolerance for meaning in meanings)

    if check.negate:
        stated = next(filter(is_near, numbers_in(reply)), None)
        return stated is not None, f"states {stated}" if stated else f"does not state {wanted}"
    answer = final_answer(reply)
    if answer is None:
        return False, f"has no number; {wanted} was expected"
    return is_near(answer), f"answers {answer}; {wanted} was expected"
