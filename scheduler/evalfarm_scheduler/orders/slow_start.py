"""Holds an order to a few episodes until each of its models has shown that it can be called.

A wrong key or a retired judge then costs only a few calls. A quick model shows that it works by answering
those episodes. A slow one is sent a probe, so that the order need not wait for a whole episode.
"""

from __future__ import annotations

from collections import Counter

from evalfarm_core.model.jobs import Attempt
from evalfarm_scheduler.orders.feeder import MOST_WAITING
from evalfarm_scheduler.orders.queue import JobQueue, Lane
from evalfarm_scheduler.orders.retries import RetryPolicy
from evalfarm_scheduler.orders.state import OrderTally

_FEWEST_EPISODES = 8
_MOST_EPISODES = 48
_SECONDS_OF_ALLOWANCE = 2.0
_SLOW_SECONDS = 1.0
# A refusal comes back quickly, so a probe that has run this long was let in.
_UNREFUSED_SECONDS = 2.0
_PROOF_LASTS_SECONDS = 120.0
_MOST_PROBES = 3


class SlowStart:
    def __init__(self, tally: OrderTally, queue: JobQueue, retries: RetryPolicy) -> None:
        self._tally = tally
        self._queue = queue
        self._retries = retries
        self._quiet_since: float | None = None
        self._is_slow = False
        self._probes: Counter[Lane] = Counter()
        self._probe_sent: dict[Lane, float] = {}
        self._proved: set[Lane] = set()

    def room(self, now: float) -> int:
        """How many more episodes may begin."""
        if self._is_over or (self._is_slow and not self._tally.missing and not self._unproved(now)):
            return MOST_WAITING
        jobs = [job for job in self._queue.jobs.values() if job.demand.role]
        seconds = jobs[0].endpoint.pool.load(jobs[0].demand).seconds if jobs else 0
        allowed = int(_SECONDS_OF_ALLOWANCE / seconds) if seconds else 0
        allowed = min(_MOST_EPISODES, max(_FEWEST_EPISODES, allowed))
        return allowed - sum(not self._retries.has_failed(job) for job in jobs)

    def tick(self, now: float, *, is_waiting_for_replies: bool) -> None:
        if not is_waiting_for_replies:
            self._quiet_since = None
        elif self._quiet_since is None:
            self._quiet_since = now
        elif now - self._quiet_since >= _SLOW_SECONDS:
            self._is_slow = True

    def wants_probe(self, lane: Lane, now: float) -> bool:
        if self._is_over or not self._is_slow or lane in self._probe_sent:
            return False
        return self._probes[lane] < _MOST_PROBES and lane in self._unproved(now)

    def probe_sent(self, lane: Lane, now: float) -> None:
        self._probes[lane] += 1
        self._probe_sent[lane] = now

    def probe_ended(self, lane: Lane, attempt: Attempt | None) -> None:
        if self._probe_sent.pop(lane, None) is not None:
            self._proved.discard(lane)
            if attempt and attempt.outcome in ("blocked", "throttled"):
                self._probes[lane] = _MOST_PROBES

    def replied(self) -> None:
        self._quiet_since = None

    @property
    def _is_over(self) -> bool:
        # An episode that was copied from an earlier run finishes without proving anything.
        return bool(self._tally.finished and self._tally.answered)

    def _unproved(self, now: float) -> list[Lane]:
        lanes = [lane for lane in self._queue.lanes.values() if lane.role and lane not in self._proved]
        self._proved.update(
            lane
            for lane in lanes
            if now - lane.endpoint.answered_at < _PROOF_LASTS_SECONDS
            # A probe would only earn another 429, and the calls that are running were let in.
            or (lane.in_flight and lane.endpoint.pool.has_refused)
            or now - self._probe_sent.get(lane, now) >= _UNREFUSED_SECONDS
        )
        return [lane for lane in lanes if lane not in self._proved]
