"""`--reuse` from the command line, against the simulator's own count of calls."""

import json
import time

import pytest

from evalfarm_core.model.orders import Order
from evalfarm_gate.runs.savings import reuse
from evalfarm_gate.runs.savings.lookup import Lookup
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.scoring.sources import sources_of
from evalfarm_simulator import Reply
from tests.support.packs import BETTER, make_cases, with_regression
from tests.support.scripted import completion

PRICES = "input_price_per_million = 1\noutput_price_per_million = 4"
CASES = make_cases(("train", "validation", "holdout"), 6)
OTHER = BETTER + " Be brief."


@pytest.fixture
def farm(workspace):
    workspace.configure(role_extra=PRICES)
    workspace.init()
    return workspace


def compare(farm, candidate=BETTER, cases=CASES, *more):
    """The run, and the actor's and the judge's calls."""
    farm.simulator.books.reset()
    run = farm.experiment("compare", cases, candidate, "--reuse", *more)
    calls = farm.simulator.books.answered
    assert run["usage"]["calls"] == calls.total()
    return run, (calls["actor"], calls["judge"])


def serve_as(farm, role, name):
    farm.simulator.behaviour.intercept = lambda call: Reply(model=name) if call.role == role else None


def test_a_day_of_pull_requests_pays_only_for_what_changed(farm):
    first, calls = compare(farm)
    assert (calls, first["usage"]["reused"]) == ((12, 12), 0)
    assert "Nothing was reused" in first["notes"][-1]

    again, calls = compare(farm)
    assert (calls, again["usage"]["reused"]) == ((0, 0), 12)
    assert again["splits"]["validation"]["mean_delta"] == first["splits"]["validation"]["mean_delta"]
    saved = again["savings"]["reuse"]
    assert (saved["calls"], saved["cost"]) == (24, pytest.approx(first["usage"]["cost"]))

    plan = farm.json(
        "plan", "compare", "--cases", "pack.jsonl", "--candidate", farm.write("c.md", OTHER), "--reuse"
    )
    other, calls = compare(farm, OTHER)
    assert (calls, plan["calls"], plan["savings"]["reuse"]["calls"]) == ((6, 6), 12, 12)
    # The run in between held only copies, so the results are as old as the first.
    assert (other["savings"]["reuse"]["runs"], other["savings"]["reuse"]["oldest_at"]) == (
        [first["id"]],
        first["created_at"],
    )
    assert "Reused 6 replies and 6 judgments from 1 earlier run" in farm.run("runs", "show", other["id"]).out

    edited = [{**case, "rubric": case["rubric"][:1]} if case is CASES[7] else case for case in CASES]
    assert compare(farm, OTHER, edited)[1] == (0, 2)
    assert compare(farm, OTHER, edited)[1] == (0, 0)
    farm.write("evalfarm.toml", (farm.folder / "evalfarm.toml").read_text().replace("-judge", "-judge-2"))
    assert compare(farm, OTHER, edited)[1] == (0, 12)

    exported = farm.run("runs", "export", again["id"], "--output", "again.jsonl")
    assert exported.code == 0
    assert len([json.loads(line) for line in (farm.folder / "again.jsonl").read_text().splitlines()]) >= 12
    assert farm.json("verify")["ok"]


@pytest.mark.parametrize(("role", "expected"), [("actor", (12, 12)), ("judge", (6, 12))])
def test_results_of_a_model_that_no_longer_serves_are_run_again(farm, role, expected):
    compare(farm)
    serve_as(farm, role, "next-snapshot")
    run, calls = compare(farm, OTHER)
    assert (calls, run["splits"]["validation"][f"{role}_models"]) == (expected, ["next-snapshot"])
    assert "changed the model that it serves" in run["notes"][-2]
    # The first candidate's results are all of the old model, and the incumbent's newest of the new one.
    assert compare(farm)[1] == (expected[0] - 6, 6)
    assert farm.json("verify")["ok"]


def test_conversations_with_a_learner_that_no_longer_serves_are_run_again(farm):
    talks = [case | {"persona": "A keen learner.", "max_turns": 2} for case in CASES]
    assert compare(farm, BETTER, talks)[1] == (24, 12)
    assert compare(farm, OTHER, talks)[1] == (12, 6)
    serve_as(farm, "learner", "next-snapshot")
    run, calls = compare(farm, OTHER + " Be kind.", talks)
    assert (calls, run["usage"]["reused"]) == ((24, 12), 0)
    assert farm.json("verify")["ok"]


def test_under_sequential_every_scored_look_is_reused_and_each_draw_only_once(farm):
    farm.configure('[gate]\npolicy = "sequential"', role_extra=PRICES)
    farm.simulator.behaviour.judge_noise = 0.03
    cases = make_cases(("validation",), 36)
    first, _ = compare(farm, BETTER, cases)
    again, _ = compare(farm, BETTER, cases)
    stages = load_run(project := farm.farm().project("default"), again["id"]).current_stages
    orders = [project.store.get(stage.order, Order) for stage in stages if stage.reused]
    sources = [source.execution for order in orders for source in sources_of(project.store, order).values()]
    assert len(orders) > 1
    assert len(set(sources)) == sum(order.episodes for order in orders) == again["usage"]["reused"]
    assert again["splits"]["validation"]["mean_delta"] == first["splits"]["validation"]["mean_delta"]
    assert farm.json("verify")["ok"]


def test_a_change_of_model_that_shows_only_in_a_confirmation_starts_the_run_again(farm):
    farm.configure('[gate]\npolicy = "large-pack"')
    cases = make_cases(("validation",), 12)
    cases = with_regression(cases, cases[0]["family"])
    farm.experiment("compare", cases, BETTER, exit=1)
    serve_as(farm, "actor", "next-snapshot")
    run = farm.experiment("compare", cases, BETTER, "--reuse", exit=1)
    assert (run["usage"]["reused"], run["splits"]["validation"]["actor_models"]) == (0, ["next-snapshot"])
    assert farm.json("verify")["ok"]


def test_results_that_were_asked_for_in_another_form_are_not_reused(farm):
    compare(farm)
    farm.configure(provider_extra="alternating_roles = true", role_extra=PRICES)
    assert compare(farm)[1] == (12, 12)


def test_judgments_without_a_schema_are_not_paired_with_ones_that_had_it(farm):
    refusal = Reply.error(400, message="response_format is not supported")
    farm.simulator.behaviour.intercept = lambda call: refusal if "response_format" in call.body else None
    compare(farm)
    farm.simulator.behaviour.intercept = None
    assert compare(farm, OTHER)[1] == (6, 12)


def test_a_reply_to_a_prompt_that_the_server_cut_is_not_reused(farm):
    cut = completion("What have you tried?", model="evalfarm-simulated-actor", usage={"prompt_tokens": 300})
    farm.simulator.behaviour.intercept = lambda call: Reply.raw(cut) if call.role == "actor" else None
    long = [CASES[0] | {"messages": [{"role": "user", "content": "Count the parts. " * 500}]}]
    assert "prompt_cut" in json.dumps(farm.json("teaching-bench", "--cases", farm.pack(long)))
    farm.simulator.behaviour.intercept = None
    assert farm.json("teaching-bench", "--cases", "pack.jsonl", "--reuse")["usage"]["reused"] == 0


def test_a_promotion_neither_takes_nor_gives_results(farm):
    refused = farm.experiment("promote", CASES, BETTER, "--reuse", exit=2)
    assert "only teaching-bench, compare and sweep" in refused["error"]["message"]
    farm.experiment("promote", CASES, BETTER)
    farm.json("revision", "rollback", "0")
    assert compare(farm)[1] == (12, 12)


def test_a_failure_is_asked_again_and_its_reply_is_kept(farm):
    farm.simulator.behaviour.intercept = lambda call: Reply.text("No idea.") if call.role == "judge" else None
    farm.json("teaching-bench", "--cases", farm.pack(CASES), exit=3)
    farm.simulator.behaviour.intercept = None
    run = farm.json("teaching-bench", "--cases", "pack.jsonl", "--reuse")
    assert (run["usage"]["reused"], run["usage"]["by_role"]["judge"]["calls"], run["usage"]["calls"]) == (
        6,
        6,
        6,
    )


def test_results_are_too_old_after_reuse_hours(farm, monkeypatch):
    compare(farm)
    hours = [23]
    farm.serve(clock=lambda: time.time() + hours[0] * 3600).aim(monkeypatch)
    assert compare(farm)[1] == (0, 0)
    # The second run is only two hours old, but what it copied is not.
    hours[0] = 25
    assert compare(farm)[1] == (12, 12)


def test_an_application_needs_a_version(farm):
    settings = farm.simulator.settings_toml().split("[actor]")
    application = (
        '[providers.app]\napi = "http"\nbase_url = "http://127.0.0.1:9/reply"\n[actor]\nprovider = "app"\n'
    )
    farm.write("evalfarm.toml", settings[0] + application + "[judge]" + settings[1].split("[judge]")[1])
    refused = farm.json("teaching-bench", "--cases", farm.pack(CASES), "--reuse", exit=2)
    assert "version under [providers.app]" in refused["error"]["message"]
    refused = farm.json("teaching-bench", "--cases", "pack.jsonl", "--batch", exit=2)
    assert (refused["error"]["code"], farm.calls) == ("no_batch_api", 0)


def test_verify_follows_a_result_to_its_source(farm, monkeypatch):
    first, _ = compare(farm)

    class Crossed(Lookup):
        def search(self, donors):
            super().search(donors)
            self.matches[0], self.matches[3] = self.matches[3], self.matches[0]

    with monkeypatch.context() as patch:
        patch.setattr(reuse, "Lookup", Crossed)
        crossed = farm.experiment("compare", CASES, BETTER, "--reuse", exit=3)
    (damage,) = farm.json("verify", exit=1)["damaged"]
    assert (damage["place"], first["id"] in damage["problem"]) == (f"run {crossed['id']}", True)


def test_a_damaged_source_is_run_afresh_and_named_by_verify(farm):
    first, _ = compare(farm)
    second, _ = compare(farm)
    project = farm.farm().project("default")
    assert project.store.get(load_run(project, second["id"]).state.stages[0].order, Order).sources
    for key in list(project.farm.backend.keys(f"default/runs/{first['id']}/")):
        project.farm.backend.delete(key)
    assert compare(farm)[1] == (12, 12)
    places = {each["place"] for each in farm.json("verify", exit=1)["damaged"]}
    assert places == {f"run {first['id']}", f"run {second['id']}"}
