"""Features that were built apart, in one run."""

from evalfarm_gate.runs.state import load_run
from evalfarm_simulator import Reply
from tests.support.packs import BASE, make_cases, text_of

SMALL = "evalfarm-simulated-actor-small"
SETTINGS = f"""
[models.small]
provider = "simulated"
model = "{SMALL}"
[gate]
policy = "sequential"
holdout_families = 30
[run]
search_cases = 8
max_attempts = 1
"""
TOOL = {"name": "find", "description": "Finds.", "parameters": {"type": "object"}, "result": {"ok": True}}


def test_a_capped_search_on_a_pinned_model_repairs_a_later_look_at_its_portion(workspace):
    workspace.configure(SETTINGS)
    base = workspace.write("base.md", BASE + " Call them {{name}}.")
    workspace.json("revision", "init", base, "--model", "small")
    cases = make_cases(("train", "validation"), 8) + make_cases("holdout", 300)
    for case in cases[::16]:  # Offered tools, the simulator ignores a tutor's skills, so these are ties.
        case["tools"] = [TOOL]
    for case in cases:
        case["vars"] = {"name": "Ada"}
        case["rubric"][-1]["weight"] = 3
    holdout, judged, actors = {text_of(case) for case in cases[16:]}, [], set()

    def spoil_a_later_look(call):
        if call.role == "actor" and call.instructions.startswith(BASE):
            actors.add((call.model, "Call them Ada." in call.instructions))
        if call.role == "judge" and (task := next((each for each in holdout if each in call.text), None)):
            judged.append(task)
            if len(judged) == 50:  # The first look has 40 episodes.
                return Reply.text("{}")
        return None

    workspace.simulator.behaviour.intercept = spoil_a_later_look
    words = ("--cases", workspace.pack(cases), "--rounds", 2, "--proposals", 1)
    plan = workspace.json("plan", *words)
    run = workspace.json("auto-improve", *words, "--max-calls", 5, exit=5)["id"]
    invalid = workspace.json("runs", "resume", run, "--max-calls", plan["most_calls"], exit=3)
    assert (invalid["repairable"], invalid["splits"]["holdout"]["missing_episodes"]) == (True, [])
    repaired = workspace.json("runs", "resume", run)

    stored = load_run(workspace.farm().project("default"), run)
    assert [stage.name for stage in stored.state.stages if stage.repairs] == ["holdout-confirmation"]
    assert stored.spec.search.test_calls < plan["calls"]
    assert (repaired["activated"], len(set(judged)), actors) == (True, 30, {(SMALL, True)})
    assert workspace.json("revision", "show")["model"]["model"] == SMALL
    assert workspace.json("holdout", "status", "--cases", "pack.jsonl")["packs"][0]["promotions_left"] == 9
    assert workspace.json("verify")["ok"]

    rejudged = workspace.json("runs", "rejudge", run)
    assert rejudged["repeats"] == rejudged["splits"]["validation"]["expected"] / 2 / 8 > 1
