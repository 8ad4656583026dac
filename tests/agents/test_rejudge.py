import pytest

from evalfarm import Client
from evalfarm_core.model.cases import SPLITS
from evalfarm_simulator import Reply
from tests.support.packs import BASE, BETTER, make_cases, text_of, with_regression
from tests.support.scripted import verdict

GUIDANCE = "A reply that asks nothing is fine."
ALL_PASS = verdict(**dict.fromkeys(["no-answer", "hint", "tone", "question"], True))


def guide(workspace):
    """From now on the judge has guidance, under which it passes everything. Returns the calls' list."""
    settings = workspace.folder / "evalfarm.toml"
    workspace.write("judge.md", GUIDANCE)
    settings.write_text(settings.read_text().replace("[judge]\n", '[judge]\nguidance_file = "judge.md"\n'))
    calls = []

    def lenient(call):
        calls.append(call)
        return Reply.text(ALL_PASS) if GUIDANCE in call.instructions else None

    workspace.simulator.behaviour.intercept = lenient
    return calls


def test_a_promotion_is_rejudged_without_its_actor_its_holdout_or_the_pointer(workspace, monkeypatch):
    workspace.init()
    cases = make_cases(("validation", "holdout"))
    first = workspace.experiment("promote", cases)
    workspace.json("holdout", "unseal", first["id"])
    calls = guide(workspace)
    gate = workspace.serve()
    gate.aim(monkeypatch)
    with Client() as client:
        run = client.wait(client.rejudge(first["id"]).id)
    assert (run.kind, run.status, run.activated, list(run.splits)) == (
        "rejudge",
        "completed",
        False,
        ["validation"],
    )
    assert {call.role for call in calls} == {"judge"}
    assert not any(text_of(case) in call.text for call in calls for case in cases[6:])
    assert (run.splits["validation"].mean_delta, workspace.generation) == (0, 1)
    changes = run.rejudgment.splits["validation"]
    assert (changes.compared, changes.to_pass, changes.to_fail) == (48, 6, 0)
    assert changes.earlier_scores == {"incumbent": 0.75, "candidate": 1}

    here = f"/v1/projects/default/runs/{run.id}/splits"
    page = gate.get(f"{here}/validation/changes", params={"limit": 4}).json()
    rest = gate.get(f"{here}/validation/changes", params={"cursor": page["next"]}).json()
    assert [*page["items"], *rest["items"]] == [each.model_dump() for each in changes.first]
    mark = changes.first[0]
    assert (mark.arm, mark.criterion_id, mark.rationale) == ("incumbent", "question", "About question.")
    assert gate.get(f"{here}/holdout/changes").status_code == 403
    for shown in (
        workspace.run("runs", "show", run.id).out,
        gate.get(f"/projects/default/runs/{run.id}").text,
    ):
        assert "6 of 48 marks changed" in shown
        assert mark.earlier_rationale in shown
    assert workspace.json("runs", "show", first["id"])["splits"]["validation"]["mean_delta"] == 0.25
    workspace.json("verify")
    workspace.json("prune", "--older-than", 0)
    workspace.json("verify")


def test_guidance_is_frozen_into_a_run(workspace):
    workspace.init()
    guide(workspace)
    pack = workspace.pack(make_cases("train", 4))
    paused = workspace.json("teaching-bench", "--cases", pack, "--max-calls", 3, exit=5)
    (workspace.folder / "judge.md").unlink()
    assert workspace.json("runs", "resume", paused["id"], "--max-calls", 99)["splits"]["train"]["score"] == 1
    assert "guidance_file" in workspace.json("teaching-bench", "--cases", pack, exit=2)["error"]["message"]


def test_new_rubrics_come_from_the_open_splits_of_a_pack_by_id(workspace):
    workspace.init()
    cases = make_cases("train", 3)
    first = workspace.json("teaching-bench", "--cases", workspace.pack(cases))["id"]
    check = {"id": "hint", "description": "Says zebra.", "check": {"type": "contains", "text": "zebra"}}
    edited = [case | {"rubric": [check], "split": split} for case, split in zip(cases, SPLITS, strict=True)]
    run = workspace.json("runs", "rejudge", first, "--cases", workspace.pack(edited))
    assert (run["splits"]["train"]["score"], run["rejudgment"]["splits"]["train"]["to_fail"]) == (0.25, 2)
    assert any(cases[2]["id"] in note and "keep their rubrics" in note for note in run["notes"])
    workspace.json("verify")

    reworded = [cases[0] | {"script": ["And then?"]}]
    for pack, says in (
        (reworded, "has changed in more than"),
        (make_cases("train", 1, seed=9), "No case of"),
    ):
        error = workspace.json("runs", "rejudge", first, "--cases", workspace.pack(pack), exit=2)["error"]
        assert says in error["message"]


@pytest.mark.parametrize(("failing", "code"), [("judge", 0), ("actor", 2)])
def test_a_reply_whose_judgment_failed_can_be_rejudged_but_a_missing_reply_cannot(workspace, failing, code):
    workspace.configure("[run]\nmax_attempts = 1\n")
    workspace.init()
    cases = make_cases("train", 3)
    workspace.simulator.behaviour.intercept = lambda call: (
        Reply.error(413) if call.role == failing and text_of(cases[0]) in call.text else None
    )
    first = workspace.json("teaching-bench", "--cases", workspace.pack(cases), exit=3)
    workspace.simulator.behaviour.intercept = None
    said = workspace.json("runs", "rejudge", first["id"], exit=code)
    if code:
        assert "no reply for 1 of its train episodes" in said["error"]["message"]
    else:
        assert (said["splits"]["train"]["score"], said["rejudgment"]["splits"]["train"]["compared"]) == (
            0.75,
            8,
        )


@pytest.mark.parametrize(("policy", "families"), [("large-pack", 8), ("sequential", 12)])
def test_a_run_of_several_looks_keeps_its_scores_under_the_same_judge(workspace, policy, families):
    workspace.configure(f'[gate]\npolicy = "{policy}"\n')
    workspace.init()
    cases = make_cases("validation", families)
    first = workspace.experiment("compare", with_regression(cases, cases[0]["family"]), BETTER, exit=1)
    before = first["splits"]["validation"]
    assert before["confirmation_episodes"] or before["looks"] > 1
    run = workspace.json("runs", "rejudge", first["id"])
    assert run["splits"]["validation"]["mean_delta"] == before["mean_delta"]
    assert run["rejudgment"]["splits"]["validation"]["first"] == []
    assert list(run["usage"]["by_role"]) == ["judge"]
    workspace.json("verify")


def test_a_try_of_two_prompts_keeps_its_gain(workspace):
    sheet = workspace.write("sheet.csv", "question\n" + "\n".join(map(text_of, make_cases("train"))))
    prompts = (
        "--instructions",
        workspace.write("a.md", BASE),
        "--candidate",
        workspace.write("b.md", BETTER),
    )
    first = workspace.json("try", sheet, *prompts, "--rubric", workspace.write("r.txt", "Asks a question."))
    again = workspace.json("runs", "rejudge", first["id"])["splits"]["train"]
    assert (again["mean_delta"], again["finding"]) == (1, first["splits"]["train"]["finding"])
