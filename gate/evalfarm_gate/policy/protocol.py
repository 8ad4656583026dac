"""What a gate policy is. A policy tests a split in looks: it orders pairs, reads them all, and goes on."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from evalfarm_core.model.goals import DEFAULT_MARGIN, Goal
from evalfarm_gate.policy.decision import Decision
from evalfarm_gate.policy.evidence import Evidence

FamilySizes = Mapping[str, int]
"""The number of cases in each family of a split."""


@dataclass(frozen=True)
class Terms:
    """What a run froze that its policy depends on."""

    repeats: int = 1
    seed: str = ""
    """Decides every random choice, so that `verify` can make the same ones."""
    goal: Goal = "better"
    margin: float = DEFAULT_MARGIN
    batch: bool = False
    """A look through a batch API may take a day, so there should be few."""


class Look(NamedTuple):
    """Pairs to run on both arms, as one order."""

    pairs: Mapping[str, range] | None = None
    """For each family, which of its pairs: pair k of a family of n cases is a fresh run of case k mod n.
    None stands for every case of the split, `Terms.repeats` times."""
    scored: bool = True
    """False for families that were chosen by their results. In the scores they would bias the gain.
    Such looks come after all the scored ones."""
    confirmation: bool = False
    """Whole repeats that are reported as a confirmation, apart from the split's own episodes."""


Looks = Generator[Look, Evidence, Decision]


class PackShape(NamedTuple):
    """A split as `plan` sees it."""

    family_sizes: tuple[int, ...]
    criteria: int
    critical: int
    """Both are means for a case."""


class Forecast(NamedTuple):
    """For one split. Episodes count both arms."""

    chance: float
    first_episodes: int
    later_episodes: int
    """Expected in the looks after the first, for a split that passes."""
    most_later_episodes: int
    """No outcome needs more."""
    assumptions: tuple[str, ...]


class GatePolicy(Protocol):
    """One version of one policy, bound to a run's terms.

    A policy is pure: the same terms, sizes and evidence always give the same looks and the same decision,
    in every later release too, because `verify` derives stored verdicts again. A change that could alter
    either is registered as a new rules version beside the old one.
    """

    @property
    def terms(self) -> Terms: ...

    def test(self, sizes: FamilySizes) -> Looks:
        """Yield each look, receive its complete evidence, and return the decision.

        It yields at least one look and finitely many, none of them empty. It is never shown part of a
        look, and never accepts a split of which a family has not been run.
        """

    def forecast(self, shape: PackShape, gain: float) -> Forecast:
        """Simulate `test` for a candidate with this true gain. The same arguments give the same answer."""


def advance(
    policy: GatePolicy, sizes: FamilySizes, evidence: Iterable[Evidence]
) -> tuple[list[Look], Decision | None]:
    """Every look that the policy orders on this evidence, and its decision if it has made one.

    Without a decision, the last look is the one to run next. Evidence that is not what the policy
    ordered raises ValueError, so that an untested family can never pass.
    """
    test = policy.test(sizes)
    looks, decision = [next(test)], None
    for found in evidence:
        if decision is not None or not _answers(found, looks[-1]):
            raise ValueError("the evidence does not hold the pairs that the policy ordered")
        try:
            looks.append(test.send(found))
        except StopIteration as end:
            decision = end.value
    return looks, decision


def _answers(evidence: Evidence, look: Look) -> bool:
    if look.pairs is None:
        return True
    found = {name: family.pairs for name, family in evidence.families.items()}
    return found == {name: len(pairs) for name, pairs in look.pairs.items()}
