"""`evalfarm sweep`: turns its flags into a grid of revisions, models and sampling parameters."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import click

from evalfarm.commands.shared.options import (
    cases_option,
    drop_skills_option,
    names_a_revision,
    partial_options,
    run_options,
)
from evalfarm.output.result import Output
from evalfarm_core.errors import BadInput


@click.command()
@cases_option
@click.option(
    "--revision",
    multiple=True,
    metavar="FILE | REVISION",
    help="Base instructions, or a revision such as active or 3. Repeatable.",
)
@click.option("--model", multiple=True, metavar="NAME,NAME", help="The farm's [models.NAME]. Repeatable.")
@click.option("--temperature", multiple=True, metavar="T,T", help="From 0 to 2, as in 0,0.7. Repeatable.")
@click.option("--max-tokens", multiple=True, metavar="N,N", help="As in 256,1024. Repeatable.")
@drop_skills_option
@partial_options
@run_options
def sweep(
    revision: Sequence[str],
    model: Sequence[str],
    temperature: Sequence[str],
    max_tokens: Sequence[str],
    **options: Any,
) -> Output:
    """Score the training cases under every combination of revisions, models and sampling parameters.

    It is diagnostic: it runs no validation or holdout case, and cannot move the pointer.
    What is not given stays as the active revision, or else [actor], has it.
    """
    from evalfarm.commands.shared.follow import experiment

    return experiment("sweep", partial(sweep_fields, revision, model, temperature, max_tokens), **options)


def sweep_fields(
    revision: Sequence[str], model: Sequence[str], temperature: Sequence[str], max_tokens: Sequence[str]
) -> dict[str, Any]:
    """The fields of a request that these options stand for."""
    from evalfarm_core.io.text import read_text

    names = list(dict.fromkeys(revision))
    if len(names) < 2 and not (model or temperature or max_tokens):
        raise BadInput(
            "A sweep needs values to try, as in --model small,large, --temperature 0,0.7 or "
            "--revision active --revision new.md."
        )
    texts = [None if names_a_revision(name) else read_text(Path(name)) for name in names]
    variants = _grid(model, temperature, max_tokens)
    if len(names) == 1 and texts[0] is not None:
        return {"variants": variants, "instructions": texts[0]}
    # A label is text, and a file's name need not be.
    labels = (click.format_filename(name)[-200:] for name in names)
    revisions = [{"name": name, "instructions": text} for name, text in zip(labels, texts, strict=True)]
    return {"variants": variants, "revisions": revisions}


def _grid(
    model: Sequence[str], temperature: Sequence[str], max_tokens: Sequence[str]
) -> list[dict[str, Any]]:
    from evalfarm_core.api.requests import MAX_VARIANTS

    given = dict.fromkeys(word.strip() for text in model for word in text.split(",") if word.strip())
    models: list[str | None] = [*given] or [None]
    if grouped := next((text for text in max_tokens if re.search(r",0[0-9]", text)), None):
        raise BadInput(f'--max-tokens "{grouped[:60]}": a comma separates values, so write 1,024 as 1024.')
    temperatures = _values("--temperature", temperature, float, 0, 2)
    lengths = _values("--max-tokens", max_tokens, int, 1, 10**7)
    if (size := len(models) * len(temperatures) * len(lengths)) > MAX_VARIANTS:
        raise BadInput(f"That is {size:,} combinations, and a sweep takes {MAX_VARIANTS}. Give fewer values.")
    names = ("model", "temperature", "max_tokens")
    return [dict(zip(names, values, strict=True)) for values in product(models, temperatures, lengths)]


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
                f'{option} takes {kind} from {low} to {high}, separated by commas, not "{word[:60]}".'
            )
        values[value] = None
    return list(values) or [None]
