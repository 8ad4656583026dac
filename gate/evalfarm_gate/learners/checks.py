"""A learning check: four stages for one learner, each submitted once."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from evalfarm_core.api.learners import CheckDocument, ItemDocument, StageDocument, figure
from evalfarm_core.errors import BadInput, NotFound, Refused
from evalfarm_core.io.validation_errors import label
from evalfarm_core.records import Digest, Record, Stored
from evalfarm_gate.learners.banks import current_bank
from evalfarm_gate.learners.opening import StartRequest, find, open_once
from evalfarm_gate.learners.sessions import load_session
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Project
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.store import Held
from evalfarm_tutoring.learning import stages
from evalfarm_tutoring.learning.bank import MAX_ANSWER_CHARACTERS, MAX_ITEMS, Bank
from evalfarm_tutoring.learning.columns import as_text
from evalfarm_tutoring.learning.grading import is_correct
from evalfarm_tutoring.learning.stages import Assistance, Stage, StageSubmission

FOLDER = "learning-checks"
_READ_TOGETHER = 64

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
_Answer = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=MAX_ANSWER_CHARACTERS), BeforeValidator(as_text)
]


class CheckRequest(StartRequest):
    topic: _Name
    session: _Name | None = None
    """The check takes this session's revision and learner. By default it takes the active revision."""


class SubmissionRequest(Record):
    answers: Annotated[dict[_Name, _Answer], Field(max_length=MAX_ITEMS)]
    """By item id, for every item of the stage. A blank answer is a wrong one."""
    assistance: Assistance = "unknown"


class Check(Stored):
    """The check's one ref. It only ever gains submissions."""

    format: Literal["learning-check/1"] = "learning-check/1"
    id: str
    topic: str
    bank: Digest
    learner: str | None
    session: str | None
    revision: Digest | None
    generation: int | None
    by: str
    at: datetime
    submitted: dict[Stage, StageSubmission] = {}


def start_check(project: Project, request: CheckRequest, by: str) -> Check:
    def make(check_id: str) -> Check:
        bank = current_bank(project.store, request.topic)
        learner, revision, generation = _learner_and_revision(project, request)
        return Check(
            id=check_id,
            topic=bank.topic,
            bank=project.store.put(bank),
            learner=learner,
            session=request.session,
            revision=revision,
            generation=generation,
            by=by,
            at=project.farm.now(),
        )

    return open_once(project, FOLDER, Check, request, by, make)


def _learner_and_revision(
    project: Project, request: CheckRequest
) -> tuple[str | None, Digest | None, int | None]:
    if request.session is None:
        active = pointer.current(project.store)
        return request.learner, active.revision if active else None, active.number if active else None
    session = load_session(project, request.session)
    if request.learner and session.learner and request.learner != session.learner:
        raise BadInput("That session is another learner's. Leave out the learner, or give their own session.")
    return request.learner or session.learner, session.revision, session.generation


def submit_stage(project: Project, check_id: str, stage: Stage, request: SubmissionRequest) -> Check:
    """No score is returned until the submission is durable."""
    while True:
        held = _held(project, check_id)
        check, now = held.value, project.farm.now()
        if first := check.submitted.get(stage):
            if (first.answers, first.assistance) == (request.answers, request.assistance):
                return check
            how = "with other answers" if first.answers != request.answers else f'as "{first.assistance}"'
            raise Refused(
                f"The {stage} stage was already submitted, {how}. "
                "A submission is final, and the first one stands.",
                code="already_submitted",
            )
        if stages.status_of(stage, check.submitted, now) != "due":
            raise stages.not_due(stage, stages.due_at(stage, check.at, check.submitted))
        bank = project.store.get(check.bank, Bank)
        _require_every_item(bank, stage, request.answers)
        correct = count_correct(bank, stage, request.answers)
        submission = StageSubmission(
            at=now, assistance=request.assistance, answers=request.answers, correct=correct
        )
        changed = check.model_copy(update={"submitted": {**check.submitted, stage: submission}})
        if project.store.swap_ref(f"{FOLDER}/{check_id}", held, changed):
            return changed


def count_correct(bank: Bank, stage: Stage, answers: dict[str, str]) -> int:
    return sum(is_correct(item, answers[item.id], bank.salt) for item in bank.stages[stage])


def _require_every_item(bank: Bank, stage: Stage, answers: dict[str, str]) -> None:
    ids = [item.id for item in bank.stages[stage]]
    if stray := [label(name) for name in answers if name not in ids]:
        raise BadInput(f'The {stage} stage has no item "{stray[0]}". Its items are {", ".join(ids)}.')
    if left_out := [name for name in ids if name not in answers]:
        raise BadInput(
            f"There is no answer for {', '.join(left_out)}. A submission is final, so it needs every item. "
            "Give a blank answer for one that the learner could not do."
        )


def load_check(project: Project, check_id: str) -> Check:
    return _held(project, check_id).value


def _held(project: Project, check_id: str) -> Held[Check]:
    if held := find(project, FOLDER, Check, check_id):
        return held
    raise NotFound(
        f'Project "{project.name}" has no learning check "{check_id[:80]}". '
        "`evalfarm learning-check start TOPIC` starts one, and `list` shows their ids."
    )


def check_ids(project: Project) -> list[str]:
    """Newest first."""
    return sorted(project.store.ref_names(FOLDER), reverse=True)


def load_checks(project: Project, ids: list[str]) -> Iterator[Check]:
    """In order, without any that has been erased since it was listed."""

    def read(some: Iterable[str]) -> list[Check]:
        return [held.value for check_id in some if (held := find(project, FOLDER, Check, check_id))]

    # Each thread takes many, since handing it one costs as much as reading it from a folder.
    groups = (ids[start : start + _READ_TOGETHER] for start in range(0, len(ids), _READ_TOGETHER))
    return chain.from_iterable(prefetched(read, groups, ahead=8))


def check_document(project: Project, check: Check) -> CheckDocument:
    """It leaves out the answer key, and the learner's answers, since a right one would reveal the key."""
    bank, now = project.store.get(check.bank, Bank), project.farm.now()
    outcomes = stages.outcomes(check.submitted)
    return CheckDocument(
        **check.model_dump(include={"id", "topic", "bank", "learner", "session", "revision", "generation"}),
        started_at=check.at,
        stages=[_stage_document(check, bank, stage, now) for stage in stages.STAGES],
        gain=figure(outcomes.gain),
        retention=figure(outcomes.retention),
        transfer=figure(outcomes.transfer),
    )


def _stage_document(check: Check, bank: Bank, stage: Stage, now: datetime) -> StageDocument:
    status, done = stages.status_of(stage, check.submitted, now), check.submitted.get(stage)
    shown = () if status == "not_due" else bank.stages[stage]
    return StageDocument(
        name=stage,
        status=status,
        due_at=stages.due_at(stage, check.at, check.submitted),
        items=[ItemDocument(id=item.id, prompt=item.prompt, numeric=item.numeric) for item in shown],
        submitted_at=done.at if done else None,
        assistance=done.assistance if done else "unknown",
        correct=done.correct if done else None,
        score=float(done.score) if done else None,
    )
