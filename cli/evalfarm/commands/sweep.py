"""sweep."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import click

from evalfarm.commands.options import FILE, cases_option, drop_skills_option, partial_options, run_options
from evalfarm.output.result import Output
from evalfarm_core.errors import BadInput


@click.command()
@cases_option
@click.option("--revision", type=FILE, metavar="FILE", help="Base instructions in place of the active ones.")
@click.option("--temperature", multiple=True, metavar="T,T", help="From 0 to 2, as in 0,0.7. Repeatable.")
@click.option("--max-tokens", multiple=True, metavar="N,N", help="As in 256,1024. Repeatable.")
@drop_skills_option
@partial_options
@run_options
def sweep(
    revision: Path | None, temperature: Sequence[str], max_tokens: Sequence[str], **options: Any
) -> Output:
    """Score the training cases under every combination of the actor's parameters.

    It is diagnostic: it runs no validation or holdout case, and cannot move the pointer.
    A parameter that is not given stays as the settings have it.
    """
    from evalfarm.commands.follow import experiment
    from evalfarm_core.io.text import read_text

    def fields() -> dict[str, Any]:
        variants = _grid(temperature, max_tokens)
        return {"variants": variants, "instructions": read_text(revision) if revision else None}

    return experiment("sweep", fields, **options)


def _grid(temperature: Sequence[str], max_tokens: Sequence[str]) -> list[dict[str, float | None]]:
    from evalfarm_core.api.requests import MAX_VARIANTS

    if not temperature and not max_tokens:
        raise BadInput("A sweep needs values to try, as in --temperature 0,0.7 --max-tokens 256,1024.")
    if grouped := next((text for text in max_tokens if re.search(r",0[0-9]", text)), None):
        raise BadInput(f'--max-tokens "{grouped[:60]}": a comma parts two values, so write 1,024 as 1024.')
    temperatures = _values("--temperature", temperature, float, 0, 2)
    lengths = _values("--max-tokens", max_tokens, int, 1, 10**7)
    if (size := len(temperatures) * len(lengths)) > MAX_VARIANTS:
        raise BadInput(f"That is {size:,} combinations, and a sweep takes {MAX_VARIANTS}. Give fewer values.")
    return [{"temperature": one, "max_tokens": other} for one, other in product(temperatures, lengths)]


def _values(
    option: str, given: Sequence[str], number: Callable[[str], float], low: int, high: int
) -> list[float | None]:
    values: dict[float | None, None] = {}
    for word in (word for text in given for word in re.findall(r"[^,\s]+", text) or [text]):
        try:
            value = number(word)
        except ValueError:
            value = None
        if value is None or not low <= value <= high:
            kind = "whole numbers" if number is int else "numbers"
            raise BadInput(
                f'{option} takes {kind} from {low} to {high}, parted by commas, not "{word[:60]}".'
            )
        values[value] = None
    return list(values) or [None]
