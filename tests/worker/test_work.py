"""The promise of `Work`: any process can prepare a job, and any other can finish it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from evalfarm_core.model.jobs import Job
from evalfarm_worker.jobs.loading import load_work
from evalfarm_worker.providers.calls import Reply
from evalfarm_worker.redaction import Scrubber
from evalfarm_worker.runtime.inputs import Inputs
from tests.support.scripted import verdict
from tests.worker.bench import a_case


def loaded(bench, attempt):
    job = Job(attempt.episode, attempt.step, attempt.after)
    with ThreadPoolExecutor(1) as threads:
        return asyncio.run(load_work(bench.name, attempt.role, job, Inputs(bench.backend, threads)))


def test_a_job_that_is_loaded_again_and_handed_its_reply_gives_the_live_result(bench, server):
    replies = {"actor": "Which is larger?", "learner": "Eighths?", "judge": verdict(hint=True)}
    server.answer = lambda seen: replies[seen.body["model"]]
    bench.order(a_case(persona="Unsure.", max_turns=2))
    attempts = bench.episode()
    assert [attempt.role for attempt in attempts] == ["actor", "learner", "actor", "judge"]
    for attempt, seen in zip(attempts, server.seen, strict=True):
        call = loaded(bench, attempt).prepare()
        assert call == loaded(bench, attempt).prepare()
        assert call.request.messages[-1].content in seen.text
        reply = Reply(replies[attempt.role], served_model="served", structured=True)
        assert loaded(bench, attempt).finish(reply, Scrubber()) == (bench.body(attempt), attempt.next)
