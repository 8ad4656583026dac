"""Scores and verdicts worked out a second time, from the journal's choices and the documented rules."""

import json
from collections import defaultdict
from fractions import Fraction
from math import comb
from statistics import mean

from tests.simulation import looks
from tests.simulation.models import told_to

LEVEL = MIN_GAIN = Fraction(1, 20)
MIN_FAMILIES = 6


def reply_in(execution):
    return json.loads(execution["conversations"][-1][-1]["content"])


def grades(mirror, order_digest):
    """For each arm, each family's episode scores; or None if any is missing.

    An episode's arm is read from what the actor was told, so that the order's numbering is not trusted.
    """
    order = mirror.get(order_digest)
    chosen, found = mirror.chosen.get((order["run"], order["number"]), {}), defaultdict(list)
    for (episode, step), choice in sorted(chosen.items()):
        if choice.is_last:
            marks, told = choice.body["marks"], reply_in(chosen[episode, step - 1].body)["told"]
            score = Fraction(sum(mark["passed"] for mark in marks), len(marks))
            found[told, choice.body["case_id"]].append(score)
    arms = [defaultdict(list) for _ in order["arms"]]
    for arm, families in zip(order["arms"], arms, strict=True):
        for case, repeats in mirror.cases(order_digest):
            if len(scores := found[_instructions(mirror.get(arm["revision"])), case["id"]]) != repeats:
                return None
            families[case["family"]] += scores
    return arms


def _instructions(revision):
    skills = (f"## {skill['title']}\n\n{skill['instructions']}" for skill in revision.get("skills", ()))
    return told_to(revision.get("model", {}).get("model", "actor"), "\n\n".join([revision["base"], *skills]))


def score(families):
    return mean(map(mean, families.values()))


def passes(policy, arms, fresh):
    """Whether a whole paired split passes. `fresh` are the grades of its confirmation, if it had one."""
    incumbent, candidate = arms
    gains = {family: mean(candidate[family]) - mean(incumbent[family]) for family in incumbent}
    losing = [family for family, gain in gains.items() if gain < 0]
    if len(gains) < MIN_FAMILIES or mean(gains.values()) < MIN_GAIN or _chance(gains.values()) > LEVEL:
        return False
    if not losing or policy == "strict" or not fresh:
        return not losing
    losses = ([a - b for a, b in zip(fresh[0][name], fresh[1][name], strict=True)] for name in losing)
    return all(len(each) >= 20 and _chance(each) > LEVEL / len(losing) for each in losses)


def status(mirror, state):
    """The only verdict that the run's evidence allows."""
    spec = mirror.get(state["spec"])
    if spec["policy"] == "sequential" and "validation" in spec["splits"]:
        return _sequential_status(mirror, state, spec)
    stages = {stage["name"]: stage["order"] for stage in state["stages"]}
    graded = {name: grades(mirror, order) for name, order in stages.items() if mirror.get(order).get("arms")}
    unanswered = (
        not mirror.chosen.get((spec["id"], mirror.get(stages[name])["number"]))
        for name in stages.keys() - graded
    )
    if None in graded.values() or any(unanswered):
        return "invalid"
    if spec["kind"] in ("teaching-bench", "rejudge"):
        return "completed"
    for split in ("validation", "holdout") if "holdout" in spec["splits"] else ("validation",):
        if split not in graded:
            return f"undecided without {split}"
        if not passes(spec["policy"], graded[split], graded.get(f"{split}-confirmation")):
            return "rejected"
    return "accepted"


def _sequential_status(mirror, state, spec):
    for split in ("validation", "holdout") if "holdout" in spec["splits"] else ("validation",):
        families = {case["family"] for case, _ in mirror.cases(spec["splits"][split])}
        graded = [grades(mirror, each["order"]) for each in state["stages"] if each["name"].startswith(split)]
        if not graded:
            return f"undecided without {split}"
        if (found := looks.status(families, graded, lambda arms: passes("strict", arms, None))) != "accepted":
            return found
    return "accepted"


def _chance(differences):
    signs = [each > 0 for each in differences if each]
    return Fraction(sum(comb(len(signs), n) for n in range(sum(signs), len(signs) + 1)), 2 ** len(signs))
