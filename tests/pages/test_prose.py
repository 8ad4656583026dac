import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfarm_gate.pages.prose import prose

_PIECES = st.lists(st.sampled_from(["`", "```", "\n", "<b>", "&amp;", "%s", "a", "A", "    ", "|", "█", "م"]))


@given(_PIECES, _PIECES)
def test_every_character_stays_and_none_becomes_markup(text, find):
    marked = prose("".join(text), None, "".join(find))
    rest = re.sub(r'</?(mark|code|span)( class="(fenced|laid-out)")?>', "", str(marked))
    assert "<" not in rest
    assert html.unescape(rest) == "".join(text)


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("Look:\n```py\nx = `a`\n```\nSee `x`.", ["fenced", "code"]),
        ("````\n```\nstill code\n````\nProse", ["fenced"]),
        ("Topic: Ratios\nUnits  [██░░]  1/5\nRates  [████]  2/5\nWell done.", ["laid-out"]),
        ("| a | b |\n|---|---|", ["laid-out"]),
        ("Two spaces.  Then |x| = 3, and a list:\n    - an item", []),
    ],
)
def test_code_and_columns_are_told_from_prose(text, kinds):
    assert [a or b for a, b in re.findall(r'<span class="([\w-]+)">|<(code)>', prose(text))] == kinds
