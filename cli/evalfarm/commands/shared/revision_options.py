"""The options and arguments that name a revision, its instructions or its model."""

from __future__ import annotations

import re

import click

_REVISION = re.compile(r"(?i)active|[0-9]{1,7}|(sha256:)?[0-9a-f]{8,64}")


def names_a_revision(word: str) -> bool:
    """Where either may be given, the form alone decides, whatever files there are. `./0` is a file."""
    return _REVISION.fullmatch(word) is not None


from_option = click.option(
    "--from", "from_run", metavar="RUN", help="Take the whole candidate of that run, and by default its pack."
)
model_option = click.option("--model", metavar="NAME", help="Use the farm's [models.NAME] as the model.")
