"""plan."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import click

from evalfarm.commands.shared.encoding import encoding_option
from evalfarm.commands.shared.options import (
    FILE,
    cap_options,
    cases_option,
    drop_skills_option,
    goal_option,
    partial_options,
    saving_options,
    search_options,
)
from evalfarm.commands.shared.revision_options import from_option, model_option
from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output

_KINDS = ("teaching-bench", "compare", "promote", "auto-improve")


def _a_gain(ctx: click.Context, option: click.Parameter, gain: float | None) -> float | None:
    if gain is not None and not -1 <= gain <= 1:
        raise click.BadParameter(
            "must be a change in a score that runs from 0 to 1. For ten points, give 0.1."
        )
    return gain


@click.command()
@click.argument("kind", type=click.Choice(_KINDS), metavar="[KIND]", required=False)
@cases_option
@click.option("--candidate", type=FILE, metavar="FILE", help="The new base instructions.")
@click.option("--revision", type=FILE, metavar="FILE", help="Base instructions for a teaching-bench.")
@model_option
@drop_skills_option
@goal_option
@partial_options
@click.option("--force", is_flag=True, help="Plan an auto-improve without its cooldown.")
@from_option
@search_options
@cap_options
@saving_options
@click.option(
    "--gain",
    type=float,
    metavar="G",
    callback=_a_gain,
    help="The candidate's true gain in score, for the chances.  [default: 0.1, or 0 for no-worse]",
)
# These change no estimate. They are taken so that `plan` can be put before any run's command line.
@click.option("--key", "--idempotency-key", "--junit", "--markdown", hidden=True, expose_value=False)
@click.option("--detach", is_flag=True, hidden=True, expose_value=False)
@encoding_option
@farm_options
def plan(kind: str | None, cases: str, candidate: Path | None, revision: Path | None, **asked: Any) -> Output:
    """Estimate a run's calls, tokens, cost and duration, and the chance that each policy passes a true gain.

    It calls no model and starts nothing. It also says whether the run would be refused or a cap would
    pause it, and exits 0 either way.

    KIND is teaching-bench, compare, promote or auto-improve. By default it is promote with --candidate
    or --model (compare, if the pack has no holdout or the goal is no-worse), and teaching-bench without.
    """
    from evalfarm.client.http import SLOW
    from evalfarm.client.runs import pack_name, without_defaults
    from evalfarm.output.runs.plan import render_plan
    from evalfarm_core.api.plans import PlanDocument
    from evalfarm_core.io.text import read_text

    if candidate and revision:
        raise click.UsageError("Give --candidate or --revision, not both.")
    file = candidate or revision
    improving = asked["force"] or asked["no_promote"] or asked["rounds"] * asked["proposals"] > 1
    kind = kind or ("teaching-bench" if revision else "auto-improve" if improving and not file else None)
    if kind == "auto-improve" and (file or asked["model"] or asked["drop_skills"]):
        raise click.UsageError(
            "auto-improve writes its own candidate, so it takes no file or model, and drops no skills."
        )
    request = {"kind": kind, "instructions": read_text(file) if file else None, **without_defaults(asked)}
    with reach(writing=True) as farm:
        request["pack"] = pack_name(farm.gate, cases)
        found = PlanDocument.received(farm.gate.send("POST", "plan", request, timeout=SLOW))
    return Output(found, partial(render_plan, found))
