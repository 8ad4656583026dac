"""From a pack to a verdict and a pointer, through the command line and an embedded farm."""

import pytest

from evalfarm_simulator import Reply
from tests.support.packs import (
    BASE,
    BETTER,
    SAME,
    families_of,
    make_cases,
    text_of,
    with_critical_failure,
    with_regression,
    with_tie,
)


def seen_texts(workspace):
    texts = []
    workspace.simulator.behaviour.intercept = lambda call: texts.append((call.role, call.text))
    return texts


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_better_candidate_is_promoted_and_its_holdout_is_then_spent(workspace, api):
    workspace.configure(api=api)
    first = workspace.init()

    run = workspace.experiment("promote")

    assert (run["status"], run["activated"], run["incumbent"]) == ("accepted", True, first["digest"])
    assert (run["evidence"], run["execution"], run["human_learning"]) == (
        "synthetic",
        "simulated",
        "unmeasured",
    )
    assert "error" not in run
    for split in run["splits"].values():
        figures = [split[name] for name in ("expected", "wins", "losses", "mean_delta", "p_value")]
        assert figures == [12, 6, 0, 0.25, 0.015625]
    assert run["usage"]["calls"] == workspace.calls == 48
    active = workspace.json("revision", "show")
    assert (active["generation"], active["digest"], active["instructions"]) == (1, run["candidate"], BETTER)

    again = workspace.experiment("promote", None, BETTER + " Be brief.", exit=4)
    assert (again["error"]["code"], workspace.calls) == ("holdout_consumed", 48)
    assert workspace.json("verify")["verdicts"] == 1


def test_compare_touches_neither_holdout_nor_pointer_and_each_role_sees_only_its_share(workspace):
    workspace.init()
    cases = [{**case, "reference": "THE-REFERENCE"} for case in make_cases()]
    seen = seen_texts(workspace)

    run = workspace.experiment("compare", cases)

    assert (run["status"], run["activated"], list(run["splits"])) == ("accepted", False, ["validation"])
    assert workspace.generation == 0
    everything = "\n".join(text for _, text in seen)
    assert [case["split"] for case in cases if text_of(case) in everything] == ["validation"] * 6
    for role, text in seen:
        assert ("THE-REFERENCE" in text, "Gives a hint." in text) == (role == "judge",) * 2
        assert (BASE in text) == (role == "actor")


def spoiled(spoil, count=1, families=6):
    cases = make_cases(families=families)
    for family in families_of(cases, "validation")[:count]:
        cases = spoil(cases, family)
    return cases


@pytest.mark.parametrize(
    ("cases", "candidate", "reasons"),
    [
        (make_cases(), SAME, ["gain_too_small", "gain_uncertain"]),
        (make_cases(families=5), BETTER, ["too_few_families"]),
        (spoiled(with_regression, families=12), BETTER, ["family_regression"]),
        (spoiled(with_critical_failure), BETTER, ["critical_failed"]),
        (spoiled(with_tie, count=2), BETTER, ["gain_uncertain"]),
    ],
)
def test_a_rejected_validation_names_every_failed_rule_and_spares_the_holdout(
    workspace, cases, candidate, reasons
):
    workspace.init()

    run = workspace.experiment("promote", cases, candidate, exit=1)

    assert (run["reasons"], list(run["splits"])) == (reasons, ["validation"])
    assert [
        rule["reason"] for rule in run["splits"]["validation"]["rules"] if rule["passed"] is False
    ] == reasons
    assert workspace.json("holdout", "status", "--cases", "pack.jsonl")["packs"][0]["available"]
    assert workspace.generation == 0


def test_five_repeats_of_one_case_are_five_calls_and_one_family(workspace):
    workspace.configure("[run]\nrepeats = 5\n")
    workspace.init()

    run = workspace.json("teaching-bench", "--cases", workspace.pack(make_cases(["train"], families=1)))

    assert [run["splits"]["train"][name] for name in ("expected", "families", "score")] == [5, 1, 0.75]
    assert workspace.simulator.books.answered == {"actor": 5, "judge": 5}


def test_copies_of_a_family_count_as_one_and_cannot_buy_a_verdict(workspace):
    workspace.init()
    cases = make_cases(["validation"], families=3)
    copies = [{**case, "id": case["id"] + "-copy", "family": case["family"] + "-copy"} for case in cases]

    run = workspace.experiment("compare", cases + copies, exit=1)

    assert (run["splits"]["validation"]["families"], run["splits"]["validation"]["wins"]) == (3, 3)
    assert any("copies" in note for note in run["notes"])


def test_a_model_that_changes_part_way_gets_no_verdict(workspace):
    workspace.init()
    workspace.simulator.behaviour.intercept = lambda call: (
        Reply(model="newer") if BETTER in call.text else None
    )

    run = workspace.experiment("promote", exit=5)

    assert (run["status"], run["error"]["code"], run["splits"]) == ("paused", "model_changed", {})
    assert workspace.json("runs", "resume", run["id"], exit=5)["error"]["code"] == "model_changed"
    assert workspace.generation == 0


@pytest.mark.parametrize(
    ("reply", "flag"),
    [(Reply.text(""), "empty"), (Reply.text("", finish_reason="content_filter"), "filtered")],
)
def test_an_actor_that_says_nothing_fails_every_criterion_and_is_not_asked_again(workspace, reply, flag):
    workspace.init()
    cases = make_cases(["train"], families=4)
    workspace.simulator.behaviour.intercept = lambda call: reply if text_of(cases[0]) in call.text else None

    train = workspace.json("teaching-bench", "--cases", workspace.pack(cases))["splits"]["train"]

    assert (train["score"], train["arms"][0]["flags"]) == (0.75 * 3 / 4, {flag: 1})
    assert workspace.simulator.books.answered == {"actor": 4, "judge": 3}


def test_large_pack_confirms_a_real_loss_on_fresh_episodes_that_enter_no_score(workspace):
    workspace.configure('[gate]\npolicy = "large-pack"\n')
    workspace.init()

    run = workspace.experiment("promote", spoiled(with_regression, families=12), exit=1)

    split = run["splits"]["validation"]
    assert (run["reasons"], split["expected"], split["mean_delta"]) == (["family_regression"], 24, 2.5 / 12)
    assert split["confirmation_episodes"] >= 40
    assert workspace.calls == 2 * (24 + split["confirmation_episodes"])
    assert split["worst_families"][0]["confirmed_loss"] is True
    assert workspace.json("verify")["ok"]


def test_each_verdict_says_how_many_candidates_the_validation_split_has_seen_even_renamed(workspace):
    workspace.init()
    cases = make_cases(["validation"])
    renamed = [{**case, "id": f"new-{n}", "family": f"new-{n}"} for n, case in enumerate(cases)]
    trials = [
        (cases, BETTER),
        (cases, BETTER + " One."),
        (renamed, BETTER + " Two."),
        (make_cases(seed=3), BETTER),
    ]

    runs = [workspace.experiment("compare", *trial) for trial in trials]

    assert [run["splits"]["validation"]["candidates_seen"] for run in runs] == [0, 1, 2, 0]


def test_a_verdict_reads_at_a_glance(workspace):
    workspace.init()
    cases = spoiled(with_regression, families=12)
    run = workspace.experiment("compare", cases, exit=1)

    lines = [" ".join(line.split()) for line in workspace.run("runs", "show", run["id"]).out.splitlines()]

    assert "FAIL No family regresses 1 of 12 lost no loss" in lines
    assert "pass Mean gain +0.208 at least +0.05" in lines
    assert f"{families_of(cases, 'validation')[0]} 1.00 0.75 -0.25" in lines
    assert lines[-1].startswith("Evidence Synthetic evidence from a simulated provider")


def test_criteria_that_share_an_id_but_not_a_description_are_not_added_up(workspace):
    cases = make_cases("train")
    cases[0]["rubric"][2]["description"] = "Is warm and encouraging."
    workspace.init()

    run = workspace.json("teaching-bench", "--cases", workspace.pack(cases))

    rows = [row for row in run["splits"]["train"]["criteria"] if row["id"] == "tone"]
    assert len(rows) == 2
    assert [row["judged"] for row in rows if row["description"] == "Is warm and encouraging."] == [1]
    assert "Asks the learner a question." in workspace.run("runs", "show", run["id"]).out
