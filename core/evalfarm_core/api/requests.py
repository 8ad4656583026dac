"""What a client may ask for. Policy, judge and addresses are not among it, nor a promotion's repeats."""

from typing import Annotated

from pydantic import BeforeValidator, Field, StrictBool, StrictInt, StringConstraints, model_validator

from evalfarm_core.api.labels import RunLabels
from evalfarm_core.api.runs import Kind
from evalfarm_core.model.cases import Name
from evalfarm_core.model.goals import Goal
from evalfarm_core.model.revisions import MAX_BASE_CHARACTERS
from evalfarm_core.model.selection import as_conditions
from evalfarm_core.protocol.run_control import Caps
from evalfarm_core.records import Record

PACK_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"
MAX_VARIANTS = 32
MAX_LABELS = 100_000

Instructions = Annotated[str, StringConstraints(max_length=MAX_BASE_CHARACTERS)]
RunId = Annotated[str, StringConstraints(min_length=1, max_length=100)]
Rounds = Annotated[StrictInt, Field(ge=1, le=50)]
Proposals = Annotated[StrictInt, Field(ge=1, le=16)]
Repeats = Annotated[StrictInt, Field(ge=1, le=100)]
Where = Annotated[
    tuple[Annotated[str, StringConstraints(max_length=1000)], ...],
    Field(max_length=1000),
    BeforeValidator(as_conditions),
]
ModelChoice = Annotated[str, StringConstraints(min_length=1, max_length=100)]


class CapsRequest(Record):
    max_calls: Annotated[StrictInt, Field(ge=0, le=10**12)] | None = None
    max_cost: Annotated[float, Field(ge=0, strict=True)] | None = None

    @property
    def caps(self) -> Caps:
        return Caps(max_calls=self.max_calls, max_cost=self.max_cost)


class Variant(Record):
    """The actor on one arm of a sweep. What is left out is as the revision, or else [actor], has it."""

    model: ModelChoice | None = None
    temperature: Annotated[float, Field(ge=0, le=2, strict=True)] | None = None
    max_tokens: Annotated[StrictInt, Field(ge=1, le=10**7)] | None = None


class SweptRevision(Record):
    """One of the revisions that a sweep runs under each variant."""

    name: Annotated[str, StringConstraints(min_length=1, max_length=200)]
    """Its label in reports. Without `instructions`, also which revision: "active", a number or a digest."""
    instructions: Instructions | None = None


class Label(Record):
    """One recorded reply, and whether people found that it meets each criterion."""

    case_id: Name
    source: Annotated[str, StringConstraints(max_length=256)] = ""
    response: Annotated[str, StringConstraints(max_length=1_000_000)]
    labels: Annotated[dict[Name, StrictBool], Field(min_length=1)]


class RunRequest(CapsRequest):
    kind: Kind
    pack: Annotated[str, StringConstraints(min_length=1, max_length=200)]
    """The digest of an uploaded pack, or the name of a registered one."""
    instructions: Instructions | None = None
    """Base instructions in place of the incumbent's. `compare` and `promote` need them, or `model`."""
    model: ModelChoice | None = None
    """The name of one of the farm's [models.NAME] sections, in place of the incumbent's model."""
    candidate: Instructions | None = None
    """For `try`: a second text, to compare with `instructions`."""
    drop_skills: StrictBool = False
    goal: Goal = "better"
    """What `compare` or `promote` must show. The margin of `no-worse` is the farm's."""
    from_run: RunId | None = None
    """For `compare` and `promote`, the run whose candidate is tested, in place of `instructions`.
    For `rejudge`, the run whose replies are graded."""
    rounds: Rounds = 1
    proposals: Proposals = 1
    """With more than one of either, `auto-improve` searches on training before it tests one finalist."""
    no_promote: StrictBool = False
    """Ends `auto-improve` after validation."""
    where: Where = ()
    """FIELD=VALUE conditions that pick the cases. Like `repeats`, they make the run partial."""
    repeats: Repeats | None = None
    force: StrictBool = False
    """Lifts auto-improve's cooldown, and nothing else."""
    key: Annotated[str, StringConstraints(min_length=1, max_length=500)] | None = None
    """Sending the same request again with the same key returns the run that it started."""
    reuse: StrictBool = False
    """Take recent replies and judgments from the project's other runs, where nothing has changed."""
    batch: StrictBool = False
    """Call the providers' batch APIs: half the price, and up to a day for each step of an episode."""
    variants: Annotated[tuple[Variant, ...], Field(max_length=MAX_VARIANTS)] = ()
    revisions: Annotated[tuple[SweptRevision, ...], Field(max_length=MAX_VARIANTS)] = ()
    labels: Annotated[tuple[Label, ...], Field(max_length=MAX_LABELS)] = ()
    """A calibration's labelled replies. An object here is taken for `run_labels`."""
    run_labels: RunLabels = {}
    """The run's `labels`, such as its commit and branch."""

    @model_validator(mode="before")
    @classmethod
    def _labels_as_an_object(cls, body: object) -> object:
        if isinstance(body, dict) and isinstance(body.get("labels"), dict) and "run_labels" not in body:
            return {**body, "labels": (), "run_labels": body["labels"]}
        return body
