"""Turns the way that a job ended into what is reported to the scheduler, and what is stored."""

from __future__ import annotations

import logging

from evalfarm_core.model.jobs import PROBE, Attempt, Job, Outcome, Step
from evalfarm_core.model.results import Body, Failure
from evalfarm_core.model.roles import Role
from evalfarm_worker.jobs.protocol import Result
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.client import Receipt

log = logging.getLogger(__name__)

JobEnding = Result | NoResult | None
"""None stands for a probe that was answered."""

_STORED: tuple[Outcome, ...] = ("unusable", "fault", "impossible", "blocked")
_REPLY_CHARACTERS_KEPT = 20_000


def attempt_of(
    job: Job, role: Role | None, receipt: Receipt, ending: JobEnding
) -> tuple[Attempt, Body | None]:
    """The attempt, and the body to store with it. An attempt with no body is only reported."""
    outcome: Outcome = "done"
    body: Body | None = None
    following: Step | None = None
    code, ending = "", ending or receipt.doubt
    if isinstance(ending, Result):
        body, following = ending
        code = receipt.doubt.code if receipt.doubt else ""
    elif ending is not None:
        outcome, code = ending.outcome, ending.code
        if outcome in _STORED and job.episode >= 0:
            body = Failure(kind="failure", detail=ending.detail, reply=receipt.reply[:_REPLY_CHARACTERS_KEPT])
    attempt = Attempt(
        episode=job.episode,
        step=job.step,
        role=role,
        outcome=outcome,
        code=code,
        billed=receipt.bill.billed,
        input_tokens=receipt.bill.input_tokens,
        output_tokens=receipt.bill.output_tokens,
        cached_tokens=receipt.bill.cached_tokens,
        cache_write_tokens=receipt.bill.cache_write_tokens,
        served=receipt.served if isinstance(ending, Result) else "",
        words=ending.words if isinstance(ending, NoResult) and job.episode == PROBE else "",
        seconds=receipt.seconds,
        after=job.after,
        next=following,
    )
    return attempt, body


def unexpected(error: Exception, run: str, job: Job) -> NoResult:
    """An exception's message may quote a case or a key, so only its type and place are kept."""
    place, trace = "", error.__traceback__
    while trace:
        place, trace = f"{trace.tb_frame.f_globals.get('__name__')}:{trace.tb_lineno}", trace.tb_next
    kind = type(error).__name__
    log.error("job_failed", extra={"run": run, "episode": job.episode, "error": kind, "at": place})
    return NoResult("fault", "worker_error", f"{kind} at {place}.")
