"""Plays the scheduler for a real worker: stores orders, sends batches and reads reports."""

import itertools
import secrets
import time
from contextlib import suppress

from kombu import Connection

from evalfarm_core.episodes import first_steps
from evalfarm_core.model.cases import Case
from evalfarm_core.model.jobs import Job
from evalfarm_core.model.orders import Arm, CaseChunk, Order, Part
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import ROLES
from evalfarm_core.protocol.broker import (
    ACT,
    JUDGE,
    REPORTS,
    Batch,
    Heartbeat,
    OrderName,
    task_for,
    transport_options,
)
from evalfarm_core.settings.schema import Settings
from evalfarm_storage.segments import Segments
from evalfarm_storage.store import Store
from evalfarm_worker.app import celery_app

INSTRUCTIONS = "Ask before you tell."


def settings_for(url, role=None, **provider):
    """Each role's model is named after the role."""
    roles = {name: {"provider": "main", "model": name, **(role or {})} for name in ROLES}
    if provider.get("api") == "http":
        roles = {"actor": roles["actor"]}
    return Settings.model_validate({"providers": {"main": {"base_url": url, **provider}}, **roles})


def a_case(**fields):
    usual = {
        "id": "eighths",
        "family": "fractions",
        "split": "train",
        "messages": [{"role": "user", "content": "Is 1/8 more than 1/4?"}],
        "rubric": [{"id": "hint", "description": "Gives a hint."}],
    }
    return Case.model_validate(usual | fields)


class Bench:
    def __init__(self, broker, backend, settings):
        self.broker, self.backend, self.settings = broker, backend, settings
        self.store = Store(backend, "default")
        self.reports, self._numbers = [], itertools.count()
        self.connect()
        for name in (ACT, JUDGE, REPORTS):
            self._connection.default_channel.queue_purge(name)

    def connect(self):
        self.app = celery_app(self.broker)
        self._connection = Connection(self.broker, transport_options=transport_options(self.broker))
        self.queue = self._connection.SimpleQueue(REPORTS, no_ack=True)

    def close(self):
        with suppress(Exception):
            self._connection.release()
        self.app.close()

    def order(self, *cases, source=None, kind="cases", repeats=1, count=1):
        source = self.store.put(source or CaseChunk(cases=cases or (a_case(),)))
        arm = Arm(
            name="only",
            revision=self.store.put(Revision(base=INSTRUCTIONS)),
            actor=self.settings.model("actor"),
        )
        self.latest = Order(
            run="run1",
            number=next(self._numbers),
            kind=kind,
            parts=(Part(source=source, count=len(cases) or count, repeats=repeats),),
            arms=(arm,) if kind == "cases" else (),
            models={role: self.settings.model(role) for role in ROLES[1:] if self.settings.section(role)},
        )
        digest = self.store.put(self.latest)
        self.name = OrderName(project="default", run="run1", number=self.latest.number, digest=digest)
        self.segments = Segments(self.store, "run1", self.latest.number)

    def send(self, role="actor", jobs=((0, 0, None),), seconds=60, id=None):
        batch = Batch(
            id=id or secrets.token_hex(6),
            order=self.name,
            role=role,
            pool=f"main/{role}",
            jobs=tuple(Job(*job) for job in jobs),
            expires=time.time() + seconds,
        )
        self.app.send_task(task_for(role), args=[batch.model_dump(mode="json")], ignore_result=True)
        return batch.id

    def until(self, condition, seconds=20):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "No such report came."
            with suppress(self.queue.Empty):
                self.reports.append(Heartbeat.model_validate_json(self.queue.get(timeout=0.2).body))
        return value

    def news(self, batch):
        return [news for report in self.reports for news in report.batches if news.id == batch]

    def attempts(self, batch, count=1):
        def so_far():
            return [attempt for news in self.news(batch) for attempt in news.attempts]

        self.until(lambda: len(so_far()) >= count)
        return so_far()

    def attempt(self, *arguments, **named):
        return self.attempts(self.send(*arguments, **named))[0]

    def body(self, attempt):
        return self.segments.get(attempt.place.segment).entries[attempt.place.entry].body

    def episode(self, number=0):
        """Its attempts, to its end or its first failure. `steps` keeps what each job was said to be."""
        step, attempts, after = first_steps(self.latest, 0, self.store.get)[number], [], None
        self.steps = []
        while step:
            self.steps.append(step)
            attempts.append(self.attempt(step.role, [(number, len(attempts), after)]))
            step, after = attempts[-1].next, attempts[-1].place
        return attempts
