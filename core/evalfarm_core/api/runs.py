"""The JSON that the API and `--json` give for runs."""

from datetime import datetime
from typing import Literal

from evalfarm_core.api.base import Document, Nested, Open, Page, Problem, when_set
from evalfarm_core.api.rejudge import RejudgmentDocument
from evalfarm_core.api.revisions import Skill
from evalfarm_core.api.scores import Caution, LengthEffect, Slice, UnstableCase
from evalfarm_core.api.search import SearchDocument
from evalfarm_core.model.cases import Split
from evalfarm_core.model.goals import DEFAULT_MARGIN, Finding, Goal
from evalfarm_core.model.results import Flag
from evalfarm_core.model.roles import ExecutionKind, Role
from evalfarm_core.settings.schema import Policy

Kind = Literal["teaching-bench", "compare", "promote", "auto-improve", "sweep", "calibrate", "try", "rejudge"]
Status = Literal["running", "paused", "cancelled", "refused", "completed", "accepted", "rejected", "invalid"]
StageName = Literal[
    "train",
    "maintain",
    "propose",
    "validation",
    "validation-confirmation",
    "holdout",
    "holdout-confirmation",
    "calibration",
]


class MissingEpisode(Nested):
    case_id: str
    arm: str
    repeat: int
    code: str
    role: Open[Role] | None
    detail: str
    """What the provider said, or what was wrong with its reply."""
    reply: str = ""


class MissingCause(Document):
    code: str
    role: Open[Role] | None
    episodes: int
    message: str


class RuleDocument(Document):
    reason: str
    """The code that is reported when the rule fails."""
    title: str
    passed: bool | None
    """Null if the rule was not reached."""
    figure: str
    threshold: str


class Incomplete(Document):
    expected: int
    missing: int
    missing_causes: list[MissingCause]
    missing_episodes: list[MissingEpisode]
    """The first 50; none for a sealed holdout."""


class ArmReport(Nested):
    name: str
    score: float | None
    attempts: int
    failed_attempts: dict[str, int]
    flags: dict[Open[Flag], int]
    """Episodes in which the actor refused, was cut off or filtered, or said nothing."""
    revision: str | None = None
    model: str | None = None
    """The actor that was asked for. This and the rest are unknown for runs of the first release."""
    served: tuple[str, ...] = ()
    """The names that the provider gave for it."""
    calls: int | None = None
    """The actor's calls that gave a reply. The tokens, the cost and the latencies, in seconds, are theirs."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    latency_median: float | None = None
    latency_p95: float | None = None


class CriterionReport(Nested):
    id: str
    description: str = ""
    """Its first 200 characters. Empty where cases describe this id in different words."""
    judged: int
    """Episodes on each arm."""
    passed: tuple[int, ...]
    """By arm."""
    wordings: int = 1
    """In how many ways the cases that were added up describe it."""


class FamilyScore(Nested):
    family: str
    score: float


class FamilyResult(Nested):
    family: str
    episodes: int
    """On both arms together, not counting those that confirm a loss."""
    incumbent_score: float
    candidate_score: float
    delta: float
    confirmed_loss: bool | None
    """Null unless the family was run again."""


class SplitDocument(Incomplete):
    """Scores are null while anything is missing. Training has `score`; a paired split has the rest."""

    families: int
    sealed: bool
    score: float | None = None
    wins: int | None = None
    losses: int | None = None
    ties: int | None = None
    incumbent_score: float | None = None
    candidate_score: float | None = None
    mean_delta: float | None = None
    interval: tuple[float, float] | None = None
    """95% for `mean_delta`, clustered by family."""
    p_value: float | None = None
    finding: Open[Finding] | None = None
    """What the bounds say of the mean score, under any goal. It decides nothing."""
    lower_bound: float | None = None
    """For the goal no-worse: the one-sided 95% bound on `mean_delta`."""
    families_to_settle: int | None = None
    """For the goal no-worse, if the pack was too small: about how many families would do."""
    stopped_early: bool = False
    """`sequential` rejected before it had run every family. The scores are of those that it ran."""
    looks: int | None = None
    """How many `sequential` took."""
    unscored_episodes: int = 0
    """Those among `expected` that `sequential` ran only to test families in doubt."""
    warnings: list[Caution] = []
    length: LengthEffect | None = None
    unstable_cases: int = 0
    most_unstable: list[UnstableCase] = []
    slices: list[Slice] | None = when_set()
    """Only when asked for with `by`, and never for a sealed holdout. Worst first."""
    reasons: list[str]
    rules: list[RuleDocument]
    notes: list[str]
    candidates_seen: int | None = None
    """How many candidates this validation split, or this holdout in portions, had seen before this run."""
    drawn_from: int | None = None
    """If `families` are a portion of the holdout, how many families the whole of it has."""
    confirmation_episodes: int
    """Run to confirm losses. They enter no score, and `expected` leaves them out."""
    arms: list[ArmReport]
    actor_models: list[str]
    judge_models: list[str]
    criteria: list[CriterionReport]
    worst_families: list[FamilyResult]
    weakest_families: list[FamilyScore]


class ProposalDocument(Incomplete):
    summary: str | None
    """The maintainer's."""
    skill: Skill | None


class Estimate(Nested):
    """A figure and its 95% interval. Each is None where the labels leave it undefined."""

    value: float | None
    low: float | None
    high: float | None


class Agreement(Nested):
    n: int
    agreement: Estimate
    kappa: Estimate
    """Cohen's."""
    false_pass: Estimate
    """Of the replies labelled as failing, the share that the judge passed."""
    false_fail: Estimate
    """Of the replies labelled as passing, the share that the judge failed."""


class Difference(Nested):
    criterion_id: str
    label: bool
    judged: bool
    rationale: str


class Disagreement(Nested):
    case_id: str
    source: str
    response: str
    differences: tuple[Difference, ...]


class CalibrationDocument(Incomplete):
    skipped: int
    """Replies to holdout cases, or to cases that the pack lacks."""
    overall: Agreement | None
    criteria: dict[str, Agreement]
    worst_disagreements: list[Disagreement]


class Prices(Nested):
    """For a million tokens."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None
    listed: bool = False
    """They are the vendor's list prices, in US dollars, and not from the settings."""


class Spend(Nested):
    calls: int = 0
    """Calls that a provider answered, and so billed."""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    prices: dict[str, Prices] = {}
    """Those that were used, by the model's name."""
    cost: float | None = 0
    """Null if a price is unknown."""
    unsure_calls: int = 0
    unsure_cost: float = 0
    """The worst case of calls that may have been billed: timed out, dropped or lost in a crash."""


class Caps(Nested):
    """Hard limits on a whole run."""

    max_calls: int | None = None
    max_cost: float | None = None


class Reused(Nested):
    """What a run took from earlier runs."""

    replies: int
    """Episodes whose conversation was not run again."""
    judgments: int
    """Those of them that were not judged again either."""
    oldest_at: datetime | None
    """When the oldest of those runs was submitted."""
    runs: list[str]
    calls: int
    """The calls that this saved."""
    cost: float | None
    """What they would have cost this run. Null if a price is unknown."""


class Savings(Nested):
    """Each is null if the run did not use that saving, and an amount is also null if a price is unknown."""

    reuse: Reused | None = None
    batch: float | None = None
    caching: float | None = None
    """Less what writing to the cache cost on top, so it can be negative."""


class OpenBatch(Nested):
    role: Open[Role] | None
    state: str
    """`planned`, `creating`, `submitted`, or `collected` while its files are still to be deleted."""
    id: str | None
    """The provider's."""
    requests: int
    finished: int
    checked_at: datetime | None


class Usage(Document):
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    """Null if a price is unknown."""
    unsure_calls: int = 0
    unsure_cost: float = 0
    """Calls that may have been billed too, and the most that they can have cost."""
    by_role: dict[Open[Role], Spend]
    reused: int = 0
    """Episodes whose replies came from earlier runs."""
    cached_tokens: int = 0
    """The part of `input_tokens` that was read from a provider's cache."""


class PoolUse(Nested):
    name: str
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    source: Open[Literal["settings", "headers", "learned", "none"]] = "none"
    """Where the limit in force came from."""
    used: float | None = None
    """The share of the limit used lately, by all runs."""
    in_flight: int = 0


class ProgressDocument(Document):
    """Of the stage that is under way, in episodes."""

    stage: Open[StageName] | None
    expected: int = 0
    finished: int = 0
    missing: int = 0
    in_flight: int = 0
    episodes_per_second: float = 0
    seconds_left: float | None = None
    waiting_for: str
    untended: bool = False
    """It is running, but nothing has worked on it for a while."""
    pools: list[PoolUse] = []


class DamagedRun(Document):
    id: str
    message: str


class RunDocument(Document):
    id: str
    project: str
    kind: Open[Kind]
    status: Open[Status]
    reasons: list[str]
    activated: bool
    error: Problem | None = when_set()
    evidence: Open[Literal["synthetic", "judge_agreement"]]
    execution: Open[ExecutionKind]
    human_learning: Open[Literal["unmeasured"]]
    measures: str
    """What this run's evidence does and does not show, in a sentence."""
    diagnostic: bool
    gated: bool = False
    """It tests a candidate against the active revision, under `policy` and `goal`."""
    policy: Open[Policy]
    goal: Open[Goal] = "better"
    margin: float = DEFAULT_MARGIN
    partial: bool = False
    """It ran only the cases in `where`, or with repeats of the client's choosing. It cannot promote."""
    where: list[str] = []
    sliced_by: str | None = when_set()
    pack: str
    repeats: int
    incumbent: str | None
    candidate: str | None
    generation: int | None
    """The pointer's, when the run was submitted."""
    splits: dict[Open[Split], SplitDocument]
    proposal: ProposalDocument | None = when_set()
    search: SearchDocument | None = when_set()
    calibration: CalibrationDocument | None = when_set()
    rejudgment: RejudgmentDocument | None = when_set()
    notes: list[str]
    validation_only: bool = False
    """It promotes with no holdout, as promote_no_worse = "validation" allows."""
    summed_change: float | None = None
    """Under no-worse: its gain, plus those of the no-worse promotions since the last better revision."""
    repairable: bool
    repaired_verdicts: list[str] = []
    """The digests of the invalid verdicts that it had before each repair."""
    usage: Usage
    savings: Savings = Savings()
    batch: bool = False
    open_batches: list[OpenBatch] = []
    """A paused or cancelled run can have some too."""
    caps: Caps
    progress: ProgressDocument | None = when_set()
    created_by: str
    created_at: datetime
    ended_at: datetime | None
    labels: dict[str, str] = {}
    pruned_at: datetime | None = None
    """When its episodes were deleted. Its verdict and figures remain."""

    @property
    def exit_code(self) -> int:
        """What the command line exits with for this run."""
        if self.error and self.status in ("accepted", "refused"):
            return 4
        return {"completed": 0, "accepted": 0, "rejected": 1, "invalid": 3}.get(self.status, 5)


class RunPage(Page[RunDocument]):
    damaged: list[DamagedRun] = []
    """Runs that belong on this page but cannot be read."""
