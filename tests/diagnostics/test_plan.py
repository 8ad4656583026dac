"""A plan, held against what the run then spends."""

import pytest

from tests.policy.test_simulation import chances
from tests.support.packs import BASE, BETTER, families_of, make_cases, with_regression
from tests.support.workspace import bearer

PRICES = "input_price_per_million = 2\noutput_price_per_million = 8\n"
LARGE_PACK = '[gate]\npolicy = "large-pack"\n'


def plan(workspace, *words, cases=None, candidate=None, exit=0):
    more = ("--candidate", workspace.write("candidate.md", candidate)) if candidate else ()
    return workspace.json("plan", *words, "--cases", workspace.pack(cases), *more, exit=exit)


def codes(found):
    return [each["code"] for each in found["refusals"]]


def stored(workspace):
    files = (workspace.folder / ".evalfarm").rglob("*")
    return {path: path.read_bytes() for path in files if path.is_file() and "/default/" in path.as_posix()}


@pytest.mark.parametrize("kind", ["teaching-bench", "compare", "promote", "auto-improve"])
def test_a_run_makes_the_planned_calls_and_about_the_planned_tokens(workspace, kind):
    workspace.configure("[run]\nrepeats = 2\n", role_extra=PRICES + "max_tokens = 1000")
    workspace.simulator.behaviour.reply_padding = 800  # About the length that a plan assumes.
    workspace.init()
    cases = make_cases()
    cases[0]["script"] = cases[6]["script"] = ["Why?", "And then?"]
    more = ("--candidate", workspace.write("candidate.md", BETTER)) if kind in ("compare", "promote") else ()

    planned = plan(workspace, kind, *more, cases=cases)
    assert (workspace.calls, planned["refusals"]) == (0, [])
    spent = workspace.json(kind, "--cases", "pack.jsonl", *more, "--max-cost", planned["worst_cost"])["usage"]

    assert planned["calls"] == planned["most_calls"] == spent["calls"] == workspace.calls
    for role, each in spent["by_role"].items():
        assert planned["by_role"][role]["calls"] == each["calls"]
    assert planned["input_tokens"] == pytest.approx(spent["input_tokens"], rel=0.35)
    assert planned["cost"] == pytest.approx(spent["cost"], rel=0.5)
    assert spent["cost"] < planned["worst_cost"]


def test_1200_calls_at_a_cent_cost_12_and_would_pause_under_a_cap_of_5(workspace):
    cent = "max_tokens = 100\ninput_price_per_million = 0\noutput_price_per_million = 100"
    workspace.configure("[run]\nrepeats = 50\n", role_extra=cent)
    workspace.init()

    capped, enough = (plan(workspace, "compare", "--max-cost", cap, candidate=BETTER) for cap in (5, 12))

    assert (capped["calls"], capped["cost"], capped["worst_cost"]) == (1200, 12, 12)
    assert (capped["would_pause"], enough["would_pause"], enough["may_pause"]) == (True, False, False)
    assert "12.00" in workspace.run("plan", "compare", "--cases", "pack.jsonl").out


def test_an_unknown_price_is_unknown_and_cannot_be_capped(workspace):
    workspace.init()

    found = plan(workspace, "--max-cost", 5)

    assert (found["cost"], found["worst_cost"], codes(found)) == (None, None, ["bad_settings"])
    assert "Cost      unknown" in workspace.run("plan", "--cases", "pack.jsonl").out


def test_a_call_cap_pauses_exactly_when_the_plan_says(workspace):
    workspace.init()
    for cap, exit in ((11, 5), (12, 0)):
        assert plan(workspace, "--max-calls", cap)["would_pause"] == bool(exit)
        workspace.json("teaching-bench", "--cases", "pack.jsonl", "--max-calls", cap, exit=exit)


def test_confirmation_is_counted_under_large_pack_and_bounds_the_real_run(workspace):
    workspace.configure(LARGE_PACK)
    workspace.init()
    cases = make_cases("validation", families=12)
    cases = with_regression(cases, families_of(cases, "validation")[0])

    planned = plan(workspace, cases=cases, candidate=BETTER)
    run = workspace.experiment("compare", cases, exit=1)

    assert [stage["stage"] for stage in planned["stages"]] == ["validation", "validation-confirmation"]
    assert 48 < planned["calls"] < planned["most_calls"]
    assert 48 < run["usage"]["calls"] <= planned["most_calls"]
    between = plan(workspace, "--max-calls", planned["calls"], cases=cases, candidate=BETTER)
    assert (between["would_pause"], between["may_pause"]) == (False, True)


@pytest.mark.parametrize(
    ("provider", "role", "seconds"),
    [
        ("", "", None),
        ("requests_per_minute = 60", "", 6),
        ('requests_per_minute = 60\npool = "shared"', "", 12),
        ("requests_per_minute = 60\ntokens_per_minute = 6000", "max_tokens = 2000", 120),
        ("output_tokens_per_minute = 600", "max_tokens = 100", 60),
    ],
)
def test_the_tightest_limit_of_the_slowest_pool_sets_the_duration(workspace, provider, role, seconds):
    workspace.configure(provider_extra=provider, role_extra=role)

    found = plan(workspace)

    assert found["duration_seconds"] == seconds
    assert len(found["pools_without_limits"]) == (0 if seconds else 2)


def test_a_request_past_the_token_limit_is_foretold(workspace):
    workspace.configure(provider_extra="tokens_per_minute = 1000", role_extra="max_tokens = 2000")

    assert sum("larger than a whole minute" in note for note in plan(workspace)["notes"]) == 2


def test_a_promotion_must_pass_both_splits_each_with_its_own_shape(workspace):
    cases = make_cases("validation", 20, 5) + make_cases("holdout", 10, 3)

    found = plan(workspace, "--gain", 0.12, cases=cases, candidate=BETTER)

    validation, holdout = (chances(shape, 4, 1, 1, 0.12).chance for shape in ([5] * 20, [3] * 10))
    assert found["splits"]["validation"]["chances"]["large-pack"] == validation > 0.8
    assert found["chances"]["large-pack"] == pytest.approx(validation * holdout, abs=0.001)
    assert found["chances"]["strict"] < 0.05
    assert any("judge flips" in line for line in found["assumptions"])
    assert plan(workspace, "--gain", 0, cases=cases)["chances"]["large-pack"] < 0.01


@pytest.mark.parametrize(
    ("splits", "candidate", "kind"),
    [
        (("train", "validation", "holdout"), BETTER, "promote"),
        (("train", "validation"), BETTER, "compare"),
        (("train", "validation", "holdout"), None, "teaching-bench"),
        (("validation", "holdout"), None, "promote"),
    ],
)
def test_the_kind_follows_from_the_arguments_and_no_revision_is_needed(workspace, splits, candidate, kind):
    found = plan(workspace, cases=make_cases(splits), candidate=candidate)

    assert (found["kind"], codes(found)) == (kind, ["no_revision"])


def test_starter_settings_can_be_planned_with(workspace):
    (workspace.folder / "evalfarm.toml").write_text(
        '[providers.p]\nbase_url = "http://127.0.0.1:1"\n[actor]\nprovider = "p"\nmodel = "your-model-name"\n'
    )

    found = plan(workspace, "--revision", workspace.write("base.md", BASE))

    assert (found["calls"], codes(found)) == (12, ["bad_settings", "bad_settings"])


def test_a_plan_changes_nothing_and_foretells_refusals_in_aggregates(workspace):
    workspace.init()
    plan(workspace)
    before = stored(workspace)

    assert plan(workspace, "auto-improve")["holdout_available"]
    plan(workspace, "promote", "--key", "k", "--detach", "--junit", "report.xml", candidate=BETTER)
    assert stored(workspace) == before != {}
    workspace.json("auto-improve", "--cases", "pack.jsonl")

    assert codes(plan(workspace, "auto-improve")) == ["cooldown_active", "holdout_consumed"]
    forced = plan(workspace, "--force")
    assert (codes(forced), forced["holdout_available"]) == (["holdout_consumed"], False)
    assert not any(family in str(forced) for family in families_of(make_cases(), "holdout"))


def test_a_runner_can_plan_on_a_registered_pack_and_a_reader_cannot(workspace, monkeypatch):
    workspace.init()
    workspace.json("pack", "add", workspace.pack(), "--name", "sealed")
    gate = workspace.serve(working=False)
    reader = bearer(gate.token("read", name="reader"))
    gate.aim(monkeypatch, gate.token("run"))

    assert workspace.json("plan", "promote", "--cases", "sealed")["calls"] == 48
    assert gate.post("/v1/projects/default/plan", json={"pack": "sealed"}, headers=reader).status_code == 403


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--gain", "10"), "give 0.1"),
        (("--gain", "nan"), "give 0.1"),
        (("--candidate", "base.md"), "same as the active"),
        (("auto-improve", "--candidate", "base.md"), "its own candidate"),
        (("--candidate", "base.md", "--revision", "base.md"), "not both"),
        (("promote",), "no holdout cases"),
    ],
)
def test_what_no_run_could_take_is_bad_input(workspace, words, message):
    workspace.init()

    found = plan(workspace, *words, cases=make_cases(("train", "validation")), exit=2)

    assert message in found["error"]["message"]


def test_a_sweep_is_planned_with_each_arms_own_model_and_text(workspace):
    dear = "input_price_per_million = 200\noutput_price_per_million = 800\nmax_tokens = 500\n"
    sections = (
        f'[models.{name}]\nprovider = "simulated"\nmodel = "evalfarm-simulated-actor-{name}"\n{prices}'
        for name, prices in (("small", PRICES), ("large", dear))
    )
    workspace.configure("".join(sections), role_extra=PRICES)
    workspace.init()
    long = workspace.write("long.md", BETTER + " Be kind." * 400)
    words = (
        "sweep",
        "--cases",
        workspace.pack(),
        "--revision",
        "active",
        "--revision",
        long,
        "--label",
        "a=b",
    )

    small, large, both = (
        workspace.json("plan", *words, "--model", each) for each in ("small", "large", "small,large")
    )
    spent = workspace.json(*words, "--model", "small,large")["usage"]

    assert both["calls"] == spent["calls"] == 48
    assert both["cost"] == pytest.approx(small["cost"] + large["cost"])
    assert both["by_role"]["actor"]["input_tokens"] == pytest.approx(
        spent["by_role"]["actor"]["input_tokens"], rel=0.35
    )
    assert codes(workspace.json("plan", *words, "--model", "large,small", "--max-cost", 1)) == [
        "bad_settings"
    ]


def test_a_plan_follows_an_earlier_run_into_its_reuse_its_rejudge_and_its_promotion(workspace):
    workspace.init()
    part = ("--where", f"family={families_of(make_cases(), 'validation')[0]}", "--repeats", 3)
    run = workspace.experiment("compare", None, BETTER, *part, exit=1)["id"]
    before = stored(workspace)
    rejudge, promotion = (workspace.json("plan", *kind, "--from", run) for kind in (["rejudge"], []))
    assert stored(workspace) == before

    again = plan(workspace, *part, "--reuse", candidate=BETTER)

    assert (again["kind"], again["calls"], again["savings"]["reuse"]["calls"]) == ("compare", 0, 12)
    assert rejudge["calls"] == workspace.json("runs", "rejudge", run)["usage"]["calls"] == 6
    assert promotion["calls"] == workspace.json("promote", "--from", run)["usage"]["calls"] == 48
