"""`verify` finds altered bytes, lost objects, and records that were rewritten with valid checksums."""

import pytest

from evalfarm_core.model.cases import Case
from evalfarm_gate.maintenance.verification import verify
from evalfarm_gate.policy import RULES_VERSION
from evalfarm_gate.project import ledger, pointer, portions
from evalfarm_gate.project.packs import store_pack
from evalfarm_gate.runs.state import Verdict, load_run
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_packs.pack import pack_of
from tests.support.packs import BETTER, SAME, make_cases


def problems(workspace):
    return [f"{each['place']}: {each['problem']}" for each in workspace.json("verify", exit=1)["damaged"]]


def stored_files(workspace):
    root = workspace.folder / ".evalfarm"
    return {
        str(path.relative_to(root)): path for path in sorted((root / "default").rglob("*")) if path.is_file()
    }


@pytest.fixture
def project(workspace):
    workspace.init()
    return workspace.farm().project("default")


def test_one_flipped_bit_in_any_stored_file_is_named(workspace, project):
    workspace.experiment("promote")
    for key, path in stored_files(workspace).items():
        whole = path.read_bytes()
        middle = len(whole) // 2
        path.chmod(0o644)
        path.write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])

        assert key in [damage.place for damage in verify(project).damaged]
        path.write_bytes(whole)
    assert verify(project).ok


def test_the_loss_of_anything_that_a_verdict_rests_on_is_found(workspace, project):
    run = workspace.experiment("promote")
    files = stored_files(workspace)
    segments = [key for key in files if "/segments/" in key]
    named = [key for key in files if key.endswith((run["id"], run["candidate"][7:], "/pointer", "/ledger"))]
    lost = [key for key in named if "/open/" not in key] + segments
    assert len(lost) >= 8

    for key in lost:
        whole = files[key].read_bytes()
        files[key].unlink()
        assert not verify(project).ok, key
        files[key].write_bytes(whole)


def test_a_report_rewritten_to_pass_does_not_follow_from_the_judgments(workspace, project):
    run = load_run(project, workspace.experiment("compare", None, SAME, exit=1)["id"])
    report = project.store.put(run.report("validation", SplitReport).model_copy(update={"reasons": ()}))
    verdict = project.store.get(run.state.verdict, Verdict)
    verdict = verdict.model_copy(update={"status": "accepted", "reasons": (), "reports": (report,)})
    stage = run.state.stages[0].model_copy(update={"report": report})
    assert run.change(status="accepted", stages=(stage,), verdict=project.store.put(verdict))

    assert problems(workspace) == [f"run {run.id}: its validation report does not follow from the judgments"]


def test_a_report_with_a_rewritten_latency_is_found(workspace, project):
    run = load_run(project, workspace.experiment("compare")["id"])
    report = run.report("validation", SplitReport)
    arms = tuple(arm.model_copy(update={"latency_p95": 0.0}) for arm in report.arms)
    stage = run.state.stages[0].model_copy(
        update={"report": project.store.put(report.model_copy(update={"arms": arms}))}
    )
    assert run.change(stages=(stage,))

    assert f"run {run.id}: its validation report does not follow from the judgments" in problems(workspace)


def test_a_pointer_moved_on_a_verdict_that_never_met_a_holdout_is_found(workspace, project):
    run = load_run(project, workspace.experiment("compare")["id"])
    pointer.promote(
        project,
        0,
        run.spec.candidate,
        run=run.id,
        verdict=run.state.verdict,
        by="someone",
        basis=pointer.Basis(validation_only=True),
    )

    assert problems(workspace) == ["generation 1: no accepted verdict stands behind it"]


def test_a_history_that_hides_how_a_revision_was_promoted_is_found(workspace, project):
    workspace.configure('[gate]\npromote_no_worse = "validation"\n')
    workspace.experiment("promote", None, BETTER, "--goal", "no-worse")
    held = project.store.read_ref("pointer", pointer.Generation)
    better = held.value.model_copy(update={"basis": pointer.Basis(validation_only=True)})
    project.store.swap_ref("pointer", held, better)

    assert problems(workspace) == ["generation 1: its goal, margin or summed change is not that of its run"]


def test_a_second_try_on_validation_alone_is_found(workspace, project):
    workspace.configure('[gate]\npromote_no_worse = "validation"\n')
    first = workspace.experiment("promote", None, SAME, "--goal", "no-worse", exit=1)["id"]
    project.store.delete_ref(load_run(project, first).spec.single_try)
    second = workspace.experiment("promote", None, SAME, "--goal", "no-worse", exit=1)["id"]

    assert problems(workspace) == [
        f"run {second}: it gave a second try to the candidate that run {first} rejected"
    ]


def test_a_portion_that_the_farm_did_not_draw_is_found(workspace, project, monkeypatch):
    workspace.configure("[gate]\nholdout_families = 6\n")
    with monkeypatch.context() as patch:
        patch.setattr(portions, "shuffled", lambda families, _: sorted(families))
        run = workspace.experiment("promote", make_cases("validation") + make_cases("holdout", 40))["id"]

    assert problems(workspace) == [f"ledger: the portion of run {run} is not the one that the farm draws"]


def test_a_run_under_the_rules_of_a_later_release_is_not_vouched_for(workspace, project):
    run = load_run(project, workspace.experiment("compare")["id"])
    run.change(spec=project.store.put(run.spec.model_copy(update={"rules_version": RULES_VERSION + 1})))

    (problem,) = problems(workspace)
    assert problem.startswith(f"run {run.id}:")
    assert "upgrade" in problem


@pytest.fixture
def reads(project, monkeypatch):
    """The key of everything that is read from the store."""
    keys, read = [], project.store.backend.read
    monkeypatch.setattr(project.store.backend, "read", lambda key: keys.append(key) or read(key))
    return keys


def test_the_ledger_and_an_unused_holdout_are_read_as_often_however_many_runs_there_are(
    workspace, project, reads
):
    for _ in range(3):
        run = load_run(project, workspace.experiment("promote", None, SAME, exit=1)["id"])
    holdout = run.spec.splits["holdout"].removeprefix("sha256:")

    assert verify(project).ok

    # Once for its bytes, and once for what it says. The ledger's index is read apart.
    assert [sum(key.endswith(name) for key in reads) for name in ("/ledger", holdout)] == [3, 2]


def test_whether_a_holdout_is_sealed_takes_no_reading_of_what_came_before_its_run(project, reads):
    pack = pack_of(map(Case.model_validate, make_cases("holdout", 1)))
    digest = store_pack(project.store, pack).splits["holdout"]
    old = ledger.LedgerEntry(
        use="holdout", split=digest, pack=digest, run="old", by="me", at=project.farm.now()
    )
    others = [old.model_copy(update={"run": str(number)}) for number in range(130)]
    for entry in (old, old.model_copy(update={"use": "unsealed"}), *others):
        ledger.record(project.store, entry)
    reads.clear()

    assert not ledger.is_unsealed(project.store, "129")
    assert reads == ["default/refs/ledger"]
    assert ledger.is_unsealed(project.store, "old")
    assert not ledger.is_unsealed(project.store, "0")
