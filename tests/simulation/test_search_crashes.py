"""A search survives a crash at a write. `python -m tests.simulation.test_search_crashes` tries every one."""

import pytest

from tests.simulation.histories import crashing

SERVICES = ("gate", "scheduler", "worker")
SEARCH = {"kind": "auto-improve", "rounds": 2, "proposals": 2}
WRITES_APART = {"gate": 19, "scheduler": 61, "worker": 41}


def crash_at_writes(service, apart):
    """Returns how many histories it played."""
    calm, writes = crashing(**SEARCH)
    assert (calm.sights["stage: propose"], calm.sights["pointer: promotion"]) == (2, 1)
    crashes = [(write, when) for write in range(1, writes[service] + 1) for when in ("before", "after")]
    for write, when in crashes[::apart]:
        world, _ = crashing(service, write, when, **SEARCH)
        where = f"the {service} crashed {when} write {write}"
        # A crash deals the later results anew, so the last writes of the calm history may never come.
        assert world.sights[f"{service}: crashes {when}"] == 1 or write > 0.8 * writes[service], where
        assert (world.sights["stage: propose"], world.sights["pointer: promotion"]) == (2, 1), where
    return len(crashes[::apart])


@pytest.mark.parametrize("service", SERVICES)
def test_a_search_survives_a_crash(service):
    assert crash_at_writes(service, WRITES_APART[service]) > 1


if __name__ == "__main__":
    for each in SERVICES:
        print(f"{each}: {crash_at_writes(each, 1)} crashes survived", flush=True)
