"""Choosing what leaves next.

Within a pool the order that has had the least of it goes first. One that joins late starts level with
the rest, so it neither waits behind them nor is owed their past. Among pools, the workers' room goes to
the order with the fewest calls in flight. Within an order, later steps go before new episodes.
"""

from __future__ import annotations

from typing import NamedTuple

from evalfarm_core.model.jobs import Job
from evalfarm_core.protocol.broker import Batch
from evalfarm_core.protocol.run_control import PauseReason
from evalfarm_scheduler.context import Context
from evalfarm_scheduler.orders.execution import OrderWork
from evalfarm_scheduler.orders.lifecycle import Tended
from evalfarm_scheduler.orders.queue import Lane
from evalfarm_scheduler.orders.retries import is_failing
from evalfarm_scheduler.work import Call, Flight, Ticket

LARGEST_BATCH = 32


class _Offer(NamedTuple):
    tended: Tended
    work: OrderWork
    lane: Lane
    ticket: Ticket

    @property
    def turn(self) -> float:
        return max(self.work.served.get(self.lane.pool.name, 0.0), self.lane.pool.turn)

    @property
    def is_fresh(self) -> bool:
        return not self.ticket.job.step


class Dispatch:
    """One round, in which all leaves that may."""

    def __init__(self, context: Context, now: float) -> None:
        self._context = context
        self._now = now
        self._spent: set[Lane] = set()
        self._refusals: dict[Tended, PauseReason] = {}

    def run(self, orders: list[Tended]) -> None:
        senders = [(tended, tended.work) for tended in orders if tended.sending and tended.work]
        if not senders:
            return
        for tended, work in senders:
            if tended.may_begin:
                work.backlog.top_up()
        room = self._context.fleet.room(self._now)
        while room > 0 and (offer := self._choose(senders)):
            # An even part of the room, so that a small fleet is shared too.
            if sent := self._send(offer, min(LARGEST_BATCH, -(-room // len(senders)))):
                room -= sent
                if offer.tended.may_begin:
                    offer.work.backlog.top_up()
            else:
                self._spent.add(offer.lane)
        for tended, halt in self._refusals.items():
            # A call in flight may yet cost less than was reserved for it, or nothing.
            if tended.work and tended.work.is_quiet:
                tended.pause(halt)

    def _choose(self, senders: list[tuple[Tended, OrderWork]]) -> _Offer | None:
        firsts: dict[str, tuple[tuple[float, float, bool], _Offer]] = {}
        for tended, work in senders:
            for lane in work.backlog.lanes.values():
                if lane in self._spent or not lane.pool.is_open(self._now):
                    continue
                if ticket := self._next(work, lane):
                    offer = _Offer(tended, work, lane, ticket)
                    rank = offer.turn, work.served.get(lane.pool.name, 0.0), offer.is_fresh
                    if lane.pool.name not in firsts or rank < firsts[lane.pool.name][0]:
                        firsts[lane.pool.name] = rank, offer
        offers = (offer for _, offer in firsts.values())
        return min(offers, key=lambda offer: (offer.work.in_flight, offer.is_fresh), default=None)

    def _next(self, work: OrderWork, lane: Lane) -> Ticket | None:
        backlog = work.backlog
        if lane.pool.health.wants_probe:
            waits = backlog.head(lane) or backlog.suspect() or work.attempts.parked
            return backlog.probe(lane) if waits else None
        if suspect := backlog.suspect():
            # With company, it would be as unclear as before which job is the cause.
            undisturbed = not work.in_flight and not self._context.fleet.alone
            return suspect if undisturbed and backlog.lane(suspect) is lane else None
        if self._now < lane.rest_until or (self._context.fleet.alone and _has_suspect_out(work)):
            return None
        return backlog.head(lane)

    def _send(self, offer: _Offer, most: int) -> int:
        work, lane, pool = offer.work, offer.lane, offer.lane.pool
        flight = Flight(self._context.new_id(), work.name, pool, self._now, offer.ticket.goes_alone)
        if offer.ticket.is_probe or flight.alone or is_failing(lane):
            most = 1
        ticket: Ticket | None = offer.ticket
        jobs: list[Job] = []
        share = 0.0
        while ticket and len(jobs) < most and pool.is_open(self._now):
            if not ticket.is_probe and pool.allowance.is_too_large(ticket):
                work.attempts.give_up(ticket, "impossible", "request_too_large")
                if most == 1:
                    break
            elif call := self._board(offer, ticket, flight):
                jobs.append(ticket.job)
                share += call.load.seconds or 0.01
            else:
                break
            ticket = work.backlog.head(lane)
        if jobs:
            pool.turn = offer.turn
            work.served[pool.name] = pool.turn + share
            if is_failing(lane):
                lane.rest_until = self._now + 1
            self._context.fleet.launch(flight)
            expires = self._context.fleet.expiry(self._now, self._context.wall_clock())
            self._context.broker.send(
                Batch(
                    id=flight.id,
                    order=work.name,
                    role=lane.role,
                    pool=pool.name,
                    jobs=tuple(jobs),
                    expires=expires,
                )
            )
        return len(jobs)

    def _board(self, offer: _Offer, ticket: Ticket, flight: Flight) -> Call | None:
        budget, pool = offer.work.budget, flight.pool
        worst_cost = budget.worst_cost(ticket)
        if budget.is_capped and (refusal := budget.refusal(ticket, worst_cost)):
            self._refusals[offer.tended] = refusal
            return None
        load = pool.load(ticket)
        if not budget.covers(ticket, worst_cost or 0) or not pool.admits(load, self._now):
            return None
        episode, stamp = ticket.job.episode, pool.depart(load, self._now)
        call = Call(episode, ticket, flight.id, ticket.step.role, load, stamp, worst_cost or 0)
        ticket.state, flight.calls[episode] = "out", call
        offer.work.depart(call)
        return call


def _has_suspect_out(work: OrderWork) -> bool:
    call = next(iter(work.backlog.out.values()), None)
    return bool(call and call.ticket and call.ticket.goes_alone)
