"""learning-check start, list, show, submit, take, topics and add-bank."""

from __future__ import annotations

import secrets
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalfarm.commands.shared.encoding import encoding_option
from evalfarm.commands.shared.options import FILE
from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output
from evalfarm_core.errors import BadInput

if TYPE_CHECKING:
    from evalfarm.client.http import Connection
    from evalfarm.output.terminal import Terminal

_STAGE = click.Choice(["precheck", "immediate", "delayed", "transfer"], case_sensitive=False)
_ASSISTANCE = click.Choice(["unassisted", "assisted", "unknown"], case_sensitive=False)


@click.group("learning-check")
def learning_check() -> None:
    """Measure what a real learner can do, over a week.

    A check has four stages, each with its own items: precheck before the lesson, immediate after it,
    delayed a day after immediate, and transfer a week after. Items are hidden until their stage is due.
    Gain, retention and transfer come from unassisted work only, and are otherwise unknown.
    """


@learning_check.command()
@click.argument("words", metavar="TOPIC", nargs=-1, required=True)
@click.option("--learner", metavar="NAME", help="Your name for the learner. Prefer a pseudonym.")
@click.option("--session", metavar="ID", help="Take its revision and learner. [default: the active revision]")
@click.option("--key", metavar="TEXT", help="Starting again with the same key returns the first check.")
@farm_options
def start(words: tuple[str, ...], learner: str | None, session: str | None, key: str | None) -> Output:
    """Start a check on TOPIC, such as fractions or loop-bounds, and print its id."""
    body = {"topic": " ".join(words), "learner": learner, "session": session}
    with reach(writing=True) as farm:
        return _shown(
            farm.gate.send("POST", "learning-checks", {**body, "key": key or secrets.token_hex(16)})
        )


@learning_check.command("list")
@click.option("--learner", metavar="NAME", help="Only this learner's.")
@click.option("--topic", metavar="TOPIC", help="Only those on this topic.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@farm_options
def list_checks(learner: str | None, topic: str | None, limit: int | None) -> Output:
    """List checks, newest first."""
    from evalfarm.output.learners.learning import render_checks
    from evalfarm_core.io.escape import printable

    filters = {name: printable(text) for name, text in {"learner": learner, "topic": topic}.items() if text}
    with reach() as farm:
        found = farm.gate.items("learning-checks", limit, **filters)
    return Output(found, partial(render_checks, found))


@learning_check.command()
@click.argument("check_id", metavar="ID")
@farm_options
def show(check_id: str) -> Output:
    """Print every stage with its status, and the items of those that are due."""
    with reach() as farm:
        return _shown(_fetch(farm.gate, check_id))


@learning_check.command()
@click.argument("check_id", metavar="ID")
@click.argument("stage", type=_STAGE)
@click.option("--answer", "pairs", multiple=True, metavar="ITEM=ANSWER", help="Once for each item.")
@click.option(
    "--answers",
    metavar="JSON",
    help='{"ITEM": "ANSWER", ...}: the text, a file that holds it, or - for stdin.',
)
@click.option(
    "--assistance", type=_ASSISTANCE, default="unknown", show_default=True, help="Did the learner have help?"
)
@encoding_option
@farm_options
def submit(check_id: str, stage: str, pairs: tuple[str, ...], answers: str | None, assistance: str) -> Output:
    """Submit a stage's answers. It is final; sending the same again is harmless.

    Every item needs an answer, and `show ID` prints their ids. A blank one (ITEM=) counts as wrong.

    \b
    evalfarm learning-check submit ID precheck --assistance unassisted \\
        --answer precheck-1=2/7 --answer 'precheck-2=4 1/3' ...
    """
    given = {} if answers is None else _read_answers(answers)
    for pair in pairs:
        item, equals, answer = pair.partition("=")
        if not equals:
            raise BadInput(f'--answer "{pair[:80]}" names no item. Write it as {stage}-1={pair[:80]}.')
        if item.strip() in given:
            raise BadInput(f'"{item[:80]}" is answered twice. Keep one.')
        given[item.strip()] = answer
    with reach(writing=True) as farm:
        return _submit(farm.gate, check_id, stage, given, assistance)


@learning_check.command()
@click.argument("check_id", metavar="ID")
@click.option("--stage", type=_STAGE, help="[default: the earliest that is due]")
@click.option("--assistance", type=_ASSISTANCE, help="Did the learner have help? [default: ask at the end]")
@farm_options
def take(check_id: str, stage: str | None, assistance: str | None) -> Output:
    """Ask a stage's questions one by one, then submit. Ctrl-C or end of input part-way submits nothing."""
    from evalfarm.commands.learners import questions
    from evalfarm_core.api.learners import CheckDocument

    with reach(writing=True) as farm:
        check = CheckDocument.received(_fetch(farm.gate, check_id))
        chosen = questions.stage_to_take(check, stage)
        answers, assistance = questions.ask(check, chosen, assistance)
        return _submit(farm.gate, check_id, chosen.name, answers, assistance)


@learning_check.command()
@farm_options
def topics() -> Output:
    """List the topics that a check can be started on."""
    from evalfarm.output.learners.learning import render_topics

    with reach() as farm:
        found = farm.gate.items("learning-topics")
    return Output(found, partial(render_topics, found))


@learning_check.command("add-bank")
@click.argument("file", type=FILE)
@click.option("--topic", metavar="TOPIC", help="[default: the file's name without its ending]")
@encoding_option
@farm_options
def add_bank(file: Path, topic: str | None) -> Output:
    """Add a topic's items from FILE, or replace them. For admins. Started checks keep their items.

    FILE is CSV, TSV, xlsx, JSON, JSON Lines or YAML, with a row for each item, and items for every stage:

    \b
    stage   precheck, immediate, delayed or transfer
    prompt  the question
    answer  a number or a text; put | between several that are right
    id      optional
    exact   optional: yes takes a number only as it is written in answer
    """
    from evalfarm.output.learners.learning import render_topics
    from evalfarm_tutoring.learning.bank import read_questions

    body = {"topic": topic or file.stem, "items": [each.model_dump() for each in read_questions(file)]}
    with reach(writing=True) as farm:
        added = farm.gate.send("POST", "learning-topics", body)

    def render(terminal: Terminal) -> None:
        render_topics([added], terminal)
        for note in added["notes"]:
            terminal.line(("Note: ", "yellow"), note)
        terminal.line(f"To use it: evalfarm learning-check start {added['topic']}")

    return Output(added, render)


def _read_answers(given: str) -> dict[str, Any]:
    from evalfarm_core.io.text import MIB, decode_text, read_text
    from evalfarm_packs.formats.json_rows import parse_json

    if given == "-":
        text = decode_text(sys.stdin.buffer.read(MIB), "--answers")
    else:
        text = given if given.lstrip().startswith(("{", "[")) else read_text(Path(given), limit=MIB)
    try:
        answers = parse_json(text)
    except ValueError as error:
        raise BadInput(f"--answers: {error}") from None
    if not isinstance(answers, dict):
        raise BadInput('--answers must be one object, by item id, such as {"precheck-1": "2/7"}.')
    return answers


def _fetch(gate: Connection, check_id: str) -> Any:
    from evalfarm.client.http import segment

    return gate.get(f"learning-checks/{segment(check_id)}")


def _submit(gate: Connection, check_id: str, stage: str, answers: Any, assistance: str) -> Output:
    from evalfarm.client.http import segment

    body = {"answers": answers, "assistance": assistance}
    found = gate.send("POST", f"learning-checks/{segment(check_id)}/stages/{stage}", body)
    # The next stage's items wait for the lesson, so they are not put in front of the learner now.
    return _shown(found, with_items=False)


def _shown(found: Any, *, with_items: bool = True) -> Output:
    from evalfarm.output.learners.learning import render_check
    from evalfarm_core.api.learners import CheckDocument

    return Output(found, partial(render_check, CheckDocument.received(found), with_items))
