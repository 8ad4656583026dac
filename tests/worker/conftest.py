import pytest

from evalfarm_core.errors import Unreachable
from evalfarm_core.protocol.broker import EMBEDDED_BROKER
from evalfarm_storage.memory import MemoryBackend
from evalfarm_worker.service import Worker
from tests.support.scripted import ScriptedServer, verdict
from tests.worker.bench import Bench, settings_for


class FlakyBackend(MemoryBackend):
    def __init__(self):
        super().__init__()
        self.reads, self.reads_fail, self.writes_fail = [], False, False

    def read(self, key):
        if self.reads_fail:
            raise Unreachable("The store is away.")
        self.reads.append(key)
        return super().read(key)

    def create(self, key, data):
        if self.writes_fail:
            raise Unreachable("The store is away.")
        return super().create(key, data)


@pytest.fixture
def server():
    def usual(seen):
        return verdict(hint=True) if seen.body["model"] == "judge" else "What does the 8 count?"

    with ScriptedServer(usual) as scripted:
        yield scripted


@pytest.fixture
def broker():
    return EMBEDDED_BROKER


@pytest.fixture
def idle_bench(broker, server):
    bench = Bench(broker, FlakyBackend(), settings_for(server.url))
    bench.order()
    yield bench
    bench.close()


@pytest.fixture
def bench(idle_bench):
    idle_bench.worker = Worker(idle_bench.broker, idle_bench.backend, lambda: idle_bench.settings)
    idle_bench.worker.start()
    yield idle_bench
    idle_bench.worker.stop(grace=0)
