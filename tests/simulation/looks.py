"""What the sequential policy promises, checked on the journal's choices without knowing its schedule."""

from collections import defaultdict


def merged(looks):
    """Each arm's episode scores by family, over all the looks."""
    arms = [defaultdict(list), defaultdict(list)]
    for look in looks:
        for arm, families in zip(arms, look, strict=True):
            for family, scores in families.items():
                arm[family] += scores
    return arms


def status(families, looks, passes):
    """The scenario's candidates are clearly better, worse or broken on a family, so one answer is right.

    `looks` are the grades of each look that was ordered. `passes` judges grades as `strict` does.
    """
    if None in looks[:-1]:
        return "undecided, as a look was built on one with a missing episode"
    if looks[-1] is None:
        return "invalid"
    arms = merged(looks)
    if not passes(arms):
        return "rejected"
    return "accepted" if arms[0].keys() == families else "undecided until every family has run"
