"""What a farm asks of a store that bills each request."""

from concurrent.futures import Future
from types import SimpleNamespace

from evalfarm_gate.auth.tokens import Caller, Tokens
from evalfarm_scheduler.runtime.lease import Lease
from evalfarm_storage.memory import MemoryBackend
from evalfarm_storage.open_runs import OpenRun, OpenRunEntry, add_open_run
from evalfarm_storage.store import FARM, Store
from tests.history.stores import Watched, on

RUN = OpenRun("default", "run", 0)


def at_once(work):
    future = Future()
    future.set_result(work())
    return future


class Schedulers:
    def __init__(self):
        self.now, self.store = 0.0, Watched(MemoryBackend(), metered=True)
        farm, executor = Store(self.store, FARM), SimpleNamespace(submit=at_once)
        self.leader, self.standby = (Lease(farm, executor, lambda: self.now, name, None) for name in "ab")
        self.run(1)

    def run(self, seconds, *leases):
        for _ in range(round(seconds * 20)):
            self.now += 0.05
            for lease in leases or (self.leader, self.standby):
                lease.tick(self.now)
            assert not (self.may_send(self.leader) and self.may_send(self.standby))

    def may_send(self, lease):
        return lease.valid(self.now) and not lease.idle


def test_an_idle_leader_stays_the_leader_cheaply_and_wakes_within_a_second():
    farm = Schedulers()
    farm.store.requests.clear()
    farm.run(600)
    assert (farm.leader.valid(farm.now), farm.leader.idle, farm.standby.term) == (True, True, None)
    assert farm.store.writes + farm.store.requests["keys"] <= 80
    add_open_run(farm.store, RUN, 0)
    farm.run(1.15)
    assert farm.may_send(farm.leader)
    farm.run(20)
    assert (farm.leader.term, farm.standby.term) == (1, None)
    Store(farm.store, FARM).delete_ref(RUN.ref)
    farm.run(32)
    assert farm.leader.idle


def test_a_standby_replaces_a_frozen_idle_leader_as_soon_as_a_run_opens():
    farm = Schedulers()
    farm.run(20, farm.standby)
    add_open_run(farm.store, RUN, 0)
    farm.run(6, farm.standby)
    assert farm.may_send(farm.standby)
    Store(farm.store, FARM).delete_ref(RUN.ref)
    farm.run(40, farm.standby)
    farm.run(0.2)
    assert (farm.leader.term, farm.standby.idle) == (None, True)


def test_with_no_runs_a_dead_leader_is_replaced_within_about_a_minute():
    farm = Schedulers()
    farm.run(65, farm.standby)
    assert farm.standby.valid(farm.now)


def test_a_run_that_release_0_1_opens_is_found_without_a_marker():
    farm = Schedulers()
    Store(farm.store, FARM).swap_ref(RUN.ref, None, OpenRunEntry(at=0))
    farm.run(32)
    assert farm.may_send(farm.leader)


def test_a_request_reads_no_tokens_until_they_change_and_a_revocation_holds_at_once(history):
    store = Watched(history.project.farm.backend)
    this_gate, another, admin = (
        Tokens(on(history.project, store).farm),
        Tokens(history.project.farm),
        Caller("a"),
    )
    token, secret = another.create(admin, "ci", ("run",), ("default",))
    assert all(this_gate.caller(secret) for _ in range(5))
    assert store.requests["read"] == 1
    another.revoke(admin, token.id)
    assert this_gate.caller(secret) is None
