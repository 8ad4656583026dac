"""The candidates of a search, and the pool of those that it may build on."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from evalfarm_core.api.search import Fate
from evalfarm_core.model.revisions import Skill
from evalfarm_gate.improve.search.results import CandidateComparison, CaseResult, family_scores


@dataclass(eq=False)
class Candidate:
    number: int
    """0 is the incumbent."""
    round: int
    skills: tuple[Skill, ...]
    parent: Candidate | None = None
    changes: tuple[Skill, ...] = ()
    """What it changes in its parent's skills: one proposal, or several combined."""
    aim: str | None = None
    """The id of the pattern that its proposer was aimed at."""
    parts: tuple[Candidate, ...] = ()
    """The proposals that it combines."""
    fate: Fate = "racing"
    results: dict[str, CaseResult] = field(default_factory=dict)
    """The latest on each case that it has run."""
    race: CandidateComparison | None = None
    check: CandidateComparison | None = None
    """Its comparison, on fresh draws, with the candidate that led at the time."""
    gain: float = 0
    """Over the incumbent: the sum of the checks that lead to it."""
    variance: float = 0
    """The variance of `gain`."""
    failed_rounds: int = 0
    """Rounds that built on it and gained nothing."""

    def lineage(self) -> list[Candidate]:
        """From the incumbent to this one."""
        return [*self.parent.lineage(), self] if self.parent else [self]


class CandidatePool:
    """The leader, and every other checked candidate that still leads on some family."""

    def __init__(self, incumbent: Candidate) -> None:
        self.leader = incumbent
        self.members = [incumbent]

    def add(self, candidate: Candidate, *, leads: bool) -> None:
        self.leader = candidate if leads else self.leader
        self.members.append(candidate)
        led = self.families_led()
        self.members = [each for each in self.members if each is self.leader or led[each]]

    def families_led(self) -> Counter[Candidate]:
        """Where a member has not run, its nearest ancestor's score stands in. Ties go to the leader."""
        scores = cache(lambda candidate: family_scores(candidate.results))
        best: dict[str, tuple[float, Candidate]] = {}
        for member in sorted(self.members, key=lambda each: (each is not self.leader, -each.gain)):
            profile = {name: score for each in member.lineage() for name, score in scores(each).items()}
            for family, score in profile.items():
                if family not in best or score > best[family][0]:
                    best[family] = score, member
        return Counter(member for _, member in best.values())

    def next_parent(self) -> Candidate:
        """The leader, unless it has just failed and another line of descent has not had its turn."""
        ancestors = self.leader.lineage()
        others = [
            each
            for each in self.members
            if each not in ancestors and each.failed_rounds < self.leader.failed_rounds
        ]
        return max(others, key=self.families_led().__getitem__) if others else self.leader
