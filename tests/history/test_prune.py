import itertools
import re
import tarfile
import time

import pytest

from evalfarm_core.api.maintenance import PruneRequest
from evalfarm_core.errors import Unreachable
from evalfarm_gate.maintenance import pruning, verification
from evalfarm_gate.maintenance.verification import verify
from evalfarm_gate.project import ledger, pointer
from evalfarm_gate.project.packs import find_pack
from evalfarm_gate.runs.retention import retain
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.view import run_document
from evalfarm_gate.trend.report import trend
from evalfarm_simulator import Reply
from tests.compatibility.make_store import STORES
from tests.history.stores import Watched, contents, copy_of, on
from tests.pages.support import HOME, visitor
from tests.support.packs import make_cases, text_of


def prune(project, days=0.0, **options):
    return pruning.prune(project, PruneRequest(older_than=days, **options), "admin")


def ids(runs):
    return {run.id for run in runs}


def test_pruning_keeps_verdicts_the_ledger_and_what_the_pointer_rests_on(history):
    project, before = history.project, contents(history.project)
    document, entries = run_document(load_run(project, history.rejected)), ledger.entries(project.store)
    assert prune(project, 1.0).runs == []
    planned = prune(project, dry_run=True)
    assert contents(project) == before

    done = prune(project)
    assert done == planned.model_copy(update={"dry_run": False})
    assert ids(done.runs) == {history.first, history.second, history.rejected, history.after}
    assert [(run.id, run.reason) for run in done.kept] == [(history.promoted, "pointer")]
    assert done.bytes == sum(len(before[key]) for key in before.keys() - contents(project).keys())
    after = run_document(load_run(project, history.rejected))
    assert after.pruned_at
    assert (after.status, after.splits, after.usage) == (document.status, document.splits, document.usage)
    assert ledger.entries(project.store) == entries
    assert ((checked := verify(project)).damaged, checked.pruned) == ([], 4)
    assert prune(project).runs == []


def test_the_same_loss_without_a_tombstone_is_damage(history):
    project = history.project
    prune(project)
    load_run(project, history.rejected).change(pruned=None)
    assert [each.place for each in verify(project).damaged] == [f"run {history.rejected}"]


def test_a_damaged_run_that_is_reported_as_kept_is_not_marked_as_pruned(history):
    project = history.project
    project.store.delete(load_run(project, history.rejected).state.stages[0].manifest)
    assert {run.id: run.reason for run in prune(project).kept}[history.rejected] == "damaged"
    assert not load_run(project, history.rejected).state.pruned
    assert [each.place for each in verify(project).damaged] == [f"run {history.rejected}"]


def test_the_trend_outlasts_pruning(history):
    project = history.project
    pointer.roll_back(project, "0", "admin")
    pack = find_pack(project.store, load_run(project, history.first).spec.pack)
    before = trend(copy_of(project), pack)
    prune(project)
    assert before.test
    assert trend(project, pack) == before


def test_a_run_is_kept_for_as_long_as_one_that_uses_it(history):
    project, unborn = history.project, history.project.farm.new_id()
    for source, user in ((history.first, history.promoted), (history.second, history.after)):
        assert retain(project, source, by=user)
    assert retain(project, history.rejected, by=unborn)
    assert (
        ids(prune(project, dry_run=True).runs) == ids(prune(project).runs) == {history.second, history.after}
    )
    assert not retain(project, history.second, by=unborn)
    assert ids(prune(on(project, clock=lambda: time.time() + 2 * 86_400)).runs) == {history.rejected}


def test_a_run_that_is_claimed_just_before_its_tombstone_is_kept(history, monkeypatch):
    real = pruning.keep_figures
    monkeypatch.setattr(
        pruning, "keep_figures", lambda run: retain(run.project, run.id, by=history.paused) and real(run)
    )
    assert ids(prune(history.project).runs) == {history.rejected}


def test_verify_beside_a_prune_finds_no_damage(history, monkeypatch):
    real = verification.replay
    monkeypatch.setattr(verification, "replay", lambda run: prune(run.project) and real(run))
    assert verify(history.project).damaged == []


def test_a_crash_at_any_write_damages_nothing_and_the_next_prune_finishes(history):
    for run in (history.first, history.second):  # A bench and a comparison are enough to crash in.
        retain(history.project, run, by=history.paused)
    whole = copy_of(history.project)
    prune(whole)
    for write in itertools.count(1):
        project = copy_of(history.project)
        try:
            prune(on(project, Watched(project.farm.backend, fail_from=write)))
            break
        except Unreachable:
            assert verify(project).damaged == [], write
            prune(project)
            assert contents(project).keys() == contents(whole).keys(), write
    assert write > 15


def test_commands_and_pages_say_that_a_run_was_pruned(history, workspace, monkeypatch):
    gate = workspace.serve(working=False, backend=history.project.farm.backend)
    gate.aim(monkeypatch)
    assert "Would prune 4 runs" in workspace.run("prune", "--older-than", 0, "--dry-run").out
    assert "Kept 1 run behind the pointer" in workspace.run("prune", "--older-than", 0).out
    assert "Pruned on purpose" in workspace.run("verify").out
    assert "pruned" in workspace.run("runs", "show", history.rejected).out
    assert workspace.json("runs", "export", history.rejected, exit=4)["error"]["code"] == "pruned"
    assert workspace.run("bench").code == 0
    browser = visitor(gate)
    for path, status in (("", 200), ("/validation/episodes", 409)):
        page = browser.get(f"{HOME}/runs/{history.rejected}{path}")
        assert (page.status_code, "pruned" in page.text) == (status, True)


@pytest.mark.parametrize("days", ["-1", "nan", "soon"])
def test_an_age_that_is_no_number_of_days_is_refused(workspace, days):
    assert "older" in workspace.json("prune", "--older-than", days, exit=2)["error"]["message"]


def test_a_repairable_holdout_and_the_sources_of_a_kept_run_outlast_a_real_prune(workspace, monkeypatch):
    cases, behaviour = make_cases(), workspace.simulator.behaviour
    workspace.configure("[run]\nmax_attempts = 1\n")
    workspace.serve().aim(monkeypatch)
    workspace.init()
    bench = ("teaching-bench", "--cases", workspace.pack(cases))
    reused, rejudged = workspace.json(*bench)["id"], workspace.experiment("compare")["id"]
    behaviour.intercept = lambda call: (
        Reply.text("?") if call.role == "judge" and text_of(cases[-1]) in str(call.body) else None
    )
    invalid = workspace.experiment("promote", exit=3)["id"]
    behaviour.intercept = None
    users = [
        workspace.json(*words, "--max-calls", 0, exit=5)["id"]
        for words in ((*bench, "--reuse", "--repeats", 2), ("runs", "rejudge", rejudged))
    ]
    kept = {run["id"]: run["reason"] for run in workspace.json("prune", "--older-than", 0)["kept"]}
    assert kept == {invalid: "repairable", reused: "in_use", rejudged: "in_use"}

    for run in users:
        workspace.json("runs", "resume", run, "--max-calls", 100)
    assert workspace.json("runs", "resume", invalid)["activated"]
    assert len(workspace.json("prune", "--older-than", 0)["runs"]) == 4
    assert workspace.json("verify")["pruned"] == 4
    assert workspace.json("runs", "rejudge", rejudged, exit=4)["error"]["code"] == "pruned"
    workspace.json("revision", "rollback")
    assert workspace.json(*bench, "--reuse")["usage"]["reused"] == 0


@pytest.mark.parametrize("archive", sorted(STORES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_released_store_is_pruned_and_every_link_on_its_pages_still_answers(archive, workspace):
    with tarfile.open(archive) as opened:
        opened.extractall(filter="data")
    assert len(workspace.json("prune", "--older-than", 0)["runs"]) > 3
    assert workspace.json("verify")["ok"]
    browser, links = visitor(workspace.serve(working=False)), [f"{HOME}/runs"]
    for link in links:
        page = browser.get(link)
        assert page.status_code == 200 or (page.status_code == 409 and "pruned" in page.text), link
        found = re.findall(r'href="(/projects/[^"#?]*)', page.text) if "/episodes" not in link else []
        links += sorted(set(found) - set(links))


def test_a_pruned_search_still_shows_its_rounds_and_verifies(workspace):
    workspace.init()
    run = workspace.json("auto-improve", "--cases", workspace.pack(), "--rounds", 2, "--no-promote")
    assert [each["id"] for each in workspace.json("prune", "--older-than", 0)["runs"]] == [run["id"]]
    assert workspace.finish(workspace.spawn("runs", "show", run["id"], "--json"))["search"] == run["search"]
    assert workspace.finish(workspace.spawn("verify", "--json"))["pruned"] == 1
