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


def traces(project, name=NAME):
    return [key for key, data in contents(project).items() if name.encode() in data]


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


def test_two_learners_erased_at_once_are_both_gone(project):
    add_import(
        project, "class.csv", *({"learner": name, "score": "5/10"} for name in (NAME, "Bo Ek", "other"))
    )
    for moment in itertools.count(1):
        copy, requests = copy_of(project), itertools.count(1)

        class Interrupted(Watched):
            def __getattr__(self, name, copy=copy, moment=moment, requests=requests):
                if name in ("keys", "create", "replace", "delete") and next(requests) == moment:
                    assert erasure.erase(copy, "Bo Ek", "admin").imported_records == 1
                return super().__getattr__(name)

        assert erasure.erase(on(copy, Interrupted(copy.farm.backend)), NAME, "admin").imported_records == 3
        if next(requests) <= moment:
            break
        assert (traces(copy), traces(copy, "Bo Ek"), verify(copy).damaged) == ([], [], []), moment
    assert moment > 12


def test_erasing_a_numbered_learner_does_not_make_a_source_count_twice(project):
    rows = [{"learner": number, "score": "5/10"} for number in "12"]
    imports.import_rows(project, imports.ImportRequest(source="term 2", rows=rows), "app")
    erasure.erase(project, "2", "admin")
    again = imports.import_rows(project, imports.ImportRequest(source="term 2", rows=rows[:1]), "app")
    assert (again.quiz_results, again.already_imported) == (0, 1)


def test_verify_beside_an_erasure_finds_no_damage(project, monkeypatch):
    listed = checks.check_ids(project)
    erasure.erase(project, NAME, "admin")
    monkeypatch.setattr(checks, "check_ids", lambda _: listed)
    assert verify(project).damaged == []
    assert [check.learner for check in checks.load_checks(project, listed)] == ["other"]


def test_a_list_goes_on_past_a_cursor_whose_check_was_erased(project, workspace):
    gate, path = (
        workspace.serve(working=False, backend=project.farm.backend),
        "/v1/projects/default/learning-checks",
    )
    first = gate.get(path, params={"limit": 1}).json()
    erasure.erase(project, first["items"][0]["learner"], "admin")
    assert len(gate.get(path, params={"cursor": first["next"]}).json()["items"]) == 1
