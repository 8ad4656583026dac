"""bench, and the import of the quiz results and feedback that it summarises."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalfarm.commands.shared.encoding import encoding_option
from evalfarm.commands.shared.options import FILE
from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output, moment

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND [ARGS]...]")
@farm_options
def bench() -> Output | None:
    """Summarise recorded evidence by revision. It calls no model and claims no cause.

    Four kinds are kept apart: observed performance (imported quiz results), proxies (imported feedback),
    synthetic behaviour (past runs) and learning outcomes (learning checks).
    To run fresh cases instead, use teaching-bench.
    """
    if click.get_current_context().invoked_subcommand:
        return None
    from evalfarm.client.http import SLOW
    from evalfarm.output.learners.bench import render_bench
    from evalfarm_core.api.bench import BenchDocument

    with reach() as farm:
        found = farm.gate.get("bench", timeout=SLOW)
    return Output(found, partial(render_bench, BenchDocument.received(found)))


@bench.command("import")
@click.argument("file", type=FILE)
@click.option(
    "--out-of",
    type=click.FloatRange(0.001, 10**6),
    metavar="N",
    help="The maximum of scores that state none.",
)
@click.option("--dates", type=click.Choice(["day-first", "month-first"]), help="How to read 01/02/2026.")
@click.option("--source", default="", metavar="NAME", help="Rows count as repeats only within one source.")
@encoding_option
@farm_options
def import_results(file: Path, out_of: float | None, dates: str | None, source: str) -> Output:
    """Import quiz results and feedback from FILE: CSV, JSON Lines or xlsx.

    Every row goes in, or none does. Rows that were imported before are not counted again.
    A row needs a score, a rating or a comment; the other columns are optional.

    \b
    score     a quiz result: 7/10, 70%, 0.7, or 7 with a column out_of
    rating    feedback: 4/5, 4 with a column scale, or a word such as helpful
    comment   feedback in words; counted, but not stored
    revision  a digest or a generation's number
    session   an id from `session start`; with neither, the revision is unknown
    learner, quiz, date, id
    """
    from evalfarm.client.http import SLOW
    from evalfarm_core.io.escape import printable
    from evalfarm_core.io.validation_errors import label
    from evalfarm_tutoring.learning.results import read_results

    read = read_results(file)
    body = {
        "name": printable(file.name)[:255],
        "rows": [row.model_dump(exclude_defaults=True) for row in read.rows],
        "places": [printable(place.replace(str(file), file.name, 1))[-500:] for place in read.places],
        "out_of": out_of,
        "dates": dates,
        "source": source,
    }
    with reach(writing=True) as farm:
        done = farm.gate.send("POST", "imports", body, timeout=SLOW)
    done["ignored_columns"] = [label(name) for name in read.ignored]

    def render(terminal: Terminal) -> None:
        for sentence in _account(done):
            terminal.line(sentence)

    return Output(done, render)


@bench.command("imports")
@farm_options
def list_imports() -> Output:
    """List what has been imported, newest first."""
    with reach() as farm:
        found = farm.gate.items("imports")

    def render(terminal: Terminal) -> None:
        if not found:
            terminal.line("Nothing has been imported. See `evalfarm bench import --help`.")
        for each in found:
            source = f" (source {each['source']})" if each["source"] else ""
            terminal.line((each["id"], "bold"), f"  {each['name']}{source}: {_counts(each)}")
            terminal.line((f"  by {each['by']}, {moment(each['at'])} UTC", "dim"))

    return Output(found, render)


@bench.command()
@click.argument("import_id", metavar="IMPORT")
@farm_options
def forget(import_id: str) -> Output:
    """Stop counting the records that an import added. For admins."""
    from evalfarm.client.http import segment

    with reach(writing=True) as farm:
        gone = farm.gate.send("DELETE", f"imports/{segment(import_id)}", repeatable=False)
    return Output(gone, lambda terminal: terminal.line(f"No longer counted: {_counts(gone)}."))


def _counts(entry: dict[str, Any]) -> str:
    from evalfarm_core.api.phrases import count

    return f"{count(entry['quiz_results'], 'quiz result')} and {count(entry['feedback'], 'feedback record')}"


def _account(done: dict[str, Any]) -> Iterator[str]:
    yield f"Imported {_counts(done)}, as {done['id']}." if done["id"] else "Nothing new to import."
    if done["unknown_revision"]:
        yield f"Of unknown revision: {done['unknown_revision']:,}. A column revision or session would say."
    if done["already_imported"]:
        yield (
            f"Already imported, and not counted again: {done['already_imported']:,}. "
            "If they only look like earlier rows, give them a date or an id, or use --source."
        )
    if done["ignored_columns"]:
        yield f"Columns not read: {', '.join(done['ignored_columns'][:20])}."
