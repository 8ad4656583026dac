"""The model is part of the revision."""

import json

import pytest

from evalfarm_core.model.jobs import Attempt
from evalfarm_core.model.orders import Arm
from evalfarm_core.model.roles import Model
from evalfarm_gate.scoring.arm_usage import ActorCalls, usage_fields
from evalfarm_simulator import Reply
from tests.support.packs import BASE, BETTER, make_cases, text_of

ACTOR, SMALL = "evalfarm-simulated-actor", "evalfarm-simulated-actor-small"
PRICES = "input_price_per_million = {0}\noutput_price_per_million = {0}\n"


def configure(workspace, gate="", small=f'model = "{SMALL}"\ntemperature = 0.3\n', price=1):
    prices = PRICES.format(price) if price else ""
    models = f'[models.small]\nprovider = "simulated"\n{small}{prices}'
    workspace.configure(f"{models}[gate]\n{gate}\n", role_extra=PRICES.format(4))


def actors_called(workspace):
    """From now on, each actor's name and temperature."""
    called = set()

    def note(call):
        if call.role == "actor" and call.instructions.startswith(BASE):
            called.add((call.model, call.body.get("temperature")))

    workspace.simulator.behaviour.intercept = note
    return called


def bench(workspace, *more):
    return workspace.json("teaching-bench", "--cases", workspace.pack(), *more)


def test_a_model_is_promoted_inherited_and_rolled_back_like_any_other_change(workspace):
    configure(workspace)
    first = workspace.init()

    run = workspace.experiment("promote", None, BETTER, "--model", "small")

    incumbent, candidate = run["splits"]["holdout"]["arms"]
    assert (run["activated"], incumbent["served"], candidate["served"]) == (True, [ACTOR], [SMALL])
    assert candidate["cost"] == pytest.approx((candidate["input_tokens"] + candidate["output_tokens"]) / 1e6)
    assert incumbent["cost"] == pytest.approx((incumbent["input_tokens"] + incumbent["output_tokens"]) * 4e-6)
    chosen = {"provider": "simulated", "model": SMALL, "max_tokens": None, "temperature": 0.3, "options": {}}
    assert (first["model"], workspace.json("session", "start")["model"]) == (None, chosen)
    assert f"+[model: simulated/{SMALL} temperature=0.3]" in workspace.json("revision", "diff")["diff"]
    edited = bench(workspace, "--revision", workspace.write("next.md", BETTER + " Smile."))
    assert workspace.json("revision", "show", edited["candidate"])["model"] == chosen

    summary = json.dumps(workspace.json("bench"))
    assert f'"{SMALL}"' in summary
    assert f"{ACTOR}, {SMALL}" not in summary

    assert f"[actor] takes the place of simulated/{SMALL}" in workspace.run("revision", "rollback").out
    called = actors_called(workspace)
    bench(workspace)

    assert called == {(ACTOR, None)}
    assert workspace.json("verify")["ok"]


def test_settings_change_the_address_of_a_revisions_model_and_nothing_else(workspace):
    configure(workspace)
    workspace.json("revision", "init", workspace.write("base.md", BASE), "--model", "small")
    configure(workspace, small=f'model = "{ACTOR}-other"\ntemperature = 1\n')
    settings = workspace.folder / "evalfarm.toml"
    settings.write_text(settings.read_text().replace("127.0.0.1", "localhost"))
    called = actors_called(workspace)

    run = workspace.json("auto-improve", "--cases", workspace.pack())

    assert called == {(SMALL, 0.3)}
    assert any("has changed" in note and "localhost" in note for note in run["notes"])
    assert workspace.json("revision", "show")["model"]["model"] == SMALL
    assert not any("has changed" in note for note in workspace.json("plan", "--cases", "pack.jsonl")["notes"])

    settings.write_text(settings.read_text().replace('"simulated"', '"new"').replace(".simulated]", ".new]"))
    assert "[providers.simulated]" in workspace.run("teaching-bench", "--cases", "pack.jsonl").err


def test_a_swap_that_names_no_listed_model_or_changes_nothing_is_refused(workspace):
    configure(workspace, small=f'model = "{ACTOR}"\n')
    workspace.init()

    def refusal(*words):
        return workspace.json("compare", "--cases", workspace.pack(), *words, exit=2)["error"]["message"]

    assert 'Did you mean "small"' in refusal("--model", "smal")
    assert "already runs on" in refusal("--model", "small")
    assert "--candidate FILE, --model NAME" in refusal()
    assert workspace.calls == 0


def test_a_candidate_that_costs_too_much_is_rejected_before_its_holdout(workspace):
    configure(workspace, "max_cost_ratio = 1.2", price=40)
    workspace.init()

    run = workspace.experiment("promote", None, BETTER, "--model", "small", exit=1)

    assert (run["reasons"], list(run["splits"])) == (["too_costly"], ["validation"])
    assert run["splits"]["validation"]["rules"][-1]["threshold"] == "at most 1.2 times"
    configure(workspace, "max_cost_ratio = 1.2", price=1)
    assert workspace.json("verify")["ok"]
    assert workspace.experiment("compare", None, BETTER, "--model", "small")["status"] == "accepted"


def test_a_slow_candidate_is_rejected(workspace):
    configure(workspace, "max_latency_ratio = 1.01")
    workspace.init()
    workspace.simulator.behaviour.intercept = lambda call: Reply(delay=1) if call.model == SMALL else None

    assert workspace.experiment("compare", None, BETTER, "--model", "small", exit=1)["reasons"] == [
        "too_slow"
    ]


def test_a_rule_that_cannot_be_measured_refuses_the_run_before_any_call(workspace):
    configure(workspace, "max_cost_ratio = 1.2", price=None)
    workspace.init()

    error = workspace.experiment("compare", None, BETTER, "--model", "small", exit=2)["error"]

    assert "under [models.small]" in error["message"]
    plan = workspace.json("plan", "--cases", "pack.jsonl", "--model", "small")
    assert (plan["refusals"], plan["cost"], workspace.calls) == ([error], None, 0)


def test_a_plan_prices_each_arm_by_its_own_model(workspace):
    workspace.init()
    costs = []
    for price in (4, 2):
        configure(workspace, price=price)
        plan = workspace.json("plan", "--cases", workspace.pack(), "--model", "small")
        costs.append(plan["by_role"]["actor"]["cost"])

    assert costs[1] == pytest.approx(0.75 * costs[0])


def test_latency_is_of_the_actors_calls_that_gave_a_reply():
    calls = ActorCalls()
    for seconds in range(1, 41):
        calls.add(Attempt(episode=0, step=0, role="actor", outcome="done", seconds=seconds))
    calls.add(Attempt(episode=0, step=0, role="actor", outcome="fault", seconds=300))
    calls.add(Attempt(episode=0, step=1, role="judge", outcome="done", seconds=300))
    actor = Model(provider="p", api="openai", base_url="http://127.0.0.1", name="m")

    found = usage_fields(Arm(name="a", revision="sha256:" + "0" * 64, actor=actor), [calls], whole=True)

    assert (found["latency_median"], found["latency_p95"], found["cost"]) == (20.5, 38, None)


def test_a_sweep_crosses_revisions_and_models_and_plots_score_against_cost(workspace):
    workspace.configure(
        f'[models.small]\nprovider = "simulated"\nmodel = "{SMALL}"\n{PRICES.format(1)}'
        f'[models.large]\nprovider = "simulated"\nmodel = "{ACTOR}"\n{PRICES.format(9)}'
    )
    workspace.init()
    workspace.write("0", "A file that is not generation 0.")
    words = ("--revision", 0, "--revision", workspace.write("new.md", BETTER), "--model", "small,large")

    run = workspace.json("sweep", "--cases", workspace.pack(make_cases("train", 2)), *words)

    assert [(arm["name"], arm["model"], arm["score"]) for arm in run["splits"]["train"]["arms"]] == [
        ("0 model=small", SMALL, 0.75),
        ("0 model=large", ACTOR, 0.75),
        ("new.md model=small", SMALL, 1),
        ("new.md model=large", ACTOR, 1),
    ]
    plot = [
        line.split() for line in workspace.run("runs", "show", run["id"]).out.splitlines() if " |" in line
    ]
    assert (plot[0], plot[-1]) == (["1.000", "|", "1", "2"], ["0.750", "|", "3", "4"])
    page = workspace.run("runs", "export", run["id"], "--format", "html").out
    assert page.count("<circle") == 4
    assert f"{SMALL}, {ACTOR}" in page
    assert workspace.json("revision", "diff", 0)["diff"] == ""
    assert "not generation 0" in workspace.json("revision", "diff", "./0")["diff"]
    assert workspace.json("verify")["ok"]


def test_the_cost_rule_does_not_hold_a_cold_cache_against_the_candidate(workspace):
    prices = "input_price_per_million = 4\noutput_price_per_million = 0\ncached_input_price_per_million = 0\n"
    workspace.configure("[gate]\nmax_cost_ratio = 1.2\n", role_extra=prices)
    padding = " Be kind." * 800
    workspace.init(BASE + padding)
    bench(workspace)

    run = workspace.experiment("compare", None, BETTER + padding)

    incumbent, candidate = run["splits"]["validation"]["arms"]
    assert (run["status"], candidate["cost"] > 2 * incumbent["cost"]) == ("accepted", True)


def test_replies_cut_at_the_default_cap_stop_a_promotion_before_its_holdout(workspace):
    section = f'[models.small]\nprovider = "simulated"\nmodel = "{SMALL}"\n'
    workspace.configure(section, api="anthropic")
    first = workspace.json("revision", "init", workspace.write("base.md", BASE), "--model", "small")
    cases = make_cases("validation", 12) + make_cases("holdout")

    def cut(call):
        hit = call.role == "actor" and call.instructions == BASE and text_of(cases[0]) in call.text
        return Reply.text("Well, the", "length") if hit else None

    workspace.simulator.behaviour.intercept = cut
    run = workspace.experiment("promote", cases, exit=4)

    assert (first["model"]["max_tokens"], run["error"]["code"]) == (4096, "default_cap")
    workspace.configure(f"{section}max_tokens = 4096\n", api="anthropic")
    assert workspace.experiment("promote", cases)["activated"]


def test_an_earlier_runs_candidate_cannot_bring_back_a_model_or_drop_one_unseen(workspace):
    configure(workspace)
    workspace.json("revision", "init", workspace.write("base.md", BASE), "--model", "small")
    better = workspace.write("better.md", BETTER)
    sweep = workspace.json("sweep", "--cases", workspace.pack(), "--revision", better, "--temperature", "0,1")
    tried = workspace.json("try", "pack.jsonl", "--instructions", better)
    configure(workspace, small=f'model = "{SMALL}"\ntemperature = 1.5\n')
    hot = bench(workspace, "--model", "small")
    configure(workspace)

    def promote(run, exit):
        return workspace.json("promote", "--cases", "pack.jsonl", "--from", run["id"], exit=exit)

    assert "is a sweep" in promote(sweep, 2)["error"]["message"]
    assert "no [models.NAME] section offers" in promote(hot, 2)["error"]["message"]
    notes = " ".join(promote(tried, 0)["notes"])
    assert "not made from the active revision" in notes
    assert f'runs on [actor], not on "{SMALL}"' in notes
