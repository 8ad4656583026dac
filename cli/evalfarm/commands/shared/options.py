"""Options that several commands share."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import get_args

import click

from evalfarm.commands.shared.encoding import encoding_option
from evalfarm.embedded.reach import F, farm_options
from evalfarm_core.model.goals import Goal

FILE = click.Path(path_type=Path)
"""Whoever reads the file says what is wrong with it, so that every such error has one form."""

_CASES = "A pack's file, or the name of a registered pack."
cases_option = click.option("--cases", required=True, metavar="PACK", help=_CASES)
cases_unless_from = click.option("--cases", metavar="PACK", help=_CASES)
drop_skills_option = click.option("--drop-skills", is_flag=True, help="Leave out the incumbent's skills.")
goal_option = click.option(
    "--goal",
    type=click.Choice(get_args(Goal)),
    default="better",
    show_default=True,
    help="What the candidate must show: a gain, or that a loss of [gate] margin is ruled out.",
)


_REVISION = re.compile(r"(?i)active|[0-9]{1,7}|(sha256:)?[0-9a-f]{8,64}")


def names_a_revision(word: str) -> bool:
    """Where either may be given, the form alone decides, whatever files there are. `./0` is a file."""
    return _REVISION.fullmatch(word) is not None


from_option = click.option(
    "--from", "from_run", metavar="RUN", help="Take the whole candidate of that run, and by default its pack."
)
model_option = click.option("--model", metavar="NAME", help="Use the farm's [models.NAME] as the model.")


def _together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _finite(ctx: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter("must be a number.")
    return value


def _labels(ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    from evalfarm_core.api.labels import parse_labels

    return parse_labels(pairs)


def label_option(text: str) -> Callable[[F], F]:
    return click.option(
        "--label", "run_labels", multiple=True, metavar="KEY=VALUE", callback=_labels, help=text
    )


def cap_options(command: F) -> F:
    cost = "Pause before the run can cost more, in the currency of the prices."
    return _together(
        click.option(
            "--max-calls", type=click.IntRange(0), metavar="N", help="Pause before more calls than this."
        ),
        click.option("--max-cost", type=click.FloatRange(0), metavar="AMOUNT", callback=_finite, help=cost),
    )(command)


def partial_options(command: F) -> F:
    where = "Run only these cases. FIELD is id, family, domain or metadata.KEY. Repeatable."
    repeats = "Run each case N times. Either option makes the run partial."
    return _together(
        click.option("--where", multiple=True, metavar="FIELD=VALUE", help=where),
        click.option("--repeats", type=click.IntRange(1, 100), metavar="N", help=repeats),
    )(command)


def report_options(command: F) -> F:
    return _together(
        click.option("--junit", type=FILE, metavar="FILE", help="Write JUnit XML, whatever the outcome."),
        click.option(
            "--markdown", type=FILE, metavar="FILE", help="Write a Markdown summary, even on failure."
        ),
    )(command)


def saving_options(command: F) -> F:
    reuse = "Take unchanged replies and judgments from recent runs (teaching-bench, compare and sweep)."
    batch = "Use the providers' batch APIs: half the price, and up to a day for each step."
    return _together(
        click.option("--reuse", is_flag=True, help=reuse), click.option("--batch", is_flag=True, help=batch)
    )(command)


def run_options(command: F) -> F:
    """What every command that starts a run takes. Pass them on to `follow.experiment`."""
    key = "Submitting again with the same key follows the first run, and starts no other."
    return _together(
        cap_options,
        saving_options,
        click.option("--key", "--idempotency-key", "key", metavar="TEXT", help=key),
        label_option("Label the run, as with its commit or branch. Repeatable."),
        click.option("--detach", is_flag=True, help="Return as soon as the run is submitted."),
        encoding_option,
        report_options,
        farm_options,
    )(command)


def search_options(command: F) -> F:
    rounds = "Search on training for up to this many rounds, then test one finalist."
    proposals = "Skills to propose and race in each round."
    return _together(
        click.option("--rounds", type=click.IntRange(1, 50), default=1, metavar="N", help=rounds),
        click.option("--proposals", type=click.IntRange(1, 16), default=1, metavar="K", help=proposals),
        click.option("--no-promote", is_flag=True, help="End after validation, and spend no holdout."),
    )(command)
