"""Why a run waits, and when it has waited long enough to pause."""

from __future__ import annotations

from typing import NamedTuple

from evalfarm_core.model.failure_codes import describe
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.protocol.run_control import PauseReason
from evalfarm_core.settings.schema import Settings
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders.execution import OrderExecution

_BLOCKS = ("quota_exhausted", "bad_credentials", "missing_key", "unknown_model")


class Timers(NamedTuple):
    started: float
    """When the scheduler last began to serve the run."""
    had_workers: float
    progressed: float
    """When an attempt last counted."""


def blocked(code: str, role: Role, model: Model, settings: Settings) -> PauseReason:
    provider = settings.providers.get(model.provider)
    section, pool = f"[providers.{model.provider}]", settings.pool_of(model)
    variable = provider.api_key_env if provider else None
    key = f"the key in {variable}" if variable else f"a call without a key, as {section} has no api_key_env"
    messages = {
        "quota_exhausted": f"The provider says that quota or credit is used up for the {role} (pool {pool}). "
        "Add some, then resume the run.",
        "bad_credentials": f"The provider refused {key}, for the {role} (pool {pool}). "
        "Set a valid key where the workers run, then resume the run.",
        "missing_key": f"{variable or f'The key of {section}'} is not set where the workers run, and the "
        f"{role} needs it (pool {pool}). Set it, then resume the run.",
        "unknown_model": f'The provider does not know the {role}\'s model "{model.name}" at that address '
        f"(pool {pool}). Resume the run once it is served there; or correct model under [{role}] or "
        f"base_url under {section}, and start a new run.",
    }
    if code in _BLOCKS:
        return PauseReason(code=code, message=messages[code])
    message = f"The {role}'s calls cannot be made (pool {pool}): {describe(code, role)}. Then resume the run."
    code = "damaged" if code == "damaged_input" else "provider_unavailable"
    return PauseReason(code=code, message=message)


def overdue(context: Context, work: OrderExecution, timers: Timers, now: float) -> PauseReason | None:
    started, had_workers, progressed = timers
    patience = context.settings.run.outage_seconds
    if now - max(started, had_workers) >= patience:
        advice = "Start one with `evalfarm worker`" if context.broker.connected else "Bring the broker back"
        message = f"No worker has been heard for {patience:g} s. {advice}, then resume the run."
        return PauseReason(code="no_workers", message=message)
    for lane in work.queue.lanes.values():
        breaker, failures = lane.pool.breaker, work.retries.lanes[lane]
        if now - max(started, breaker.opened_at) >= patience and work.queue.waits_for_outage(lane):
            code = breaker.code
        elif failures.is_failing and now - max(started, failures.since) >= patience:
            code = failures.code
        elif not work.queue.in_flight and failures.overloaded_at - max(started, progressed) >= patience:
            # A pool that answers probes, but is too busy for all that is left, is never taken for down.
            code = "overloaded"
        else:
            continue
        return PauseReason(
            code="provider_unavailable",
            message=f"The {lane.role}'s calls to pool {lane.pool.name} have failed for {patience:g} s: "
            f"{describe(code, lane.role)}. That cost no attempts. Resume the run when the provider answers.",
        )
    if reason := _held_too_long(context, work, now):
        return reason
    if now - max(started, progressed) >= context.settings.run.stall_seconds:
        return PauseReason(
            code="stalled",
            message=f"The run has made no progress for {context.settings.run.stall_seconds:g} s, waiting for "
            f"{waiting_for(context, work, now)}. Resume it when that has passed, or raise stall_seconds "
            "under [run].",
        )
    return None


def _held_too_long(context: Context, work: OrderExecution, now: float) -> PauseReason | None:
    """A wait that would end in a stall anyway, as for a day's quota, is not sat through first."""
    for lane in work.queue.lanes.values():
        left = lane.pool.hold_left(now)
        if left > context.settings.run.stall_seconds and lane.head:
            return PauseReason(
                code="stalled",
                message=f"The provider asks the {lane.role}'s calls to wait {left / 60:,.0f} min (pool "
                f"{lane.pool.name}). Resume the run after that, or raise stall_seconds under [run] to wait.",
            )
    return None


def waiting_for(context: Context, work: OrderExecution, now: float) -> str:
    queue = work.queue
    if work.waits_for_store(now):
        return "the store"
    if not context.broker.connected:
        return "the broker"
    if not context.fleet.alive(now):
        return "workers: none is running"
    if not work.has_searched:
        return "heartbeats about the calls that were in flight"
    if queue.next_isolated:
        return "a job that is tried alone, since its workers were lost"
    ready = [lane for lane in queue.lanes.values() if lane.head or queue.waits_for_outage(lane)]
    for lane in reversed(ready):
        if obstacle := lane.pool.obstacle(now):
            return obstacle
    if failing := [lane for lane in queue.lanes.values() if work.retries.lanes[lane].is_failing]:
        return f"pool {failing[0].pool.name} to answer the {failing[0].role}: every call so far has failed"
    if ready and context.fleet.room(now) <= 0:
        return "workers: all are busy"
    return "replies" if work.queue.in_flight or not queue.jobs else "failed calls to be tried again"
