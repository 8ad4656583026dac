"""The parts of a split's document that explain its scores."""

from evalfarm_core.api.base import Nested


class Caution(Nested):
    code: str
    message: str


class UnstableCase(Nested):
    """A case whose repeats disagree, on the arm where they disagree most."""

    case_id: str
    arm: str
    repeats: int
    lowest: float
    highest: float
    criteria: tuple[str, ...]
    """Those that passed in some repeats and failed in others."""


class Slice(Nested):
    """The scored episodes of the cases that share a value. Its figures mean what the split's own do."""

    value: str | None
    """Null for the cases that lack the field."""
    episodes: int
    """On all arms together."""
    cases: int
    families: int
    arm_scores: dict[str, float]
    score: float | None = None
    incumbent_score: float | None = None
    candidate_score: float | None = None
    mean_delta: float | None = None
    wins: int | None = None
    losses: int | None = None
    ties: int | None = None
    p_value: float | None = None
    interval: tuple[float, float] | None = None
    """95% for `mean_delta`, or else for `score`, clustered by family. One family gives none."""


class LengthEffect(Nested):
    incumbent_characters: int
    candidate_characters: int
    """Each is the mean over episodes of all that the actor wrote."""
    gain_at_equal_length: float | None = None
    """Null unless the candidate gained, is clearly longer, and enough pairs are of about equal length."""
    explains_gain: bool = False
