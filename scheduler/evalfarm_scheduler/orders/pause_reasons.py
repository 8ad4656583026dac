"""When a run has waited long enough to pause, and what its owner should do then."""

from __future__ import annotations

import logging
import shlex
from typing import NamedTuple

from evalfarm_core.errors import EvalfarmError
from evalfarm_core.model.failure_codes import cause_of
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.run_control import PauseReason
from evalfarm_core.settings.schema import Settings
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders.execution import OrderExecution
from evalfarm_scheduler.orders.queue import Lane
from evalfarm_scheduler.orders.served_models import ModelChange
from evalfarm_scheduler.orders.waiting import waiting_for

_OWN_PAUSE_CODES = ("quota_exhausted", "bad_credentials", "missing_key", "unknown_model")
_SAID_BY_THE_FARM = (
    "bad_function",
    "function_failed",
    "version_changed",
    "missing_key",
    "timeout",
    "no_connection",
    "connection_lost",
)
_log = logging.getLogger(__name__)


class Timers(NamedTuple):
    resumed: float
    started: float
    """The last resume, or the end of a wait that was the farm's own fault."""
    had_workers: float
    progressed: float
    """When an attempt last counted."""


def command(words: str, project: str, settings: Settings) -> str:
    """A command about a project, as it must be typed."""
    flag = "" if project == settings.farm.project == "default" else f" --project {shlex.quote(project)}"
    return f"`evalfarm {words}{flag}`"


def pause_reason(context: Context, work: OrderExecution, timers: Timers, now: float) -> PauseReason | None:
    run = context.settings.run
    if change := work.served.change:
        return model_changed(change)
    if now - max(timers.started, timers.had_workers) >= run.outage_seconds:
        return no_workers(context)
    for lane in work.queue.lanes.values():
        if lane.role and lane.model:
            text = _Explanation(context.settings, work.name.project, lane.role, lane.model, lane)
            if reason := _reason_in_lane(text, work, timers, now):
                return reason
    if now - max(timers.started, timers.progressed, work.retries.backing_off_until) >= run.stall_seconds:
        said = next(filter(None, map(_providers_words, work.queue.lanes.values())), "")
        return PauseReason(
            code="stalled",
            message=f"The run has made no progress for {run.stall_seconds:g} s, waiting for "
            f"{waiting_for(context, work, now)}.{said} Resume it when that has passed, or raise "
            "stall_seconds under [run].",
        )
    return None


def _reason_in_lane(
    text: _Explanation, work: OrderExecution, timers: Timers, now: float
) -> PauseReason | None:
    lane, run = text.lane, text.settings.run
    endpoint, health = lane.endpoint, work.retries.lanes[lane]
    if endpoint.breaker.state == "open" and (failure := endpoint.failure):
        if failure.outcome == "blocked" and endpoint.failure_sent >= timers.resumed:
            return text.blocked(failure.code)
        # Only a failure ends the wait. A trial that has not come back may simply be slow.
        failing_for = endpoint.failed_at - max(timers.started, health.outage_since)
        if failing_for >= run.outage_seconds and failure.outcome != "throttled":
            return text.outage(failure.code)
    if work.retries.out_of_quota is lane:
        return text.blocked("quota_exhausted")
    is_only_jobs = health.is_failing and endpoint.answered_at > health.since
    if is_only_jobs and health.failed_at - max(timers.started, health.since) >= run.outage_seconds:
        return text.every_job_fails(health.code).model_copy(update={"example": health.example})
    # If the provider asks for a longer wait than stall_seconds, as for a daily quota, pause at once.
    left = endpoint.pool.hold_left(now)
    if left > run.stall_seconds and not endpoint.doubts_hold and work.queue.has_jobs(lane):
        return text.held(left)
    return None


def _providers_words(lane: Lane) -> str:
    """The provider's error message for a failed probe. It is safe to show, since a probe holds no case."""
    failure = lane.endpoint.failure
    if not (failure and failure.words):
        return ""
    source = "The error was" if failure.code in _SAID_BY_THE_FARM else "The provider said"
    return f' {source}: "{failure.words}"'


class _Explanation(NamedTuple):
    settings: Settings
    project: str
    role: Role
    model: Model
    lane: Lane

    def blocked(self, code: str) -> PauseReason:
        provider = self.settings.providers.get(self.model.provider)
        variable, section = provider.api_key_env if provider else None, self._section
        key = (
            f"the key in {variable}" if variable else f"a call without a key, as {section} has no api_key_env"
        )
        whose = f"the {self.role} ({self._where})"
        problem, advice = {
            "quota_exhausted": (
                f"Quota or credit is used up for {whose}.",
                "Add some, or wait for it to renew, then resume the run.",
            ),
            "bad_credentials": (
                f"The provider refused {key}, for {whose}.",
                f"Set a valid key where the workers run, then resume the run. {self._if_address_is_wrong}",
            ),
            "missing_key": (
                f"{variable or f'A variable that {section} names'} is not set where the workers run, and "
                f"{whose} needs it.",
                "Set it, then resume the run.",
            ),
            "unknown_model": (
                f'The provider does not know the model "{self.model.name}" of {whose}.',
                "Resume the run once it is served there. A run keeps its model and address, so after "
                f"correcting model or the base_url of {section}, start a new run.",
            ),
        }.get(code) or (f"The calls of {whose} cannot be made: {cause_of(code)}.", self._general_advice(code))
        if code in _OWN_PAUSE_CODES:
            return self._reason(code, problem, advice)
        return self._reason("damaged" if code == "damaged_input" else "provider_unavailable", problem, advice)

    def outage(self, code: str) -> PauseReason:
        return self._reason(
            "provider_unavailable",
            f"The {self.role}'s calls ({self._where}) have failed for "
            f"{self.settings.run.outage_seconds:g} s: {cause_of(code)}. That cost no attempts.",
            self._general_advice(code),
        )

    def every_job_fails(self, code: str) -> PauseReason:
        if code == "quota_exhausted":
            return self.blocked(code)
        if code == "timeout":
            advice = f"Raise timeout under [{self.role}], then resume the run."
        else:
            advice = (
                "A probe is answered, so the key and the model work: the cause is in the role's options, "
                "which `evalfarm doctor` tries, or in the instructions or cases sent so far. Resume the run "
                f"if it passes. A run keeps all of those, so after changing [{self.role}] or the text, start "
                "a new run."
            )
        cause = cause_of("request_refused" if code in _OWN_PAUSE_CODES else code)
        return self._reason(
            "provider_unavailable",
            f"Every one of the {self.role}'s jobs ({self._where}) has failed for "
            f"{self.settings.run.outage_seconds:g} s: {cause}. That cost no attempts.",
            advice,
        )

    def held(self, seconds: float) -> PauseReason:
        return self._reason(
            "stalled",
            f"The provider asks the {self.role}'s calls ({self._where}) to wait {seconds / 60:,.0f} min.",
            "Resume the run after that, or raise stall_seconds under [run] to wait.",
        )

    @property
    def _section(self) -> str:
        return f"[providers.{self.model.provider}]"

    @property
    def _where(self) -> str:
        return f"pool {self.lane.endpoint.pool.name}"

    @property
    def _if_address_is_wrong(self) -> str:
        return (
            f"A run keeps its address, so after correcting the base_url of {self._section}, start a new run."
        )

    def _general_advice(self, code: str) -> str:
        if code == "damaged_input":
            return f"Run {command('verify', self.project, self.settings)}, then resume the run."
        if code == "bad_function":
            return "Correct the function, then resume the run."
        if code == "version_changed":
            return "Start a new run, or bring that version back and resume this one."
        if code == "function_failed":
            return "Correct the function, restart any worker that has loaded it, then resume the run."
        wrong_address = code in ("no_connection", "malformed_response")
        return f"Resume the run when the provider answers. {self._if_address_is_wrong * wrong_address}"

    def _reason(self, code: str, problem: str, advice: str) -> PauseReason:
        provider = self.settings.providers.get(self.model.provider)
        if provider and provider.address != self.model.base_url:
            # Without this, a key that is right for the new address would take the blame.
            advice = (
                f"The base_url of {self._section} has changed since this run began, and a run keeps calling "
                "the address that it began with. Start a new run to use the new one."
            )
        return PauseReason(code=code, message=f"{problem}{_providers_words(self.lane)} {advice}".rstrip())


def no_workers(context: Context) -> PauseReason:
    seconds = context.settings.run.outage_seconds
    advice = "Start one with `evalfarm worker`" if context.broker.connected else "Bring the broker back"
    message = f"No worker has been heard for {seconds:g} s. {advice}, then resume the run."
    return PauseReason(code="no_workers", message=message)


def order_failed(error: Exception, name: OrderName, settings: Settings) -> PauseReason:
    """For an error in handling one order. One that was not foreseen is logged."""
    if isinstance(error, EvalfarmError):
        return PauseReason(code="damaged", message=error.message)
    _log.error("order_failed", extra={"run": name.run}, exc_info=error)
    return PauseReason(
        code="damaged",
        message=f"The scheduler could not go on with this run ({type(error).__name__}); its log names the "
        f"place. Run {command('verify', name.project, settings)}, then resume the run.",
    )


def model_changed(change: ModelChange) -> PauseReason:
    return PauseReason(
        code="model_changed",
        message=f'The {change.role} was served by "{change.first}" and then by "{change.second}". The '
        "second model's replies were set aside, and will be asked for again. Resume the run once "
        f'"{change.first}" is served again. If both names are one model, list them in served_as beside its '
        f'name in evalfarm.toml, as in served_as = ["{change.first}", "{change.second}"], and start a '
        "new run. A holdout that this run has begun stays consumed.",
    )
