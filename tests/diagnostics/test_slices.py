"""Weights, --by, --where and --repeats, through the command line."""

import itertools
import json
from fractions import Fraction

import pytest

from evalfarm import Client
from evalfarm_core.errors import BadInput
from evalfarm_core.model.cases import Case
from evalfarm_core.model.selection import as_conditions, selector
from evalfarm_gate.policy import Pair
from evalfarm_gate.scoring.grades import grade_of
from evalfarm_simulator import Reply
from tests.policy.support import decide
from tests.support.packs import BETTER, make_cases, text_of


def weighted_cases(splits=("train", "validation", "holdout")):
    """BASE fails only the last criterion, which weighs 9 of 12 in the first two families of each split."""
    cases = make_cases(splits)
    for number, case in enumerate(cases):
        heavy = number % 6 < 2
        case["domain"] = "geometry" if heavy else "algebra"
        case["metadata"] = {"tags": ["hard", "new"]} if heavy else {}
        case["rubric"][-1]["weight"] = 9 if heavy else 1
    return cases


def test_a_weighted_gain_of_exactly_the_threshold_passes():
    def grade(weights, passed):
        case = make_cases("train", 1)[0]
        rubric = [{**row, "weight": weight} for row, weight in zip(case["rubric"], weights, strict=True)]
        return grade_of(Case.model_validate({**case, "rubric": rubric}).rubric, passed)

    def reasons(weights):
        before, after = grade(weights, [True] * 3 + [False]), grade(weights, [True] * 4)
        return decide("strict", [Pair(str(n), before, after) for n in range(6)]).reasons

    assert Fraction(*grade((0.1, 0.2, 0.3, 0.4), [True, True, False, False])[:2]) == Fraction(3, 10)
    assert reasons((0.1, 0.2, 1.6, 0.1)) == ()
    assert reasons((0.1, 0.2, 1.6001, 0.1)) == ("gain_too_small",)


def test_weights_reach_scores_slices_and_exports_but_no_sealed_holdout_is_sliced(workspace):
    workspace.init()
    run = workspace.experiment("promote", weighted_cases())
    assert run["splits"]["validation"]["mean_delta"] == pytest.approx((2 * 0.75 + 4 * 0.25) / 6)
    assert "slices" not in run["splits"]["validation"]

    splits = workspace.json("runs", "show", run["id"], "--by", "domain")["splits"]
    figures = ("value", "episodes", "families", "incumbent_score", "mean_delta", "interval", "wins")
    assert [[each[name] for name in figures] for each in splits["validation"]["slices"]] == [
        ["algebra", 8, 4, 0.75, 0.25, [0.25, 0.25], 4],
        ["geometry", 4, 2, 0.25, 0.75, [0.75, 0.75], 2],
    ]
    assert "slices" not in splits["holdout"]
    tagged = workspace.json("runs", "show", run["id"], "--by", "metadata.tags")["splits"]["validation"]
    assert {each["value"]: each["cases"] for each in tagged["slices"]} == {None: 4, "hard": 2, "new": 2}
    shown = workspace.run("runs", "show", run["id"], "--by", "domain", "--markdown", "comment.md").out
    assert "geometry 2 4 0.250 1.000 +0.750 +0.750 to +0.750" in " ".join(shown.split())
    assert "| geometry | 2 | 4 |" in (workspace.folder / "comment.md").read_text(encoding="utf-8")
    assert (
        "metadata.level"
        in workspace.json("runs", "show", run["id"], "--by", "level", exit=2)["error"]["message"]
    )

    episodes = map(json.loads, workspace.run("runs", "export", run["id"]).out.splitlines()[1:])
    found = {(each["score"], each["marks"][-1]["weight"]) for each in episodes if each["arm"] == "incumbent"}
    assert found == {(0.25, 9), (0.75, 1)}
    assert workspace.json("verify")["verdicts"] == 1


def test_a_partial_run_says_so_everywhere_and_shows_the_cases_whose_repeats_disagree(workspace):
    workspace.init()
    cases, replies = weighted_cases(), itertools.cycle([Reply.text("No."), None])
    workspace.simulator.behaviour.intercept = lambda call: (
        next(replies) if call.role == "actor" and text_of(cases[0]) in call.text else None
    )
    words = ("--cases", workspace.pack(cases), "--where", "domain=geometry", "--repeats", 3)

    plan = workspace.json("plan", "teaching-bench", *words)
    run = workspace.json("teaching-bench", *words, "--junit", "report.xml", "--markdown", "report.md")

    train = run["splits"]["train"]
    assert (run["partial"], run["where"], train["expected"], train["families"]) == (
        True,
        ["domain=geometry"],
        6,
        2,
    )
    assert plan["calls"] == run["usage"]["calls"] == 12
    assert train["unstable_cases"] == 1
    assert train["most_unstable"][0]["case_id"] == cases[0]["id"]
    assert train["most_unstable"][0]["criteria"] == ["hint", "tone"]
    said = [path.read_text(encoding="utf-8") for path in workspace.folder.glob("report.*")]
    said += [workspace.run("runs", "show", run["id"]).out, workspace.run("runs", "list").out]
    said += [workspace.run("runs", "export", run["id"], "--format", form).out for form in ("csv", "html")]
    assert ["partial" in text for text in said] == [True] * 6
    assert "Repeats disagree in 1 case" in said[2]
    assert run["id"] not in workspace.run("bench", "--json").out
    assert workspace.json("verify")["ok"]


def test_a_partial_run_never_promotes_and_never_matches_a_holdout(workspace):
    workspace.init()
    cases = weighted_cases()
    pack, gate = workspace.pack(cases), workspace.serve(working=False)
    with Client(gate.url, gate.token("admin")) as client:
        for extra in ({"where": {"domain": "algebra"}}, {"repeats": 2}):
            with pytest.raises(BadInput, match="can never promote"):
                client.submit("promote", pack, instructions=BETTER, **extra)
        with pytest.raises(BadInput, match="No validation case has id=") as refusal:
            client.submit("compare", pack, instructions=BETTER, where=f"id={cases[-1]['id']}")
        assert refusal.value.message.count("holdout") == 1
        with pytest.raises(BadInput, match='Did you mean "geometry"'):
            client.submit("teaching-bench", pack, where=["domain=geometri"])
    assert workspace.calls == 0


@pytest.mark.parametrize(
    ("where", "matches"),
    [
        (["domain=a", "domain=b"], True),
        (["domain=a", "metadata.level=4"], False),
        ({"metadata.level": 3, "metadata.new": True}, True),
        ("metadata.tags= x=y", True),
        ("metadata.source.book=Euclid", True),
        ("metadata.level.deeper=3", False),
    ],
)
def test_conditions(where, matches):
    metadata = {"level": 3, "new": True, "tags": ["x=y", "z"], "source": {"book": "Euclid"}}
    case = Case.model_validate({**make_cases("train", 1)[0], "domain": "a", "metadata": metadata})
    assert selector(as_conditions(where))(case) is matches
