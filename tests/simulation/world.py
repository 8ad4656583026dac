"""A whole farm in virtual time: the real gate, scheduler and workers, under an observer."""

import logging
from collections import Counter
from contextlib import ExitStack
from functools import cache
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

from evalfarm_core.errors import Unreachable
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Farm
from evalfarm_storage import store
from evalfarm_storage.memory import MemoryBackend
from tests.simulation.models import Models, instructions
from tests.simulation.observer import Observer
from tests.simulation.processes import GateProcess, SchedulerProcess, Threads, WorkerProcess
from tests.support.virtual_fleet import VirtualBroker
from tests.support.virtual_provider import VirtualProvider
from tests.support.virtual_time import Crash, Timeline

PRICES = {"input_price_per_million": 10, "output_price_per_million": 100}
PROCESSES = {"gate": GateProcess, "scheduler": SchedulerProcess, "worker": WorkerProcess}
RESTART_SECONDS = 0.5


def make_settings(policy="strict", requests_per_minute=None, gate=None, base_url=None, offered=None, **run):
    roles = ("actor", "judge", "maintainer", "proposer")
    provider = {"base_url": base_url or "http://127.0.0.1:1/v1", "requests_per_minute": requests_per_minute}
    sections = {role: {"provider": "main", "model": role, "max_tokens": 120, **PRICES} for role in roles}
    sections["models"] = {"offered": {**sections["actor"], "model": offered}} if offered else {}
    return Settings.model_validate(
        {"providers": {"main": provider}, **sections, "run": run, "gate": {"policy": policy, **(gate or {})}}
    )


class World(ExitStack):
    """The same seed gives the same history. Nothing goes wrong in it until its hooks are replaced."""

    def __init__(self, seed, **counts):
        """`counts` says how many processes of each service a supervisor keeps running."""
        super().__init__()
        self.timeline, self.random = Timeline(), Random(seed)
        self.history, self.sights = [], Counter()
        self.observer = Observer(self.timeline.clock, self.note, PRICES)
        self.store = _WatchedStore(self.observer)
        self.broker = _WatchedBroker(self.timeline, self.random, self.observer)
        self.provider = _WatchedProvider(self.timeline, self.random, self.observer)
        self.models, self.threads = Models(self.random, self.observer.mirror), Threads(self.timeline)
        self._configured = {}
        self.settings = make_settings()
        self.store_away_until = 0.0
        self.is_calm = True
        """No storm rages, so a run has no excuse for being slow."""
        self.mishap = lambda service, key: None
        """What befalls a write: see `Link`."""
        self.gate_delay = lambda key, writing: self.random.uniform(0.001, 0.02)
        self.processes = {service: [] for service in PROCESSES}
        self.counts, self.clients = counts, 0
        self.project = Farm(self.store, lambda: self.settings, self.timeline.wall_clock).project("default")
        """For the test's own use: it is never slow and never fails."""

    def __enter__(self):
        ids = Random(0)
        made_up = SimpleNamespace(token_hex=lambda size: ids.randbytes(size).hex())
        self.enter_context(patch("evalfarm_gate.project.context.secrets", made_up))
        self.enter_context(patch("evalfarm_storage.store.secrets", made_up))
        self.enter_context(patch("evalfarm_storage.prefetch.ThreadPoolExecutor", _InPlace))
        # Polling reads the same bytes again and again, so each is checked and parsed once.
        for name in ("open_ref", "_parse"):
            self.enter_context(patch.object(store, name, cache(getattr(store, name))))
        for name in ("evalfarm_gate", "evalfarm_scheduler", "evalfarm_worker"):
            logger = logging.getLogger(name)
            self.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.INFO)
            self.enter_context(patch.object(logger, "handlers", [_WatchedLog(self.observer)]))
            self.enter_context(patch.object(logger, "propagate", False))
        self.callback(self.threads.close)
        pointer.initialise(self.project, instructions(1), "founder")
        self.timeline.every(RESTART_SECONDS, self._supervise)
        return self

    def configure(self, **changes):
        self._configured |= changes
        self.settings = make_settings(**self._configured)

    def note(self, sight, detail=""):
        self.sights[sight] += 1
        self.history.append(f"{self.timeline.now:8.3f} {sight} {detail}")

    def client(self, script, after=0.0):
        """The world is not at rest until `script` has returned."""

        def run():
            script()
            self.clients -= 1

        self.clients += 1
        self.threads.start(run, after)

    def request(self, call):
        """`call(project)` on any gate, and again for as long as no answer comes."""
        while True:
            gates = [gate for gate in self.processes["gate"] if gate.alive]
            try:
                if gates:
                    return call(self.random.choice(gates).farm.project("default"))
            except (Unreachable, Crash):
                self.note("request repeated")
            self.threads.sleep(0.3)

    def run_until(self, condition, seconds):
        while not condition():
            self.observer.expect(self.timeline.now < seconds, "liveness", "the farm never came to rest")
            self.timeline.advance(0.25)
            self.observer.raise_first()

    def _supervise(self):
        for service, processes in self.processes.items():
            processes[:] = [process for process in processes if process.alive]
            processes += [PROCESSES[service](self) for _ in range(self.counts[service] - len(processes))]


class _WatchedStore(MemoryBackend):
    def __init__(self, observer):
        super().__init__()
        self._observer = observer

    def create(self, key, data):
        return self._told(super().create(key, data), key, data)

    def replace(self, key, data, version):
        return self._told(super().replace(key, data, version), key, data)

    def delete(self, key):
        super().delete(key)
        self._observer.written(key, None)

    def _told(self, took_effect, key, data):
        (self._observer.written if took_effect else self._observer.refused)(key, data)
        return took_effect


class _WatchedBroker(VirtualBroker):
    def __init__(self, timeline, random, observer):
        super().__init__(timeline, random)
        self._observer = observer

    def post(self, queue, message):
        self._observer.posted(message)
        super().post(queue, message)


class _WatchedProvider(VirtualProvider):
    def __init__(self, timeline, random, observer):
        super().__init__(timeline, random, latency=0.2)
        self._observer = observer
        self.delivery = None
        """The batch whose calls are being made, and by which worker."""

    def call(self, ask):
        answer = super().call(ask)
        self._observer.called(*self.delivery, ask, answer)
        return answer


class _WatchedLog(logging.Handler):
    def __init__(self, observer):
        super().__init__()
        self.emit = observer.logged


class _InPlace:
    """Stands for a thread pool, whose threads would not keep to virtual time."""

    def __init__(self, *_, **__):
        pass

    def submit(self, work, item):
        return SimpleNamespace(result=lambda: work(item))

    def shutdown(self, **_):
        pass
