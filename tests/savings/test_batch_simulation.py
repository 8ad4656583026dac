"""A batch's whole life in virtual time. `come_to_rest` compares every run with the provider's own bill."""

import os
from itertools import product

import pytest

from evalfarm_worker.batches.api import BatchLookup
from evalfarm_worker.batches.openai import OpenAIBatches
from tests.savings.batch_world import APIS, crashing, stormy

CALLS = 3 * 2
SEEDS = int(os.environ.get("BATCH_SEEDS", "8"))


@pytest.mark.parametrize(("api", "victim"), [("openai", "scheduler"), *product(APIS, ["worker", "vendor"])])
def test_no_crash_around_any_write_pays_twice(api, victim):
    *_, counts = crashing(api)
    assert counts[victim] >= 4
    for number in range(1, counts[victim] + 1):
        for when in ("before", "after"):
            run, world, _ = crashing(api, victim, number, when)
            crashes = sum(times for sight, times in world.sights.items() if sight.endswith(f"crashes {when}"))
            assert (crashes, run.status, world.vendor.billed) == (1, "completed", CALLS), (number, when)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_promotion_by_batch_survives_a_storm(seed):
    run, _ = stormy(seed)
    assert run.status in ("accepted", "cancelled")


def test_the_bill_exposes_a_farm_that_does_not_look_for_a_lost_batch(monkeypatch):
    async def find_nothing(self, submission):
        return BatchLookup()

    monkeypatch.setattr(OpenAIBatches, "find", find_nothing)
    with pytest.raises(AssertionError, match="caps are hard"):
        crashing("openai", "vendor", 2, "after")
