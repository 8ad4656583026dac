"""Puts a stage's questions to a learner. Questions go to stderr, which leaves stdout to the result."""

from __future__ import annotations

import sys

from evalfarm.output.terminal import Terminal
from evalfarm_core.api.learners import CheckDocument, ItemDocument, StageDocument
from evalfarm_core.errors import BadInput, EvalfarmError, Refused
from evalfarm_tutoring.learning.bank import MAX_ANSWER_CHARACTERS
from evalfarm_tutoring.learning.grading import stated_number
from evalfarm_tutoring.learning.stages import not_due

_HELP = "Did you have help from a person, a tutor, notes or a calculator? (yes, no, or Enter to not say)"
_ASSISTANCE = {
    **dict.fromkeys(("y", "yes", "assisted"), "assisted"),
    **dict.fromkeys(("n", "no", "unassisted"), "unassisted"),
    **dict.fromkeys(("", "unknown"), "unknown"),
}


def stage_to_take(check: CheckDocument, name: str | None) -> StageDocument:
    left = [stage for stage in check.stages if stage.status != "submitted" and name in (None, stage.name)]
    if not left:
        what = f"The {name} stage" if name else "Every stage"
        raise Refused(f"{what} is already submitted, and a submission is final.", code="already_submitted")
    if due := next((stage for stage in left if stage.status == "due"), None):
        return due
    raise not_due(left[0].name, left[0].due_at)


def ask(check: CheckDocument, stage: StageDocument, assistance: str | None) -> tuple[dict[str, str], str]:
    """The answers and the assistance. It raises unless the learner reaches the end."""
    terminal = Terminal(sys.stderr)
    terminal.line((f"{check.topic}: {stage.name}", "bold"))
    terminal.line("Leave an answer blank if you do not know. Ctrl-C stops without submitting anything.")
    try:
        answers = {}
        for number, item in enumerate(stage.items, start=1):
            terminal.line()
            terminal.line((f"{number} of {len(stage.items)}. ", "dim"), item.prompt)
            answers[item.id] = _answer(terminal, item)
        terminal.line()
        assistance = assistance or _assistance(terminal)
        if sys.stdin.isatty() and not _confirmed(terminal):
            raise EOFError
    except (EOFError, KeyboardInterrupt):
        terminal.line()
        raise EvalfarmError(
            f"Stopped; nothing was submitted. To start again: evalfarm learning-check take {check.id}",
            code="interrupted",
        ) from None
    return answers, assistance


def _answer(terminal: Terminal, item: ItemDocument) -> str:
    previous = None
    while True:
        answer = _read()
        if len(answer) > MAX_ANSWER_CHARACTERS:
            _object(terminal, f"An answer has at most {MAX_ANSWER_CHARACTERS} characters.")
        elif (
            not sys.stdin.isatty()
            or not item.numeric
            or answer in ("", previous)
            or stated_number(answer, item.prompt)
        ):
            return answer
        else:
            _object(terminal, "Give one number, such as 100, 2/7, 4 1/3 or 0.9, or leave it blank.")
        previous = answer


def _assistance(terminal: Terminal) -> str:
    terminal.line(_HELP)
    while True:
        try:
            reply = _read().lower()
        except EOFError:
            if sys.stdin.isatty():
                raise
            return "unknown"  # Piped answers are whole without this line.
        if reply in _ASSISTANCE:
            return _ASSISTANCE[reply]
        _object(terminal, "Answer yes or no to whether you had help.")


def _confirmed(terminal: Terminal) -> bool:
    while True:
        terminal.line("Submit these answers? They cannot be changed afterwards. (Enter or yes, or no)")
        if (reply := _read().lower()) in ("", "y", "yes", "n", "no"):
            return not reply.startswith("n")


def _object(terminal: Terminal, problem: str) -> None:
    # Asking a pipe again would hand each later answer to the wrong question.
    if not sys.stdin.isatty():
        raise BadInput(f"{problem} Nothing was submitted.")
    terminal.line((problem, "yellow"))


def _read() -> str:
    print("> ", end="", file=sys.stderr, flush=True)
    try:
        line = sys.stdin.readline()
    except UnicodeError:
        raise BadInput("The answers are not UTF-8 text. Nothing was submitted.") from None
    if not line:
        raise EOFError
    return line.strip()
