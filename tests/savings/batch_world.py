"""The simulated farm, with its real workers calling the simulator's batch APIs over a faulty network."""

import asyncio
import json
import re
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import httpx

from evalfarm_core.prompts import messages
from evalfarm_gate.maintenance.verification import verify
from evalfarm_gate.runs import control
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.view import run_document
from evalfarm_simulator.batches.routes import BatchRoutes
from evalfarm_simulator.behaviour import BatchBehaviour
from evalfarm_simulator.wire import Request
from evalfarm_storage.submissions import orders_with_open_batches
from evalfarm_worker.outcomes import PERHAPS_BILLED, NoResult
from evalfarm_worker.providers.calls import Response
from tests.simulation import world as simulation
from tests.simulation.faults import Storm
from tests.simulation.models import pack
from tests.simulation.observer import UNDER_WAY
from tests.simulation.processes import WorkerProcess
from tests.simulation.scenarios import Users
from tests.support.virtual_provider import Answer, Ask

APIS = ("openai", "anthropic")
STRANGER = "stranger"
_INPUT_TOKENS, _OUTPUT_TOKENS = 40, 100
_ERRORS = {
    "fault": (500, "api_error"),
    "overloaded": (529, "overloaded_error"),
    "throttled": (429, "rate_limit_error"),
}


class Vendor:
    """It keeps the bill, and checks the caps at the moment that a request is run."""

    def __init__(self, world):
        self.behaviour = BatchBehaviour(seconds=1.5)
        self.routes = BatchRoutes(self._answer, lambda: self.behaviour, clock=world.timeline.wall_clock)
        self.billed, self.strangers = 0, []
        self.mishap = lambda request: None
        """What befalls an HTTP request: "is lost", "loses the reply", "fails after", or a worker's crash."""
        self._world = world

    def serve(self, request):
        if request.method == "POST" and request.path == "/v1/messages/batches":
            # Someone else in the workspace sends a batch of the same size at the same moment.
            rows = [
                {"custom_id": f"x-{n}", "params": {"model": STRANGER}}
                for n, _ in enumerate(json.loads(request.body)["requests"])
            ]
            other = self.routes.serve(
                Request("POST", request.path, request.headers, json.dumps({"requests": rows}).encode())
            )
            self.strangers += [json.loads(other.body)["id"]] if other.status == 200 else []
        return self.routes.serve(request)

    def trouble(self, what, role=None):
        """What the storm does to this request, if anything."""
        provider = self._world.provider
        provider.log.append(None)
        return provider.rule(Ask("", hash(what), 0, role, role, _INPUT_TOKENS, None))

    def _answer(self, path, headers, content):
        body, world = json.loads(content), self._world
        if (role := body["model"]) == STRANGER:
            return 200, {}
        trouble = self.trouble(content, role) or Answer("done")
        if trouble.outcome not in ("done", "unusable"):
            status, kind = _ERRORS.get(trouble.outcome, _ERRORS["fault"])
            return status, {"type": "error", "error": {"type": kind, "message": "It failed."}}
        self._bill()
        turns = [messages.Line(each["role"], _text(each["content"])) for each in body["messages"]]
        system = turns.pop(0).content if turns[0].role == "system" else _text(body.get("system", ""))
        text = "OK" if not system else "Hm." if trouble.outcome == "unusable" and role != "actor" else None
        if text is None:
            (state,) = world.observer.mirror.runs.values()
            batch = SimpleNamespace(role=role, order=SimpleNamespace(digest=state["stages"][-1]["order"]))
            call = SimpleNamespace(
                model=SimpleNamespace(name=role), request=messages.Request(system, tuple(turns))
            )
            text = world.models.reply(batch, None, call, role).text
        usage = {"input_tokens": _INPUT_TOKENS, "output_tokens": min(_OUTPUT_TOKENS, body["max_tokens"])}
        if path == "/v1/messages":
            return 200, {"model": role, "content": [{"type": "text", "text": text}], "usage": usage}
        return 200, {"model": role, "choices": [{"message": {"content": text}}], "usage": usage}

    def _bill(self):
        observer = self._world.observer
        (state,) = observer.mirror.runs.values()
        self.billed += 1
        observer.expect(
            self.billed <= state.get("caps", {}).get("max_calls", 1e9), "caps are hard", self.billed
        )


def _text(content):
    return content if isinstance(content, str) else "".join(block["text"] for block in content)


class _Network:
    """As the worker's `Http`."""

    def __init__(self, world, worker):
        self._world, self._worker = world, worker

    async def request(self, method, address, headers, content, seconds):
        await asyncio.sleep(self._world.random.uniform(0.01, 0.1))
        try:
            status, body = self._send(method, address, headers, content)
        finally:
            await asyncio.sleep(self._world.random.uniform(0.01, 0.1))
        return Response(status, {}, json.loads(body))

    async def lines(self, address, headers, seconds, refusal):
        status, body = self._send("GET", address, headers, b"")
        if status != 200:
            raise refusal(Response(status, {}, json.loads(body)))
        for line in body.splitlines():
            yield line

    def _send(self, method, address, headers, content):
        world, url = self._world, httpx.URL(address)
        request = Request(method, url.path, headers, content, url.query.decode())
        if (trouble := world.vendor.trouble((method, address))) and trouble.outcome == "unreachable":
            raise NoResult("unreachable", "no_connection")
        if mishap := world.vendor.mishap(request):
            world.note(f"request {mishap}", f"{method} {url.path}")
        response = None if mishap in ("is lost", "crashes before") else world.vendor.serve(request)
        if mishap and mishap.startswith("crashes"):
            self._worker.kill()
        if mishap == "fails after":
            return 502, b"{}"
        if mishap:
            raise NoResult("fault", "connection_lost", bill=PERHAPS_BILLED)
        return response.status, response.body


class _BatchWorker(WorkerProcess):
    def __init__(self, world):
        self.http = _Network(world, self)
        super().__init__(world)

    def run_batch(self, batch, settings):
        return super().run_batch(batch, self._world.settings)


@contextmanager
def batch_world(seed, api, **counts):
    """Waits that are minutes long in the product are shortened, so that a history takes few ticks."""
    with (
        patch.dict(simulation.PROCESSES, worker=_BatchWorker),
        patch.multiple(
            "evalfarm_worker.batches.lifecycle", TRANSFER_SECONDS=1, _START_SECONDS=1, LISTING_SECONDS=2
        ),
        simulation.World(seed, **counts) as world,
    ):
        world.vendor = Vendor(world)
        provider = world.settings.providers["main"].model_copy(update={"api": api, "batch_poll_seconds": 1})
        world.settings = world.settings.model_copy(update={"providers": {"main": provider}})
        try:
            yield world
        except Exception as error:
            error.add_note(f"seed {seed}, {api}\n" + "\n".join(world.history[-60:]))
            raise


def come_to_rest(world, seconds=400):
    """The run's document, once it has ended and its bill and the vendor's storage have been checked."""
    observer, vendor = world.observer, world.vendor
    runs = observer.mirror.runs

    def is_at_rest():
        ended = (
            runs and not world.clients and all(state["status"] not in UNDER_WAY for state in runs.values())
        )
        return (
            ended
            and not any(each.scheduler.busy for each in world.processes["scheduler"])
            and not orders_with_open_batches(world.store)
        )

    world.run_until(is_at_rest, seconds)
    observer.at_rest()
    run = run_document(load_run(world.project, *runs))
    world.timeline.advance(vendor.behaviour.seconds)
    vendor.routes.queue.run_due()
    assert (run.usage.calls, world.sights["duplicate set aside"]) == (vendor.billed, 0)
    assert vendor.routes.kept == vendor.strangers
    assert not any(vendor.routes.queue.batches[name].cancelled for name in vendor.strangers)
    assert not verify(world.project).damaged
    return run


def crashing(api, victim=None, number=0, when="before"):
    """A bench in which a process dies at that write of its own, or a worker at that request ("vendor")."""
    counts = Counter()

    def mishap(kind):
        counts[kind] += 1
        return f"crashes {when}" if (kind, counts[kind]) == (victim, number) else None

    with batch_world(0, api, gate=1, scheduler=1, worker=1) as world:
        world.mishap = lambda service, key: (
            None if re.search("/(lease|fleet)$|/progress/", key) else mishap(service)
        )
        world.vendor.mishap = lambda request: None if request.method == "GET" else mishap("vendor")
        Users(world).start("teaching-bench", batch=True, max_calls=6)
        return come_to_rest(world), world, counts


def stormy(seed):
    with batch_world(seed, APIS[seed % 2], gate=2, scheduler=2, worker=2) as world:
        random, users, vendor = world.random, Users(world), world.vendor
        storm, rate = Storm(world, random.choice([10, 25])), random.choice([0, 0.05, 0.25])
        mishaps = ("is lost", "loses the reply", "fails after", "crashes after")
        vendor.mishap = lambda request: (
            random.choice(mishaps) if world.timeline.now < storm.seconds and random.random() < rate else None
        )
        vendor.behaviour.requests_to_expire = random.choice([0, 3, 20])
        vendor.behaviour.max_queued = random.choice([1000, 1000, 16])

        def meddle(run):
            users.sleep(12)
            action = random.choice([control.pause, control.cancel, None])
            if action:
                world.request(lambda project: action(project, run, "user"))

        caps = random.choice([{}, {"max_calls": 20}])
        users.start("promote", pack(turns=2), batch=True, then=meddle, **caps)
        return come_to_rest(world), world
