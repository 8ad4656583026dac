"""The rule behind `model_changed`, on the names alone."""

from types import SimpleNamespace

import pytest

from evalfarm_core.model.roles import Model
from evalfarm_gate.scoring.served import SameModels

ONE = Model(provider="p", api="openai", base_url="http://127.0.0.1", name="a")
OTHER = ONE.model_copy(update={"name": "b"})
ALIASED = ONE.model_copy(update={"served_as": ("a", "a-2026")})


def holds(actors, served, judges=("j",), **terms):
    order = SimpleNamespace(arms=[SimpleNamespace(actor=actor) for actor in actors], models={"judge": ONE})
    marking = SimpleNamespace(results=SimpleNamespace(order=order), actor_models=served, judge_models=judges)
    return SameModels(**terms).holds([marking])


@pytest.mark.parametrize(
    ("actors", "served", "expected"),
    [
        ((ONE, OTHER), (["a"], ["b"]), True),
        ((ONE, OTHER), (["a"], ["b", "c"]), False),
        ((ONE, ONE), (["a"], ["b"]), False),
        ((ONE, ONE), (["a", ""], ["a", " "]), True),
        ((ALIASED, ALIASED), (["a"], ["a-2026"]), True),
        ((ALIASED, ALIASED), (["a"], ["a-2027"]), False),
    ],
)
def test_each_actor_that_is_asked_for_is_served_under_one_name(actors, served, expected):
    assert holds(actors, served) is expected


def test_both_arms_have_one_judge():
    assert not holds((ONE, OTHER), (["a"], ["b"]), judges=["j", "k"])


@pytest.mark.parametrize(
    ("candidate", "judge", "expected"), [("b", "j", True), ("c", "j", False), ("b", "k", False)]
)
def test_the_holdout_has_the_models_that_validation_had(candidate, judge, expected):
    arms = [SimpleNamespace(served=["a"]), SimpleNamespace(served=["b"])]
    validation = SimpleNamespace(arms=arms, judge_models=["j"])

    assert holds((ONE, OTHER), (["a"], [candidate]), [judge], earlier=validation) is expected


def test_a_run_under_the_first_rules_keeps_its_verdict():
    assert not holds((ONE, ONE), (["a", ""], ["a"]), rules_version=1)
    assert holds(
        (ONE, ONE), (["a"], ["a"]), ["k"], rules_version=1, earlier=SimpleNamespace(judge_models=["j"])
    )
