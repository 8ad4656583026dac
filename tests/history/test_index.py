import pytest

from evalfarm import Client
from evalfarm_gate.maintenance.verification import verify
from evalfarm_gate.runs import control
from evalfarm_gate.runs.catalog import index
from evalfarm_gate.runs.catalog.filters import RunFilter
from evalfarm_gate.runs.catalog.listing import run_page
from evalfarm_gate.runs.driver import Driver
from evalfarm_gate.runs.state import load_run
from evalfarm_storage.open_runs import open_runs, run_ref
from tests.history.stores import Watched, add_copies, copy_of, on
from tests.pages.support import API, HOME, visitor
from tests.support.workspace import ADMIN_TOKEN


def found(project, limit=50, cursor=None, **wanted):
    return [run.id for run in run_page(project, RunFilter(**wanted), cursor, limit).items]


def test_filters_on_the_command_line_in_python_and_on_the_page(history, workspace, monkeypatch):
    gate = workspace.serve(working=False, backend=history.project.farm.backend)
    gate.aim(monkeypatch)

    def listed(*words):
        return [run["id"] for run in workspace.json("runs", "list", *words)]

    assert listed("--label", "branch=main") == [history.second, history.first]
    assert listed("--label", "branch=main", "--label", "night=1") == [history.first]
    assert listed("--status", "paused", "--status", "rejected") == [history.paused, history.rejected]
    assert listed("--kind", "promote", "--status", "paused") == []
    assert "night=2" in workspace.run("runs", "list").out
    assert 'Did you mean "paused"' in workspace.run("runs", "list", "--status", "pased").err
    with Client(gate.url, ADMIN_TOKEN) as client:
        assert [run.labels["night"] for run in client.runs(labels={"branch": "main"}, limit=1)] == ["2"]
    page = visitor(gate).get(f"{HOME}/runs", params={"label": "branch=<b>x", "status": "", "kind": ""}).text
    assert (history.rejected in page, history.first in page, "<b>x" in page) == (True, False, False)


def test_a_retry_with_other_labels_finds_its_run(history, workspace):
    gate = workspace.serve(working=False, backend=history.project.farm.backend)
    request = {
        "kind": "teaching-bench",
        "pack": load_run(history.project, history.first).spec.pack,
        "key": "k",
    }
    first, again = (gate.post(f"{API}/runs", json={**request, "labels": {"try": n}}).json() for n in "12")
    assert (again["id"], again["labels"]) == (first["id"], {"try": "1"})
    assert found(history.project, labels={"try": "1"}, statuses=["running"]) == [first["id"]]


@pytest.mark.parametrize("labels", [["main"], ["a b=c"], ["a=1", "a=2"], ["a=" + "x" * 257]])
def test_a_bad_label_is_refused_before_anything_runs(workspace, labels):
    words = [word for label in labels for word in ("--label", label)]
    assert "label" in workspace.json("teaching-bench", "--cases", "none", *words, exit=2)["error"]["message"]


def test_old_runs_are_taken_in_once_and_then_cost_nothing(history):
    costs = []
    for count in (70, 700):
        project = copy_of(history.project)
        old = add_copies(project, history.first, count)
        assert len(index.summaries(project)) == count + 6
        watched = Watched(project.farm.backend)
        assert found(on(project, watched), labels={"commit": f"{7:040x}"}) == [old[7]]
        costs.append(watched.requests)
    assert costs[0] == costs[1]


def test_pages_follow_on_and_superseded_snapshots_are_deleted(history):
    project = history.project
    old = add_copies(project, history.first, 140)
    index.summaries(project)
    for run in old:
        index.record(project, [run])
    assert len(list(project.store.digests("index"))) == 1
    assert found(project, 3, old[100]) == old[99:96:-1]


def test_a_run_that_release_0_1_adds_or_changes_later_is_noticed(history):
    project, later = history.project, "29990101-000000-000000000"
    add_copies(project, history.first, 70)
    index.summaries(project)
    project.store.swap_ref(run_ref(later), None, load_run(project, history.first).state)
    assert found(project, 1) == [later]
    load_run(project, history.paused).change(status="cancelled")
    verify(project)
    assert found(project, statuses=["cancelled"]) == [history.paused]


@pytest.mark.parametrize("part", ["default/refs/run-index", "default/index/"])
def test_a_damaged_index_is_built_again(history, part):
    project, backend = history.project, history.project.farm.backend
    add_copies(project, history.first, 70)
    before = index.summaries(project)
    (key,) = (key for key in backend.keys("") if key.startswith(part))
    backend.replace(key, b"{", backend.version(key))
    index._snapshot.cache_clear()
    assert index.summaries(project) == before
    watched = Watched(backend)
    index.summaries(on(project, watched))
    assert watched.requests.total() < 6


def test_a_store_that_cannot_be_written_is_still_listed(history):
    add_copies(history.project, history.first, 70)
    read_only = Watched(history.project.farm.backend, fail_from=1, readable=True)
    assert len(index.summaries(on(history.project, read_only))) == 76


def test_a_damaged_run_is_named_and_hides_no_other(history):
    project, backend = history.project, history.project.farm.backend
    key = f"default/refs/runs/{history.second}"
    sound = backend.read(key).data
    backend.replace(key, b"{", backend.version(key))
    page = run_page(project, RunFilter(), None, 50)
    assert (len(page.items), [run.id for run in page.damaged]) == (5, [history.second])
    backend.replace(key, sound, backend.version(key))
    assert history.second in found(project, statuses=["completed"])


def test_a_paused_run_that_is_cancelled_is_listed_so_before_and_after_a_driver_sees_it(history):
    project = history.project
    control.cancel(project, history.paused, "someone")
    assert found(project, statuses=["cancelled"]) == [history.paused]
    Driver(project.farm).tick()
    assert (open_runs(project.farm.backend), found(project, statuses=["cancelled"])) == ([], [history.paused])
