"""When each stage of a learning check is due, and what the submitted ones show."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Literal, NamedTuple, get_args

from evalfarm_core.errors import Refused
from evalfarm_core.records import Record

Stage = Literal["precheck", "immediate", "delayed", "transfer"]
STAGES: tuple[Stage, ...] = get_args(Stage)
Assistance = Literal["unassisted", "assisted", "unknown"]
StageStatus = Literal["not_due", "due", "submitted"]
Attendance = Literal["came_back", "never_came_back", "not_yet_due"]

DAY = timedelta(days=1)
# Transfer does not wait for delayed: a learner who missed the one can still take the other.
FOLLOWS: dict[Stage, tuple[Stage, timedelta]] = {
    "immediate": ("precheck", timedelta(0)),
    "delayed": ("immediate", DAY),
    "transfer": ("immediate", 7 * DAY),
}


class StageSubmission(Record):
    at: datetime
    assistance: Assistance
    answers: dict[str, str]
    """The learner's own, one for each item."""
    correct: int

    @property
    def score(self) -> Fraction:
        return Fraction(self.correct, len(self.answers))


Submissions = Mapping[Stage, StageSubmission]


class Outcomes(NamedTuple):
    """None is unknown."""

    gain: Fraction | None
    retention: Fraction | None
    transfer: Fraction | None


def due_at(stage: Stage, started: datetime, submitted: Submissions) -> datetime | None:
    """None until the stage that it follows is submitted."""
    if stage not in FOLLOWS:
        return started
    earlier, wait = FOLLOWS[stage]
    return submitted[earlier].at + wait if earlier in submitted else None


def status_of(stage: Stage, submitted: Submissions, now: datetime) -> StageStatus:
    if stage in submitted:
        return "submitted"
    if stage not in FOLLOWS:
        return "due"
    earlier, wait = FOLLOWS[stage]
    # A stage with no delay ignores the clock, since another gate's may run a little ahead.
    ready = earlier in submitted and (not wait or now >= submitted[earlier].at + wait)
    return "due" if ready else "not_due"


def outcomes(submitted: Submissions) -> Outcomes:
    alone = {stage: each.score for stage, each in submitted.items() if each.assistance == "unassisted"}
    paired = "precheck" in alone and "immediate" in alone
    gain = alone["immediate"] - alone["precheck"] if paired else None
    return Outcomes(gain, alone.get("delayed"), alone.get("transfer"))


def attendance(started: datetime, submitted: Submissions, now: datetime) -> Attendance:
    """A learner counts as not returning only a day after their last step, when delayed falls due."""
    if "delayed" in submitted or "transfer" in submitted:
        return "came_back"
    last = max((each.at for each in submitted.values()), default=started)
    return "never_came_back" if now >= last + DAY else "not_yet_due"


def not_due(stage: Stage, due_at: datetime | None) -> Refused:
    step = f"Come back at {due_at:%Y-%m-%d %H:%M} UTC" if due_at else f"Submit {FOLLOWS[stage][0]} first"
    return Refused(f"The {stage} stage is not due yet. {step}.", code="not_due")
