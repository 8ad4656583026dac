"""A blind sample of a run's replies, people's labels of it, and the figures that those correct."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool, StringConstraints

from evalfarm_core.api.base import Document, Nested, Open
from evalfarm_core.api.runs import Agreement
from evalfarm_core.model.cases import Split
from evalfarm_core.records import Record

MAX_SAMPLE = 2000
MAX_SHEET_LABELS = 200_000


class SampleRow(Nested):
    """One reply and one of its criteria. Nothing in it tells the arm, or what the judge said."""

    item: str
    """Identifies the row when the labels come back. It is the same in every sample of the run."""
    conversation: str
    """All that came before the actor's last reply."""
    reply: str
    reference: str
    criterion: str


class SampleDocument(Document):
    run: str
    split: Open[Split]
    count: int
    """Of draws: one case, on every arm."""
    skipped: int
    available: int
    rows: list[SampleRow]


class SheetLabels(Record):
    labels: Annotated[
        dict[Annotated[str, StringConstraints(max_length=100)], StrictBool | None],
        Field(min_length=1, max_length=MAX_SHEET_LABELS),
    ]
    """By `item`: whether the reply meets the criterion, or null if the row was left blank."""


class CorrectedFigure(Nested):
    judged: float
    corrected: float | None
    """Null until some draw is labelled in full."""
    interval: tuple[float, float] | None
    """95%, clustered by family. Null while the labels are too few."""


class ArmError(Nested):
    name: str
    agreement: Agreement
    bias: float | None
    """The judge's score less people's, on the draws that are labelled in full."""
    score: CorrectedFigure


class CorrectionDocument(Document):
    """It informs, and changes no stored verdict."""

    run: str
    split: Open[Split]
    evidence: Open[Literal["judge_agreement"]] = "judge_agreement"
    human_learning: Open[Literal["unmeasured"]] = "unmeasured"
    measures: str
    labelled: int
    """Draws with every row filled in, on every arm. Only they correct a figure."""
    partly_labelled: int
    unlabelled: int
    """Draws of the sample with no row filled in, or whose rows were deleted."""
    available: int
    arms: list[ArmError]
    gain: CorrectedFigure | None
    """Null unless the run compared two arms."""
    threshold: float | None
    """What the gain must exceed for the run's goal: 0, or minus the margin."""
    conclusion: Open[Literal["too_few_labels", "above", "below", "unsettled"]] | None
    """Where the corrected gain's interval lies against `threshold`."""
    more_to_label: int | None
    """About how many more draws would settle it. Null if it is settled, or if no number would."""
    notes: list[str]
