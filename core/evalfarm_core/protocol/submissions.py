"""A submission: jobs that go to a provider as one batch. The scheduler creates it, and workers advance it.

    planned -> creating -> submitted -> collected -> closed

Each arrow is a compare-and-swap of the submission's ref, so any worker can take over at any point. A state
may be skipped, but never comes again. Only the worker that wins the swap to `creating` asks the provider
for a batch, and it asks once. If the reply is lost, the batch is looked for. The jobs go into another
submission only once this one is `collected`, with results or with the certainty that there are none.
"""

from typing import Any, Literal

from evalfarm_core.model.jobs import Job
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.records import Digest, Record, Stored

SUBMISSION = -2
"""The episode number of the job that advances a submission. The job's `step` is the submission's number."""

State = Literal["planned", "creating", "submitted", "collected", "closed"]


class JobList(Stored):
    format: Literal["batch-jobs/1"] = "batch-jobs/1"
    jobs: tuple[Job, ...]
    """All for one model. A job's index here is the end of its request's `custom_id`."""


class BatchProblem(Record):
    """A failure of the batch as a whole, or of a request about it."""

    code: str
    """A key of `failure_codes.CAUSES`."""
    blocked: bool = False
    """Trying again cannot help until someone has changed something."""
    detail: str = ""
    """The provider's words, where they cannot quote a case."""
    model: tuple[Role, Model] | None = None
    """Whose provider it concerns, if that may be another than the submission's own."""


class Submission(Stored):
    format: Literal["batch-submission/1"] = "batch-submission/1"
    token: str
    """Random. It is in every `custom_id`, the file's name and the batch's metadata."""
    role: Role | None
    """None: the jobs make no call, so they go straight to `collected`."""
    episode: int
    """One of its episodes, which with `role` names the model."""
    jobs: Digest
    calls: int
    size: int
    """The sum of the jobs' `Step.size`."""
    worst_cost: float = 0
    """With `calls`, what counts against the run's caps until the results are in the journal."""
    adapted: dict[str, Any] = {}
    """The provider settings that earlier batches showed to be needed. Collecting may add to them."""

    state: State = "planned"
    sent: int = 0
    """The batch holds this many of the jobs, from the first."""
    upload: str = ""
    """What the API needs in order to create the batch and to find it again, such as the file's id."""
    find_until: float = 0
    """By the workers' wall clock. Until then, a batch or results that are missing may still appear."""
    batch: str = ""
    """The provider's id."""
    finished: int = 0
    """The provider's latest count of requests that have ended."""
    cancelled: bool = False
    segments: tuple[Digest, ...] = ()
    """The results. Segments that no submission names, from a collection that crashed, count for nothing."""
    answered: bool = False
    """Some request was answered."""
    failure: BatchProblem | None = None
    """Why it was collected with no results."""
    error: BatchProblem | None = None
    """Why the latest try to advance it failed."""
    missed_in_epoch: int | None = None
    """The run's epoch when the provider first said that it has no such batch."""

    @property
    def has_results(self) -> bool:
        return self.state in ("collected", "closed")
