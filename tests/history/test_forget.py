import itertools

import pytest

from evalfarm_core.errors import Unreachable
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.bench import imports
from evalfarm_gate.learners import checks, sessions
from evalfarm_gate.learners.opening import StartRequest
from evalfarm_gate.maintenance import erasure
from evalfarm_gate.maintenance.verification import verify
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Farm
from evalfarm_storage.memory import MemoryBackend
from tests.history.stores import Watched, contents, copy_of, on

NAME = "Zoë Quill"


def add_import(project, name, *rows):
    return imports.import_rows(project, imports.ImportRequest(name=name, rows=rows), "app")


@pytest.fixture
def project():
    project = Farm(MemoryBackend(), Settings).project("default")
    pointer.initialise(project, "Be kind.", "admin")
    for learner in ("other", NAME):
        session = sessions.start_session(project, StartRequest(learner=learner, key=learner), "app").id
        checks.start_check(
            project, checks.CheckRequest(topic="fractions", session=session, key=learner), "app"
        )
    shared = [{"session": session}, {"learner": "other", "session": session}, {"learner": "other"}]
    add_import(project, f"quiz_{NAME}_and_other.csv", *({**row, "score": "7/10"} for row in shared))
    add_import(project, "alone.csv", {"learner": NAME, "rating": "4/5"})
    imports.forget(project.store, add_import(project, "old.csv", {"learner": NAME, "score": "1/10"}).id)
    return project


def traces(project):
    return [key for key, data in contents(project).items() if NAME.encode() in data]


def test_nothing_of_the_learner_is_left_and_others_keep_their_records(project, workspace, monkeypatch):
    gate = workspace.serve(working=False, backend=project.farm.backend)
    gate.aim(monkeypatch)
    erased = workspace.json("learner", "forget", "Zoe\u0308 Quill")
    assert [erased[name] for name in ("sessions", "learning_checks", "imported_records")] == [1, 1, 2]
    assert (traces(project), verify(project).damaged) == ([], [])
    for folder in ("sessions", "sessions-keys", "learning-checks", "learning-checks-keys"):
        assert len(list(project.store.ref_names(folder))) == 1
    left = imports.observations(project.store, imports.imports(project.store))
    assert [(each.learner, each.session) for each in left] == [("other", None)] * 2
    assert "holds nothing under that name" in workspace.run("learner", "forget", NAME).out
    (record,) = gate.get("/v1/projects/default/erasures").json()["items"]
    assert record.keys() == {"id", "by", "at"}


def test_a_crash_at_any_write_damages_nothing_and_a_repeat_finishes(project):
    for write in itertools.count(1):
        copy = copy_of(project)
        try:
            erasure.erase(on(copy, Watched(copy.farm.backend, fail_from=write)), NAME, "admin")
            break
        except Unreachable:
            assert verify(copy).damaged == [], write
            erasure.erase(copy, NAME, "admin")
            assert (traces(copy), verify(copy).damaged) == ([], []), write
    assert write > 8
