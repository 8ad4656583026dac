"""What each arm's actor used, and how long its provider took."""

from __future__ import annotations

import math
import statistics
from array import array
from collections.abc import Sequence
from functools import reduce
from typing import Any

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.model.orders import Arm
from evalfarm_core.model.usage import Usage


class ActorCalls:
    """One arm's calls that gave a reply. Failed ones are left out, so that an outage decides nothing."""

    def __init__(self) -> None:
        self.usage = Usage()
        self.seconds = array("d")

    def add(self, attempt: Attempt) -> None:
        if attempt.role == "actor" and attempt.outcome == "done":
            self.usage = self.usage.plus(Usage.of(attempt))
            self.seconds.append(attempt.seconds)


def usage_fields(arm: Arm, looks: Sequence[ActorCalls], *, whole: bool) -> dict[str, Any]:
    """For an `ArmReport`. The cost is known only for a `whole` arm, with no reply copied from another run."""
    usage = reduce(Usage.plus, (each.usage for each in looks))
    # A batch's time is the provider's queue, and says nothing of how long a live call takes.
    seconds = (
        [] if arm.actor.batch else sorted(filter(None, (each for look in looks for each in look.seconds)))
    )
    counted = whole and usage.input_tokens + usage.output_tokens > 0
    prices = arm.actor.prices and (arm.actor.prices.by_batch() if arm.actor.batch else arm.actor.prices)
    return {
        "revision": arm.revision,
        "model": arm.actor.name,
        "calls": usage.calls,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cost": prices.cost(usage) if prices and counted else None,
        "latency_median": statistics.median(seconds) if seconds else None,
        "latency_p95": seconds[math.ceil(len(seconds) * 95 / 100) - 1] if seconds else None,
    }
