"""Routes for learning checks and their banks."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import Field, StringConstraints

from evalfarm_core.api.base import Page
from evalfarm_core.api.learners import CheckDocument, TopicDocument
from evalfarm_core.records import Record
from evalfarm_gate.api.paging import Paging
from evalfarm_gate.auth.access import PROJECT_PREFIX, Access, Admin, Application, Reader, needs
from evalfarm_gate.learners import banks, checks
from evalfarm_tutoring.learning.bank import MAX_ITEMS, Question, topic_name
from evalfarm_tutoring.learning.columns import as_text
from evalfarm_tutoring.learning.stages import Stage

router = APIRouter(prefix=PROJECT_PREFIX, tags=["learning checks"])

Viewer = Annotated[Access, Depends(needs("app", "read"))]
Filter = Annotated[str | None, Query(max_length=200)]


class NewBank(Record):
    topic: Annotated[str, StringConstraints(min_length=1, max_length=100)]
    items: Annotated[tuple[Question, ...], Field(max_length=MAX_ITEMS)]


@router.post("/learning-checks", status_code=201)
def start_learning_check(access: Application, request: checks.CheckRequest) -> CheckDocument:
    check = checks.start_check(access.project, request, access.caller.name)
    return checks.check_document(access.project, check)


@router.get("/learning-checks")
def list_learning_checks(
    access: Reader, paging: Paging, learner: Filter = None, topic: Filter = None
) -> Page[CheckDocument]:
    """Newest first. An `app` token may not list: it reads only the checks whose ids it holds."""
    project, topic = access.project, topic_name(topic) if topic else None
    learner = as_text(learner) if learner else None
    # The cursor is compared and not looked for, since its check may have been erased.
    ids = [each for each in checks.check_ids(project) if paging.cursor is None or each < paging.cursor]
    found = (
        check
        for check in checks.load_checks(project, ids)
        if learner in (None, check.learner) and topic in (None, check.topic)
    )
    return replace(paging, cursor=None).page(
        found, lambda check: check.id, partial(checks.check_document, project)
    )


@router.get("/learning-checks/{check}")
def show_learning_check(access: Viewer, check: str) -> CheckDocument:
    return checks.check_document(access.project, checks.load_check(access.project, check))


@router.post("/learning-checks/{check}/stages/{stage}")
def submit_stage(
    access: Application, check: str, stage: Stage, request: checks.SubmissionRequest
) -> CheckDocument:
    """Final. The same again changes nothing; another is refused with `already_submitted`."""
    return checks.check_document(access.project, checks.submit_stage(access.project, check, stage, request))


@router.get("/learning-topics")
def list_topics(access: Viewer, paging: Paging) -> Page[TopicDocument]:
    store = access.project.store
    return paging.page(
        banks.topics(store), str, lambda topic: banks.topic_document(banks.current_bank(store, topic))
    )


@router.post("/learning-topics", status_code=201)
def add_bank(access: Admin, bank: NewBank) -> TopicDocument:
    """Add a topic, or give one new items. Checks that have started keep theirs."""
    return banks.add_bank(access.project.store, bank.topic, bank.items)
