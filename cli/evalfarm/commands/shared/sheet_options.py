"""--rubric and --column, which `try` and `pack import` share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from evalfarm.commands.shared.options import FILE
from evalfarm_core.errors import BadInput

if TYPE_CHECKING:
    from evalfarm_packs.importers.columns import Chosen

rubric_option = click.option(
    "--rubric", type=FILE, metavar="FILE", help="Criteria for every row, one a line."
)
column_option = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=NAME",
    help="The column that gives a field: input, reference, rubric, id, domain, image or vars.NAME.",
)


def columns_of(flags: Sequence[str]) -> Chosen:
    from evalfarm_packs.importers.columns import chosen_columns

    if not all("=" in flag for flag in flags):
        raise BadInput("Write --column as FIELD=NAME, as in --column input=Question.")
    return chosen_columns(flag.partition("=")[::2] for flag in flags)
