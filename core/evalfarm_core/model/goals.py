"""What a comparison is asked to show, and what it found."""

from __future__ import annotations

from typing import Literal

Goal = Literal["better", "no-worse"]

Finding = Literal["better", "no_worse", "worse", "unclear"]
"""About the mean score alone. The other rules can still fail a split."""

DEFAULT_MARGIN = 0.05
"""The loss in mean score that the goal no-worse must rule out."""
