"""Stores to test with: copies, long histories, and backends that count or crash."""

import threading
from collections import Counter
from dataclasses import replace

from evalfarm_core.errors import Unreachable
from evalfarm_gate.runs.state import load_run
from evalfarm_storage.memory import MemoryBackend
from evalfarm_storage.open_runs import run_ref

_WRITES = ("create", "replace", "delete")


class Watched:
    """Counts requests as S3 would. From write number `fail_from` on, the store is gone."""

    readable = False

    def __init__(self, backend, fail_from=None, **attributes):
        self._backend, self._fail_from, self._lock = backend, fail_from, threading.Lock()
        self.requests = Counter()
        vars(self).update(attributes)

    @property
    def writes(self):
        return sum(self.requests[name] for name in _WRITES)

    def __getattr__(self, name):
        if not callable(found := getattr(self._backend, name)):
            return found

        def request(*arguments):
            with self._lock:
                self.requests[name] += 1
                if (
                    self._fail_from
                    and self.writes >= self._fail_from
                    and (name in _WRITES or not self.readable)
                ):
                    raise Unreachable("The store is gone.")
            result = found(*arguments)
            if name == "keys":
                result = list(result)
                self.requests[name] += len(result) // 1000
            return result

        return request


def on(project, backend=None, **changes):
    """The same project, reached through another backend, clock or settings."""
    return replace(project.farm, backend=backend or project.farm.backend, **changes).project(project.name)


def contents(project):
    backend = project.farm.backend
    return {key: backend.read(key).data for key in backend.keys("")}


def copy_of(project):
    backend = MemoryBackend()
    for key, data in contents(project).items():
        backend.create(key, data)
    return on(project, backend)


def add_copies(project, run_id, count):
    """Older runs with that run's results, written as release 0.1 would: behind the index's back."""
    run, ids = load_run(project, run_id), []
    for number in range(count):
        ids.append(f"20200101-000000-000{number:06x}")
        labels = {"commit": f"{number:040x}", "branch": "main"}
        spec = project.store.put(run.spec.model_copy(update={"id": ids[-1], "run_labels": labels}))
        project.store.swap_ref(run_ref(ids[-1]), None, run.state.model_copy(update={"spec": spec}))
    project.store.delete_ref("run-index")
    return ids
