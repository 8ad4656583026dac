"""One run asks its judge in one way, whichever worker calls it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalfarm_core.protocol.broker import OrderName
from evalfarm_storage.memory import MemoryBackend
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.runtime.request_styles import RequestStyles
from tests.worker.bench import settings_for
from tests.worker.test_providers import SHAPED

CALL = Call(settings_for("http://h").model("judge"), SHAPED)


def order(run, number=0):
    return OrderName(project="default", run=run, number=number, digest="sha256:" + "0" * 64)


def preferring(structured, meanwhile=None):
    async def send(call):
        if meanwhile:
            await meanwhile
        return Reply("{}", structured=structured if call.structured is None else call.structured)

    return send


def test_the_first_answer_decides_for_every_worker_and_stage_of_that_run_alone():
    async def run(first, second, later):
        wins = first.ask(order("a"), "judge", CALL, preferring(False))
        with pytest.raises(NoResult, match="request_adapted"):
            await second.ask(order("a"), "judge", CALL, preferring(True, meanwhile=wins))
        asks = [(second, order("a")), (later, order("a", 1)), (later, order("b"))]
        return [(await each.ask(name, "judge", CALL, preferring(True))).structured for each, name in asks]

    backend = MemoryBackend()
    with ThreadPoolExecutor(1) as threads:
        assert asyncio.run(run(*(RequestStyles(backend, threads) for _ in range(3)))) == [False, False, True]
