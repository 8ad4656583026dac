"""An order's spend, and the caps that it may not pass even across a crash."""

from __future__ import annotations

from collections.abc import Iterable

from evalfarm_core.model.roles import Role
from evalfarm_core.protocol.run_control import Caps, PauseReason, Spend
from evalfarm_core.settings.schema import Settings
from evalfarm_scheduler.orders.journal import Books, Unsure
from evalfarm_scheduler.orders.state import Paid, Tally
from evalfarm_scheduler.work import Call, Ticket

_SMALLEST_BLOCK = 8
_ROUNDING = 1e-9


class Budget:
    """Under a cap no call leaves until the journal's ceiling covers it, so a successor knows the worst."""

    def __init__(self, tally: Tally, books: Books, roles: Iterable[Role], settings: Settings) -> None:
        self.settings = settings
        self.caps = Caps()
        self.earlier: dict[Role, Spend] = {}
        self.dearest = books.dearest
        self._tally = tally
        self._roles = list(dict.fromkeys(roles))
        self._unsure = dict(books.unsure)
        self._reserved_calls = 0
        self._reserved_cost = 0.0
        self._inherited = books.ceiling
        self._cover = self._written = books

    @property
    def is_capped(self) -> bool:
        return self.caps.max_calls is not None or self.caps.max_cost is not None

    def cost(self, role: Role | None, input_tokens: float, output_tokens: float) -> float | None:
        section = self.settings.section(role) if role else None
        return section.cost(input_tokens, output_tokens) if section else None

    def worst_cost(self, ticket: Ticket) -> float | None:
        role = ticket.step.role
        if role is None:
            return 0.0
        if ticket.max_tokens is None and self.cost(role, 0, 1):
            return None
        return self.cost(role, ticket.step.size, ticket.max_tokens or 0)

    def refusal(self, ticket: Ticket, worst_cost: float | None) -> PauseReason | None:
        """Why the call does not fit under the caps, beside those that are in flight."""
        role, (max_calls, max_cost) = ticket.step.role, (self.caps.max_calls, self.caps.max_cost)
        if role is None:
            return None
        if max_calls is not None and self._earlier_calls + self._calls >= max_calls:
            unsure = sum(each.unsure_calls for each in (*self.earlier.values(), *self.spend().values()))
            counting = f", counting {unsure:,} that were lost and may have been billed" if unsure else ""
            return PauseReason(
                code="max_calls",
                message=f"The run has reached its cap of {max_calls:,} calls{counting}. "
                "Resume it with a higher --max-calls.",
            )
        return None if max_cost is None else self._cost_refusal(role, worst_cost, max_cost)

    def covers(self, ticket: Ticket, worst_cost: float) -> bool:
        """Whether the journal already allows for the call. If not, its next entry will."""
        if ticket.step.role is None or not self.is_capped:
            return True
        if worst_cost > self.dearest:
            self.dearest = 1.1 * worst_cost
        return self._calls < self._cover.ceiling and worst_cost <= self._cover.dearest

    def reserve(self, call: Call) -> None:
        if call.role:
            self._reserved_calls += 1
            self._reserved_cost += call.worst_cost

    def release(self, call: Call) -> None:
        if call.role:
            self._reserved_calls -= 1
            self._reserved_cost = self._reserved_cost - call.worst_cost if self._reserved_calls else 0.0

    def doubt(self, role: Role | None, cost: float, calls: int = 1) -> None:
        """Count calls that may have been billed. Negative amounts take them back."""
        if role:
            known = self._unsure.get(role, Unsure())
            calls += known.calls
            self._unsure[role] = Unsure(calls=calls, cost=max(0.0, known.cost + cost) if calls else 0)

    def reconcile(self) -> None:
        """Once all that the last scheduler sent has been looked for, the rest may have been billed."""
        unexplained, self._inherited = self._inherited - self._calls, 0
        if unexplained > 0 and self._roles:
            self.doubt(self._roles[0], unexplained * self.dearest, unexplained)

    def books(self, *, sending: bool) -> Books:
        """What the next entry should say."""
        ceiling = 0
        if self.is_capped or self._written.ceiling:
            calls, block = self._calls, max(_SMALLEST_BLOCK, self._reserved_calls // 4) if sending else 0
            still_good = calls + block / 2 <= self._written.ceiling <= calls + block
            ceiling = self._written.ceiling if still_good else calls + block
            if self.caps.max_calls is not None:
                ceiling = max(calls, min(ceiling, self.caps.max_calls - self._earlier_calls))
        return Books(
            repairs=self._tally.repairs,
            unsure=dict(self._unsure),
            ceiling=max(ceiling, self._inherited),
            dearest=self.dearest,
        )

    def differs(self, books: Books) -> bool:
        return books != self._written

    def writing(self, books: Books) -> None:
        # Either entry may be the last that a successor finds.
        if books.ceiling < self._cover.ceiling:
            self._cover = self._cover.model_copy(update={"ceiling": books.ceiling})
        self._written = books

    def written(self) -> None:
        self._cover = self._written

    def spend(self) -> dict[Role, Spend]:
        return {role: self._spend(role) for role in self._roles}

    def _spend(self, role: Role) -> Spend:
        paid, unsure = self._tally.paid.get(role, Paid()), self._unsure.get(role, Unsure())
        return Spend(
            calls=paid.calls,
            input_tokens=paid.input_tokens,
            output_tokens=paid.output_tokens,
            cost=self.cost(role, paid.input_tokens, paid.output_tokens),
            unsure_calls=unsure.calls,
            unsure_cost=unsure.cost,
        )

    @property
    def _calls(self) -> int:
        paid = sum(each.calls for each in self._tally.paid.values())
        return paid + sum(each.calls for each in self._unsure.values()) + self._reserved_calls

    @property
    def _earlier_calls(self) -> int:
        return sum(spend.calls + spend.unsure_calls for spend in self.earlier.values())

    def _cost_refusal(self, role: Role, worst_cost: float | None, max_cost: float) -> PauseReason | None:
        if worst_cost is None:
            return _unpriced(role)
        spent = self._reserved_cost
        for spender, spend in (*self.earlier.items(), *self.spend().items()):
            cost = spend.cost
            if cost is None and (cost := self.cost(spender, spend.input_tokens, spend.output_tokens)) is None:
                if spend.calls:
                    return _unpriced(spender)
                continue
            spent += cost + spend.unsure_cost
        if spent + worst_cost <= max_cost + _ROUNDING:
            return None
        return PauseReason(
            code="max_cost",
            message=f"The run has spent up to ${spent:,.4f} of its cap of ${max_cost:,.4f}, and the next "
            f"{role} call could cost ${worst_cost:,.4f}. Resume it with a higher --max-cost.",
        )


def _unpriced(role: Role) -> PauseReason:
    return PauseReason(
        code="max_cost",
        message=f"A cost cap needs input_price_per_million and output_price_per_million under [{role}], and "
        "a run that was started with max_tokens there. Set the prices and resume, or start a new run.",
    )
