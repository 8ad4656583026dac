"""Gates, schedulers and workers as things that can stall, lose the store and die."""

from contextlib import suppress
from functools import partial
from random import Random

from greenlet import getcurrent, greenlet

from evalfarm_core.errors import Unreachable
from evalfarm_gate.project.context import Farm
from evalfarm_gate.runs.driver import Driver
from evalfarm_scheduler.scheduler import Scheduler
from evalfarm_storage.open_runs import open_runs
from tests.support.virtual_fleet import VirtualWorker
from tests.support.virtual_time import Crash, VirtualExecutor

TICK_SECONDS = 0.1
POLL_SECONDS = 0.4


class Threads:
    """Lets blocking code sleep in virtual time, so that anything may happen between two of its lines."""

    def __init__(self, timeline):
        self._timeline, self._started = timeline, []

    def start(self, work, after=0.0):
        def run():
            with suppress(Crash):
                work()

        def begin():
            self._started = [*filter(None, self._started), greenlet(run)]
            self._started[-1].switch()

        self._timeline.after(after, begin)

    def sleep(self, seconds):
        self._timeline.after(seconds, getcurrent().switch)
        getcurrent().parent.switch()

    def close(self):
        for thread in filter(None, self._started):
            thread.throw()


class Link:
    """One process's connection to the store."""

    poll_seconds = POLL_SECONDS

    def __init__(self, world, service, *, wait=lambda key, writing: None):
        self.dead = False
        self.away_until = 0.0
        self._world, self._service, self._wait = world, service, wait

    def read(self, key):
        self._reach(key)
        return self._world.store.read(key)

    def keys(self, prefix):
        self._reach(prefix)
        return self._world.store.keys(prefix)

    def create(self, key, data):
        return self._write(self._world.store.create, key, data)

    def replace(self, key, data, version):
        return self._write(self._world.store.replace, key, data, version)

    def delete(self, key):
        return self._write(self._world.store.delete, key)

    def die(self):
        self.dead = True
        raise Crash

    def _reach(self, key, *, writing=False):
        self._wait(key, writing)
        if self.dead:
            self.die()
        if self._world.timeline.now < max(self.away_until, self._world.store_away_until):
            raise Unreachable("The store is away.")

    def _write(self, operation, key, *arguments):
        self._reach(key, writing=True)
        world, write = self._world, partial(operation, key, *arguments)
        mishap = world.mishap(self._service, key)
        if mishap is None:
            return write()
        world.note(f"{self._service}: {mishap}", key)
        if mishap == "lands late":
            world.timeline.after(world.random.uniform(0, 6), write)
        elif mishap != "crashes before":
            write()
        if mishap.startswith("crashes"):
            self.die()
        if mishap == "is refused its own retry":
            return False
        self.away_until = world.timeline.now + world.random.choice([0, 0, 0.5])
        raise Unreachable("The store's reply was lost.")


class GateProcess:
    """Each use of a ref takes time, in which the other gate, its own threads and all the rest go on."""

    def __init__(self, world):
        self._world = world
        self.link = Link(world, "gate", wait=self._wait)
        skew = world.random.uniform(-2, 2)
        self.farm = Farm(self.link, lambda: world.settings, lambda: world.timeline.wall_clock() + skew)
        self._driver, self._tending = Driver(self.farm), set()
        world.threads.start(partial(self._drive, world.random.choice([self._driver.tick, self._fan_out])))

    @property
    def alive(self):
        return not self.link.dead

    def kill(self):
        self.link.dead = True

    def _wait(self, key, writing):
        if "/refs/" in key:
            self._world.threads.sleep(self._world.gate_delay(key, writing))

    def _drive(self, one_round):
        self._driver.settle_decided()
        while True:
            one_round()
            self._world.threads.sleep(POLL_SECONDS)

    def _fan_out(self):
        """A thread for each run, as in `Driver.run`."""
        with suppress(Unreachable):
            for opened in open_runs(self.link):
                if opened not in self._tending:
                    self._tending.add(opened)
                    self._world.threads.start(partial(self._tend, opened))

    def _tend(self, opened):
        self._driver.drive(opened)
        self._tending.remove(opened)


class SchedulerProcess:
    def __init__(self, world):
        self._world = world
        self.link = Link(world, "scheduler")
        self.frozen_until = self.stalled_until = self.starved_until = 0.0
        """A stalled one goes on ticking, while what it asked of the store hangs. A starved one
        has a tenth of a core."""
        self._executor = VirtualExecutor(world.timeline, self._delay)
        self.scheduler = Scheduler(
            backend=self.link,
            broker=world.broker.link(),
            settings=lambda: world.settings,
            executor=self._executor,
            clock=world.timeline.clock,
            wall_clock=world.timeline.wall_clock,
            random=Random(world.random.getrandbits(64)),
        )
        world.timeline.every(TICK_SECONDS, self._tick, until=lambda: not self.alive)

    @property
    def alive(self):
        return not (self.link.dead or self.scheduler.stopped)

    def kill(self):
        self.link.dead = self._executor.dead = True

    def _delay(self):
        return self._world.random.uniform(0.001, 0.04) + max(0, self.stalled_until - self._world.timeline.now)

    def _tick(self):
        now = self._world.timeline.now
        if now >= self.frozen_until and (now >= self.starved_until or now % 2 < 0.2):
            self.scheduler.tick()


class WorkerProcess(VirtualWorker):
    def __init__(self, world):
        self._world = world
        self.link = _WorkerLink(world, self)
        skew = world.random.uniform(-30, 30)
        super().__init__(world.broker, self.link, world.provider, world.models, skew=skew)

    def ask(self, batch, ask):
        self._world.provider.delivery = batch, self.name
        return super().ask(batch, ask)


class _WorkerLink(Link):
    def __init__(self, world, worker):
        super().__init__(world, "worker")
        self._worker = worker

    def die(self):
        """A virtual worker has no stack of its own to unwind."""
        self._worker.kill()
        raise Unreachable("The worker is dead.")
