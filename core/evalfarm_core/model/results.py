"""What workers store: results and failures, packed into segments."""

from typing import Annotated, Literal

from pydantic import Field

from evalfarm_core.model.briefs import Findings
from evalfarm_core.model.conversations import Conversation
from evalfarm_core.model.jobs import Attempt, Place
from evalfarm_core.model.revisions import Skill
from evalfarm_core.records import Digest, Record, Stored

Flag = Literal["refused", "cut_off", "filtered", "empty", "tool_limit", "prompt_cut", "default_cap"]
"""`filtered` and `empty` fail every criterion, with no judge call. The rest are judged as they are.

`prompt_cut`: the actor's or the judge's server read far fewer tokens than it was sent.
`default_cap` comes with `cut_off` when the farm chose the cap, not the user.
"""


class Execution(Record):
    """The episode so far, after a turn of the actor or the learner."""

    kind: Literal["execution"]
    conversations: tuple[Conversation, ...]
    actor_models: tuple[str, ...] = ()
    """The distinct model names that the provider said it served."""
    learner_models: tuple[str, ...] = ()
    flags: tuple[Flag, ...] = ()
    extends: Place | None = None
    """If set, `conversations` holds only what was added to that result: see `increments`."""


class Mark(Record):
    criterion_id: str
    rationale: str
    passed: bool


class Judgment(Record):
    """Ends an episode. It repeats what the gate needs of the execution, so scoring reads no transcript."""

    kind: Literal["judgment"]
    case_id: str
    marks: tuple[Mark, ...]
    """One for each criterion, in the rubric's order."""
    judge_model: str | None = None
    reply_characters: int = 0
    """Of all the actor's turns. It is 0 in judgments of release 0.1.0."""
    judge_schema: bool | None = None
    """Whether the judge was asked with a JSON Schema. It is the same throughout a run."""
    actor_models: tuple[str, ...] = ()
    flags: tuple[Flag, ...] = ()


class Maintenance(Record):
    kind: Literal["maintenance"]
    findings: Findings


class Proposal(Record):
    kind: Literal["proposal"]
    skill: Skill


class Failure(Record):
    """Sealed with its case, which a provider's error or an unreadable reply may quote. Keys are removed."""

    kind: Literal["failure"]
    detail: str
    reply: str = ""


Body = Annotated[Execution | Judgment | Maintenance | Proposal | Failure, Field(discriminator="kind")]


class Entry(Record):
    attempt: Attempt
    body: Body


class Segment(Stored):
    """What one worker finished for one order at about one time. Judgments never share one with executions."""

    format: Literal["segment/1"] = "segment/1"
    order: Digest
    nonce: str
    """Keeps two paid calls apart in the store, even if their replies were the same."""
    entries: tuple[Entry, ...]
