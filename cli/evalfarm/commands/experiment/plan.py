"""`evalfarm plan`: estimates a run without starting it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from evalfarm.commands.diagnose.sweep import sweep_fields
from evalfarm.commands.shared.encoding import encoding_option
from evalfarm.commands.shared.options import (
    FILE,
    cap_options,
    cases_unless_from,
    drop_skills_option,
    from_option,
    goal_option,
    partial_options,
    saving_options,
    search_options,
)
from evalfarm.embedded.reach import farm_options, reach
from evalfarm.output.result import Output

_KINDS = ("teaching-bench", "compare", "promote", "auto-improve", "sweep", "rejudge")


def _a_gain(ctx: click.Context, option: click.Parameter, gain: float | None) -> float | None:
    if gain is not None and not -1 <= gain <= 1:
        raise click.BadParameter(
            "must be a change in a score that runs from 0 to 1. For ten points, give 0.1."
        )
    return gain


@click.command()
@click.argument("kind", type=click.Choice(_KINDS), metavar="[KIND]", required=False)
@cases_unless_from
@click.option("--candidate", type=FILE, metavar="FILE", help="The new base instructions.")
@click.option("--revision", multiple=True, metavar="FILE", help="For a teaching-bench, or as sweep takes it.")
@click.option(
    "--model", multiple=True, metavar="NAME", help="The farm's [models.NAME]. A sweep takes several."
)
@click.option("--temperature", multiple=True, metavar="T,T", help="As sweep takes it.")
@click.option("--max-tokens", multiple=True, metavar="N,N", help="As sweep takes it.")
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
@click.option("--label", multiple=True, hidden=True, expose_value=False)
@click.option("--detach", is_flag=True, hidden=True, expose_value=False)
@encoding_option
@farm_options
def plan(
    kind: str | None,
    cases: str | None,
    candidate: Path | None,
    revision: Sequence[str],
    model: Sequence[str],
    temperature: Sequence[str],
    max_tokens: Sequence[str],
    **asked: Any,
) -> Output:
    """Estimate a run's calls, tokens, cost and duration, and the chance that each policy passes a true gain.

    It calls no model and starts nothing. It also says whether the run would be refused or a cap would
    pause it, and exits 0 either way.

    KIND is teaching-bench, compare, promote, auto-improve, sweep, or rejudge with --from. By default it is
    promote for a candidate or a model (compare, if the run could not promote), and teaching-bench without.
    """
    from evalfarm.client.http import SLOW
    from evalfarm.client.runs import fetch, pack_name, without_defaults
    from evalfarm.output.runs.plan import render_plan
    from evalfarm_core.api.plans import PlanDocument
    from evalfarm_core.io.text import read_text

    if candidate and revision:
        raise click.UsageError("Give --candidate or --revision, not both.")
    if not (cases or asked["from_run"]):
        raise click.UsageError("Missing option '--cases'.")
    sweeping = temperature or max_tokens or len(revision) > 1 or len(model) > 1 or "," in "".join(model)
    if (sweeping and kind not in (None, "sweep")) or (candidate and (sweeping or kind == "sweep")):
        raise click.UsageError(
            "Only a sweep takes --temperature, --max-tokens, or more than one --revision or --model, "
            "and it takes no --candidate."
        )
    kind = "sweep" if sweeping else kind
    file = Path(revision[0]) if revision else candidate
    improving = asked["force"] or asked["no_promote"] or asked["rounds"] * asked["proposals"] > 1
    kind = kind or ("teaching-bench" if revision else "auto-improve" if improving and not file else None)
    if kind == "auto-improve" and (file or model or asked["drop_skills"]):
        raise click.UsageError(
            "auto-improve writes its own candidate, so it takes no file or model, and drops no skills."
        )
    if kind == "sweep":
        fields = sweep_fields(revision, model, temperature, max_tokens)
    else:
        fields = {"instructions": read_text(file) if file else None, "model": model[0] if model else None}
    request = {"kind": kind, **without_defaults(fields | asked)}
    with reach(writing=True) as farm:
        request["pack"] = pack_name(farm.gate, cases) if cases else fetch(farm.gate, asked["from_run"]).pack
        found = PlanDocument.received(farm.gate.send("POST", "plan", request, timeout=SLOW))
    return Output(found, partial(render_plan, found))
