"""A plan's savings, against what the run then saves."""

import pytest

from tests.support.packs import BASE, make_cases

PRICES = "input_price_per_million = 2\noutput_price_per_million = 8\ncached_input_price_per_million = 0.2"
LONG = BASE + " Keep to the syllabus." * 400


def test_the_plan_names_each_saving_and_the_run_reports_it(workspace):
    workspace.configure(api="anthropic", provider_extra="batch_poll_seconds = 0.05", role_extra=PRICES)
    workspace.init(LONG)
    bench = ("teaching-bench", "--cases", workspace.pack(make_cases(("train",), 10)))
    live, batch = workspace.json("plan", *bench), workspace.json("plan", *bench, "--batch")
    assert live["savings"]["reuse"] == {"replies": 0, "judgments": 0, "calls": 0, "cost": 0}
    assert (
        live["savings"]["batch"] == pytest.approx(live["cost"] - batch["cost"]) == batch["savings"]["batch"]
    )

    run = workspace.json(*bench, "--batch")
    assert run["savings"]["caching"] == pytest.approx(batch["savings"]["caching"], rel=0.02)
    usage, savings = run["usage"], run["savings"]
    list_price = (2 * usage["input_tokens"] + 8 * usage["output_tokens"]) / 1e6
    assert usage["cost"] + savings["caching"] == pytest.approx(list_price / 2)
    assert [note.split(" saved")[0] for note in run["notes"]] == ["The batch API", "Prompt caching"]

    shown = workspace.run("plan", *bench).out
    assert "--reuse would take off 20 calls" in shown
    assert "--batch would take off" in shown
    assert "prompt caching may take off" in shown
    assert workspace.json("plan", *bench, "--reuse")["calls"] == 0


def test_cases_with_only_checks_are_not_counted_as_judgments_to_make(workspace):
    workspace.init()
    check = {"id": "speaks", "description": "Says something.", "check": {"type": "regex", "pattern": r"\w"}}
    cases = [
        case | {"rubric": [check]} if n % 2 else case for n, case in enumerate(make_cases(("train",), 6))
    ]
    bench = ("teaching-bench", "--cases", workspace.pack(cases), "--reuse")
    assert workspace.json(*bench)["usage"]["calls"] == 9
    assert workspace.json("plan", *bench)["calls"] == 0


def test_under_sequential_the_plan_counts_the_larger_looks_of_a_batch(workspace):
    workspace.configure('[gate]\npolicy = "sequential"\n', role_extra=PRICES)
    workspace.init()
    plan = ("plan", "compare", "--cases", workspace.pack(make_cases(("validation",), 60)), "--gain", 0.3)
    live, batch = workspace.json(*plan), workspace.json(*plan, "--batch")
    assert (
        live["savings"]["batch"] == pytest.approx(live["cost"] - batch["cost"]) == batch["savings"]["batch"]
    )
    assert "--batch would add" in workspace.run(*plan).out


def test_a_promotion_has_no_reuse_to_plan(workspace):
    workspace.init()
    plan = workspace.json("plan", "promote", "--cases", workspace.pack(), "--reuse")
    assert (plan["savings"]["reuse"], "--reuse" in plan["refusals"][0]["message"]) == (None, True)
