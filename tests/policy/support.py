"""Puts evidence through a policy as a run does."""

from collections import Counter
from typing import NamedTuple

from evalfarm_gate.policy import RULES_VERSION, Decision, Evidence, Grade, Pair, Terms, advance, find_policy


def policy(name, version=RULES_VERSION, **terms):
    return find_policy(name, version, Terms(**terms))


def decide(name, pairs, confirmation=(), cases=None, **terms):
    """None if the policy wants another look. Each family has one case, unless `cases` says otherwise."""
    sizes = cases or {pair.family: 1 for pair in pairs}
    looks = [Evidence.of(each) for each in ([pairs, confirmation] if confirmation else [pairs])]
    return advance(policy(name, **terms), sizes, looks)[1]


def confirmation_needed(name, pairs, cases, **terms):
    """The repeats that the second look gives each family."""
    looks, decision = advance(policy(name, **terms), cases, [Evidence.of(pairs)])
    return {} if decision else {family: len(run) // cases[family] for family, run in looks[-1].pairs.items()}


class Played(NamedTuple):
    decision: Decision
    looks: list

    @property
    def pairs(self):
        return Counter(name for look in self.looks for name, run in look.pairs.items() for _ in run)


def play(name, pack, **terms):
    """`pack` gives each family's cases as (before, after) of four criteria, which never vary.

    A third member marks a critical failure by the candidate.
    """
    chosen = policy(name, **terms)
    test, looks = chosen.test({family: len(cases) for family, cases in pack.items()}), []
    look = next(test)
    while True:
        looks.append(look)
        wanted = look.pairs or {family: range(len(pack[family]) * chosen.terms.repeats) for family in pack}
        drawn = [(family, pack[family][k % len(pack[family])]) for family, run in wanted.items() for k in run]
        pairs = [
            Pair(family, Grade(case[0], 4, False), Grade(case[1], 4, len(case) > 2)) for family, case in drawn
        ]
        try:
            look = test.send(Evidence.of(pairs))
        except StopIteration as end:
            return Played(end.value, looks)
