"""Puts evidence through a policy as a run does."""

from evalfarm_gate.policy import RULES_VERSION, Evidence, Terms, advance, find_policy


def policy(name, **terms):
    return find_policy(name, RULES_VERSION, Terms(**terms))


def decide(name, pairs, confirmation=(), cases=None, **terms):
    """None if the policy wants another look. Each family has one case, unless `cases` says otherwise."""
    sizes = cases or {pair.family: 1 for pair in pairs}
    looks = [Evidence.of(each) for each in ([pairs, confirmation] if confirmation else [pairs])]
    return advance(policy(name, **terms), sizes, looks)[1]


def confirmation_needed(name, pairs, cases, **terms):
    """The repeats that the second look gives each family."""
    looks, decision = advance(policy(name, **terms), cases, [Evidence.of(pairs)])
    return {} if decision else {family: len(run) // cases[family] for family, run in looks[-1].pairs.items()}
