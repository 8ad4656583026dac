"""A run's labels, such as its commit and branch."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import Field, StringConstraints

from evalfarm_core.errors import BadInput
from evalfarm_core.io.escape import one_line

MAX_RUN_LABELS = 32
_LONGEST_VALUE = 256
_KEY = r"^[A-Za-z0-9_][A-Za-z0-9._/-]{0,62}$"

RunLabels = Annotated[
    dict[
        Annotated[str, StringConstraints(pattern=_KEY)],
        Annotated[str, StringConstraints(max_length=_LONGEST_VALUE)],
    ],
    Field(max_length=MAX_RUN_LABELS),
]


def parse_labels(pairs: Iterable[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not re.fullmatch(_KEY, key):
            raise BadInput(
                f'The label "{one_line(pair[:80])}" must read KEY=VALUE, as in branch=main. '
                'A key has up to 63 letters, digits, ".", "_", "-" and "/".'
            )
        if len(value) > _LONGEST_VALUE:
            raise BadInput(f'The value of the label "{key}" is over {_LONGEST_VALUE} characters. Shorten it.')
        if labels.setdefault(key, value) != value:
            raise BadInput(f'The label "{key}" is given two values, and a run has only one. Remove one.')
    if len(labels) > MAX_RUN_LABELS:
        raise BadInput(f"A run can have up to {MAX_RUN_LABELS} labels. Remove some.")
    return labels
