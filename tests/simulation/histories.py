"""One history from start to rest: under a seed's storm, or with one crash at a chosen write."""

from collections import Counter
from contextlib import contextmanager

from evalfarm_gate.maintenance.verification import verify
from tests.simulation.faults import Storm
from tests.simulation.models import pack
from tests.simulation.observer import UNDER_WAY
from tests.simulation.provider_faults import PROVIDER_FAULTS
from tests.simulation.scenarios import SCENARIOS, Users
from tests.simulation.world import World

SECONDS_TO_RECOVER = 240


def scenario_of(seed):
    return list(SCENARIOS)[seed % len(SCENARIOS)]


def seeds_of(scenario):
    """Enough to reach even a rare turn of events. Any change to the product deals the histories anew."""
    return range(list(SCENARIOS).index(scenario), 150 * len(SCENARIOS), len(SCENARIOS))


def stormy(seed):
    with _replayable(World(seed, gate=2, scheduler=2, worker=3 - seed // len(SCENARIOS) % 3), seed) as world:
        random, users = world.random, Users(world)
        limit = random.choice([None, None, 1200])
        world.provider.requests = limit
        world.configure(
            requests_per_minute=random.choice([None, limit]), outage_seconds=random.choice([5, 60])
        )
        seconds = random.choice([6, 12, 18])
        if scenario_of(seed) not in PROVIDER_FAULTS or random.random() < 0.6:
            Storm(world, seconds)
        scenario_of(seed)(users)
        if random.random() < 0.15:
            users.start(random.choice(["promote", "teaching-bench"]), pack(2), after=random.uniform(0, 8))
        if random.random() < 0.15:
            world.client(users.verify, after=random.uniform(2, 12))
        _come_to_rest(users, seconds + SECONDS_TO_RECOVER)
    return world


def crashing(service=None, write=0, when="before", kind="promote", **fields):
    """A small run, in which that service dies at its write of that number. Also counts the writes."""
    writes = Counter()

    def mishap(writer, key):
        writes[writer] += 1
        return f"crashes {when}" if (writer, writes[writer]) == (service, write) else None

    with _replayable(World(0, gate=1, scheduler=1, worker=1), f"--crash {service} {write} {when}") as world:
        world.mishap, users = mishap, Users(world, uploading=True)
        world.configure(search_cases=8)
        users.start(kind, max_calls=1000, **fields)
        _come_to_rest(users, SECONDS_TO_RECOVER)
    return world, writes


def _come_to_rest(users, seconds):
    world, observer = users.world, users.world.observer
    runs = observer.mirror.runs

    def is_at_rest():
        ended = not world.clients and all(state["status"] not in UNDER_WAY for state in runs.values())
        return ended and not any(each.scheduler.busy for each in world.processes["scheduler"])

    world.run_until(is_at_rest, seconds)
    observer.expect(runs.keys() == set(users.keys.values()), "one key, one run", "a run belongs to no key")
    observer.at_rest()
    damaged = verify(world.project).damaged
    observer.expect(not damaged, "verify is clean", damaged)
    observer.raise_first()


@contextmanager
def _replayable(world, arguments):
    try:
        with world:
            yield world
    except Exception as error:
        error.history = world.history
        error.add_note(f"To see this history again: python -m tests.simulation --trace {arguments}")
        raise
