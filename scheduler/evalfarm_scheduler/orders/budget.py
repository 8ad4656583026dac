"""An order's spend, and the caps that it may not pass even across a crash."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.model.orders import Order
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.model.usage import Prices, Usage
from evalfarm_core.protocol.run_control import Caps, PauseReason, Spend, total
from evalfarm_core.settings.pricing import prices_of
from evalfarm_core.settings.schema import Settings
from evalfarm_scheduler.open_jobs import SentCall
from evalfarm_scheduler.orders.journal import JournalBooks, Unsure
from evalfarm_scheduler.orders.state import Account, OrderTally, arm_of
from evalfarm_scheduler.pacing.calls import Demand

_SMALLEST_BLOCK = 8
_ROUNDING = 1e-9


class Budget:
    """Under a cap, calls are reserved in the journal before they are sent.

    A scheduler that takes over after a crash therefore knows the most that can have been billed.
    """

    def __init__(
        self, order: Order, tally: OrderTally, books: JournalBooks, settings: Callable[[], Settings]
    ) -> None:
        self.caps = Caps()
        self.dearest = books.dearest
        self._order = order
        self._tally = tally
        self._settings = settings
        self._earlier: dict[Role, Spend] = {}
        self._models = {Account("actor", number): arm.actor for number, arm in enumerate(order.arms)}
        self._models |= {Account(role): model for role, model in order.models.items()}
        self._roles = list(dict.fromkeys(role for role, _ in self._models))
        self._unsure = dict(books.unsure)
        self._priced: dict[tuple[int, Role], tuple[Model, Settings, Prices | None]] = {}
        self._reserved_calls = 0
        self._reserved_cost = 0.0
        self._inherited = books.ceiling
        self._cover = self._written = books

    @property
    def is_capped(self) -> bool:
        return self.caps.max_calls is not None or self.caps.max_cost is not None

    def set_caps(self, caps: Caps, earlier: dict[Role, Spend]) -> None:
        """`earlier` is what the run's earlier orders spent."""
        self.caps, self._earlier = caps, earlier

    def cost_of(self, attempt: Attempt) -> float | None:
        prices = self._prices(Account(attempt.role, arm_of(self._order, attempt))) if attempt.role else None
        return prices.cost(Usage.of(attempt)) if prices else None

    def worst_cost(self, demand: Demand) -> float | None:
        if demand.role is None or demand.model is None:
            return 0.0
        prices = self._prices_of(demand.model, demand.role)
        return prices.worst_cost(demand.most_tokens, demand.max_tokens) if prices else None

    def refusal(self, demand: Demand, worst_cost: float | None) -> PauseReason | None:
        """Why the call does not fit under the caps, beside those that are in flight."""
        role, max_calls, max_cost = demand.role, self.caps.max_calls, self.caps.max_cost
        if role is None:
            return None
        if max_calls is not None and self._earlier_calls + self._calls >= max_calls:
            unsure = sum(each.unsure_calls for each in (*self._earlier.values(), *self.spend().values()))
            counting = f", counting {unsure:,} that were lost and may have been billed" if unsure else ""
            return PauseReason(
                code="max_calls",
                message=f"The run has reached its cap of {max_calls:,} calls{counting}. "
                "Resume it with a higher --max-calls.",
            )
        return None if max_cost is None else self._cost_refusal(role, worst_cost, max_cost)

    def covers(self, demand: Demand, worst_cost: float) -> bool:
        """Whether the journal already allows for the call. If not, its next entry will."""
        if demand.role is None or not self.is_capped:
            return True
        if worst_cost > self.dearest:
            self.dearest = 1.1 * worst_cost
        return self._calls < self._cover.ceiling and worst_cost <= self._cover.dearest

    def reserve(self, call: SentCall) -> None:
        if call.role:
            self._reserved_calls += 1
            self._reserved_cost += call.worst_cost

    def release(self, call: SentCall) -> None:
        if call.role:
            self._reserved_calls -= 1
            self._reserved_cost = self._reserved_cost - call.worst_cost if self._reserved_calls else 0.0

    def hold(self, calls: int, cost: float) -> None:
        """Reserve the worst case of calls that go in a provider's batch. Negative amounts release them."""
        self._reserved_calls += calls
        self._reserved_cost = self._reserved_cost + cost if self._reserved_calls else 0.0

    def add_unsure(self, role: Role | None, cost: float, calls: int = 1) -> None:
        """Count calls that may have been billed. Negative amounts take them back."""
        if role:
            known = self._unsure.get(role, Unsure())
            calls += known.calls
            self._unsure[role] = Unsure(calls=calls, cost=max(0.0, known.cost + cost) if calls else 0)

    def reconcile(self) -> None:
        """Count the last scheduler's reserved calls as unsure, if the search found no result for them."""
        unexplained, self._inherited = self._inherited - self._calls, 0
        if unexplained > 0 and self._roles:
            self.add_unsure(self._roles[0], unexplained * self.dearest, unexplained)

    def books(self, *, sending: bool, served: Mapping[str, str] = {}) -> JournalBooks:
        """The books for the next journal entry."""
        ceiling = 0
        if self.is_capped or self._written.ceiling:
            calls, block = self._calls, max(_SMALLEST_BLOCK, self._reserved_calls // 4) if sending else 0
            still_good = calls + block / 2 <= self._written.ceiling <= calls + block
            ceiling = self._written.ceiling if still_good else calls + block
            if self.caps.max_calls is not None:
                ceiling = max(calls, min(ceiling, self.caps.max_calls - self._earlier_calls))
        return JournalBooks(
            repairs=self._tally.repairs,
            unsure=dict(self._unsure),
            ceiling=max(ceiling, self._inherited),
            dearest=self.dearest,
            served=dict(served),
        )

    def differs(self, books: JournalBooks) -> bool:
        return books != self._written

    def writing(self, books: JournalBooks) -> None:
        # Until the write lands, a successor may find either entry, so the lower ceiling holds.
        if books.ceiling < self._cover.ceiling:
            self._cover = self._cover.model_copy(update={"ceiling": books.ceiling})
        self._written = books

    def written(self) -> None:
        self._cover = self._written

    def spend(self) -> dict[Role, Spend]:
        return {role: self._spend(role) for role in self._roles}

    def _prices(self, account: Account) -> Prices | None:
        return self._prices_of(self._models[account], account.role)

    def _prices_of(self, model: Model, role: Role) -> Prices | None:
        """Every call asks twice, so the answer is kept for as long as the settings are the same object."""
        settings, known = self._settings(), self._priced.get((id(model), role))
        if known is None or known[0] is not model or known[1] is not settings:
            known = self._priced[id(model), role] = model, settings, prices_of(model, role, settings)
        return known[2]

    def _spend(self, role: Role) -> Spend:
        unsure = self._unsure.get(role, Unsure())
        paid = [self._paid(account) for account in self._models if account.role == role]
        return total([*paid, Spend(unsure_calls=unsure.calls, unsure_cost=unsure.cost)])

    def _paid(self, account: Account) -> Spend:
        usage, prices = self._tally.paid.get(account, Usage()), self._prices(account)
        used = {self._models[account].name: prices} if prices else {}
        cost, saving = (prices.cost(usage), prices.cache_saving(usage)) if prices else (None, 0)
        return Spend(**usage._asdict(), prices=used, cost=cost, cache_saving=saving)

    @property
    def _calls(self) -> int:
        paid = sum(each.calls for each in self._tally.paid.values())
        return paid + sum(each.calls for each in self._unsure.values()) + self._reserved_calls

    @property
    def _earlier_calls(self) -> int:
        return sum(spend.calls + spend.unsure_calls for spend in self._earlier.values())

    def _cost_refusal(self, role: Role, worst_cost: float | None, max_cost: float) -> PauseReason | None:
        if worst_cost is None:
            return _unpriced(role)
        spent = self._reserved_cost
        for spender, spend in (*self._earlier.items(), *self.spend().items()):
            cost = spend.cost
            # An earlier order may have ended before its model had a price.
            if cost is None and spender in self._roles and (prices := self._prices(Account(spender))):
                cost = prices.cost(Usage(**spend.model_dump(include=set(Usage._fields))))
            if cost is None and spend.calls:
                return _unpriced(spender)
            spent += (cost or 0) + spend.unsure_cost
        if spent + worst_cost <= max_cost + _ROUNDING:
            return None
        return PauseReason(
            code="max_cost",
            message=f"The run has spent up to {spent:,.4f} of its cap of {max_cost:,.4f}, and the next "
            f"{role} call could cost {worst_cost:,.4f}. Resume it with a higher --max-cost.",
        )


def _unpriced(role: Role) -> PauseReason:
    return PauseReason(
        code="max_cost",
        message=f"A cost cap needs input_price_per_million and output_price_per_million under [{role}], and "
        "a run that was started with max_tokens there. Set the prices and resume, or start a new run.",
    )
