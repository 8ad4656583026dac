"""The JSON that `bench` gives. No figure in it mixes two kinds of evidence."""

from datetime import datetime

from evalfarm_core.api.base import Document, Open
from evalfarm_core.api.learners import Figure, Stage
from evalfarm_core.api.runs import Kind, Status
from evalfarm_core.model.cases import Split
from evalfarm_core.model.roles import ExecutionKind


class QuizSummary(Document):
    quiz: str | None
    results: int
    learners: int
    """Those with a name."""
    mean_score: float
    """Over results, from 0 to 1."""
    first_at: datetime | None
    last_at: datetime | None


class RatingSummary(Document):
    scale: float | None
    """The highest rating possible, if the rows said."""
    ratings: int
    mean_rating: float


class Proxies(Document):
    feedback: int
    comments: int
    ratings: list[RatingSummary]
    words: dict[str, int]
    """How often each rating in words was given: the commonest 50."""


class RunScore(Document):
    id: str
    kind: Open[Kind]
    status: Open[Status]
    score: float | None


class BehaviourSummary(Document):
    """The runs on one split of one pack, with the same actor and judge, set up alike."""

    pack: str
    split: Open[Split] | None
    """Null for runs that scored no split."""
    actor: str
    judge: str | None
    runs: int
    scored_runs: int
    mean_score: float | None
    """Over the scored runs. One that is invalid or unfinished has no score."""
    latest_runs: list[RunScore]
    """Up to 20, newest first."""


class MeanOutcome(Document):
    mean: Figure
    learners: int
    """Those whose unassisted work the mean rests on."""


class StageCounts(Document):
    submitted: int
    unassisted: int
    due: int
    not_due: int


class LearningSummary(Document):
    """The checks on one version of one topic. Each learner counts once, by the check that got furthest."""

    topic: str
    bank: str
    checks: int
    learners: int
    came_back: int
    never_came_back: int
    not_yet_due: int
    stages: dict[Stage, StageCounts]
    gain: MeanOutcome
    retention: MeanOutcome
    transfer: MeanOutcome


class RevisionEvidence(Document):
    revision: str | None
    """Null for records of unknown revision."""
    generation: int | None
    """The latest in which it was active, if it ever was."""
    active: bool
    observed_performance: list[QuizSummary]
    proxies: Proxies | None
    synthetic_behaviour: dict[Open[ExecutionKind], list[BehaviourSummary]]
    learning_outcomes: list[LearningSummary]


class RecordCounts(Document):
    runs: int
    diagnostic_runs: int
    """Sweeps and calibrations, which score no revision and are left out."""
    learning_checks: int
    quiz_results: int
    feedback: int


class BenchDocument(Document):
    message: str
    records: RecordCounts
    revisions: list[RevisionEvidence]
    """The latest generation first, then those that were never active, then the unknown one."""
    measures: dict[str, str]
    """What each kind of evidence does and does not show."""
