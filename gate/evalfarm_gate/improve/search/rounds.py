"""The search itself, as a generator that yields the work that it needs and is sent the results.

It has no randomness and reads no store. The run, its page and `verify` all rebuild it by sending it the
stored results again, so a change that could alter a step needs a new version in `SearchSpec`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from evalfarm_core.api.search import Stop
from evalfarm_core.errors import BadInput
from evalfarm_core.model.proposals import Unchanged, same_skills, with_proposal
from evalfarm_core.model.revisions import Skill
from evalfarm_gate.improve.search.pool import Candidate, CandidatePool
from evalfarm_gate.improve.search.results import Results, compare

# In standard errors: of the plain gain, or else of the focused one. A mistake inside the search costs
# little, since later rounds only carry a skill that does nothing. A mistaken finalist costs a validation.
_TO_BE_CHECKED = (0, 0)
_TO_BE_COMBINED = (1, 0.25)
_TO_LEAD = (1, 0.4)
_TO_BE_FINALIST = (1.65, 2)
_TO_SKIP_THE_FINAL = 3
_FAILED_ROUNDS_TO_STOP = 3
_FAILED_PROPOSALS_TO_STOP = 6


class Score(NamedTuple):
    """Run these candidates side by side. It is answered with the `Results` of each."""

    purpose: Literal["baseline", "race", "check", "final"]
    round: int
    candidates: tuple[Candidate, ...]
    cases: range
    """Positions in the search's sample of training cases."""


class Maintain(NamedTuple):
    """Update the knowledge from the parent's episodes. It is answered with None."""

    round: int
    parent: Candidate


class Propose(NamedTuple):
    """It is answered with a `Proposed` for each call."""

    round: int
    parent: Candidate
    calls: int


class Proposed(NamedTuple):
    skill: Skill | None
    """None if no reply could be used."""
    aim: str | None


SearchStep = Score | Maintain | Propose
Steps = Generator[SearchStep, Any, None]


class Shape(NamedTuple):
    rounds: int
    proposals: int
    block: int
    """How many cases the baseline and each check run."""

    def rungs(self, entrants: int) -> list[tuple[int, range]]:
        """Successive halving: how many race in each rung, and on which part of the block.

        The last two race to the end of it. A lone entrant has nobody to beat, and goes straight to its check.
        """
        counts = []
        while entrants > 1:
            counts.append(entrants)
            entrants = math.ceil(entrants / 2)
        ends = [math.ceil(self.block / 2**later) for later in reversed(range(len(counts)))]
        return list(zip(counts, map(range, [0, *ends], ends), strict=True))

    def most_episodes_a_round(self) -> int:
        races = (sum(n * len(part) for n, part in self.rungs(each)) for each in range(1, self.proposals + 1))
        return max(races) + 2 * self.block

    def episodes_of_the_final(self) -> int:
        return 2 * 2 * self.block


class Search:
    def __init__(self, shape: Shape, skills: tuple[Skill, ...], can_afford: Callable[[], bool]) -> None:
        """`can_afford` says whether another round would leave enough to test a finalist."""
        self.shape, self._can_afford = shape, can_afford
        self.incumbent = Candidate(0, 0, skills, fate="incumbent")
        self.candidates = [self.incumbent]
        self.pool = CandidatePool(self.incumbent)
        self.leaders: list[Candidate] = []
        """After each finished round."""
        self.stop: Stop | None = None
        self.finalist: Candidate | None = None
        self._latest = range(0)
        """The latest block of cases. The leader has always run it."""

    def steps(self) -> Steps:
        (results,) = yield Score("baseline", 0, (self.incumbent,), self._next_blocks(1))
        self.incumbent.results |= results
        while (stop := self._reason_to_stop()) is None:
            yield from self._round(len(self.leaders) + 1)
            self.leaders.append(self.pool.leader)
        self.stop = stop
        yield from self._final()

    def _reason_to_stop(self) -> Stop | None:
        leader, done = self.pool.leader, len(self.leaders)
        failed = done - leader.round
        if not any(result.lost for result in leader.results.values()):
            return "no_failures"
        if done == self.shape.rounds:
            return "rounds"
        if failed >= _FAILED_ROUNDS_TO_STOP and failed * self.shape.proposals >= _FAILED_PROPOSALS_TO_STOP:
            return "no_gain"
        return "cap" if done and not self._can_afford() else None

    def _round(self, number: int) -> Steps:
        parent, leader = self.pool.next_parent(), self.pool.leader
        yield Maintain(number, parent)
        proposals: Sequence[Proposed] = yield Propose(number, parent, self.shape.proposals)
        entered = [self._enter(number, parent, proposal) for proposal in proposals]
        if entrants := [each for each in entered if each.fate == "racing"]:
            yield from self._race(number, entrants)
            if winner := self._winner(entrants):
                yield from self._check(number, winner)
        if self.pool.leader is leader:
            parent.failed_rounds += 1

    def _enter(self, number: int, parent: Candidate, proposal: Proposed) -> Candidate:
        candidate = Candidate(len(self.candidates), number, parent.skills, parent, aim=proposal.aim)
        candidate.fate = "unusable"
        if proposal.skill:
            candidate.changes = (proposal.skill,)
            try:
                candidate.skills = with_proposal(parent.skills, proposal.skill)
            except BadInput as error:
                candidate.fate = "duplicate" if isinstance(error, Unchanged) else "unusable"
            else:
                candidate.fate = "duplicate" if self._was_tried(candidate.skills) else "racing"
        self.candidates.append(candidate)
        return candidate

    def _was_tried(self, skills: tuple[Skill, ...]) -> bool:
        return any(same_skills(skills, each.skills) for each in self.candidates)

    def _race(self, number: int, entrants: list[Candidate]) -> Steps:
        """The leader does not race, since its results on these cases are known."""
        for count, part in self.shape.rungs(len(entrants)):
            ranked = sorted(entrants, key=_rank)
            entrants = ranked[:count]
            for loser in ranked[count:]:
                loser.fate = "lost_race"
            cases = self._latest[part.start : part.stop]
            found: Sequence[Results] = yield Score("race", number, tuple(entrants), cases)
            for entrant, results in zip(entrants, found, strict=True):
                entrant.results |= results
                entrant.race = compare(entrant.results, self.pool.leader.results)

    def _winner(self, entrants: list[Candidate]) -> Candidate | None:
        """Skills aimed at different patterns often add up, so those that clearly gain join the best."""
        best, *others = sorted(entrants, key=lambda each: (each.fate != "racing", _rank(each)))
        for other in others:
            other.fate = "lost_race"
        if best.race and not best.race.clears(*_TO_BE_CHECKED):
            best.fate = "lost_race"
            return None
        skills, joined = best.skills, {best.changes[0].id: best}
        for other in others:
            (change,) = other.changes
            if other.race and other.race.clears(*_TO_BE_COMBINED) and change.id not in joined:
                with suppress(BadInput):
                    skills = with_proposal(skills, change)
                    joined[change.id] = other
        if self._was_tried(skills):
            return best
        parts = tuple(joined.values())
        for part in parts:
            part.fate = "combined"
        changes = tuple(part.changes[0] for part in parts)
        combined = Candidate(len(self.candidates), best.round, skills, best.parent, changes, parts=parts)
        self.candidates.append(combined)
        return combined

    def _check(self, number: int, winner: Candidate) -> Steps:
        """The best of several noisy scores is biased upward, so no result of the race counts here."""
        leader = self.pool.leader
        old, new = yield Score("check", number, (leader, winner), self._next_blocks(1))
        leader.results |= old
        winner.results, winner.check = dict(new), (check := compare(new, old))
        winner.gain, winner.variance = leader.gain + check.gain.value, leader.variance + check.gain.error**2
        leads = check.clears(*_TO_LEAD)
        winner.fate = "led" if leads else "failed_check"
        # One that gains about as much as it loses is kept too: a later proposal may mend what it broke.
        if leads or check.gain.value >= -check.gain.error / 2:
            self.pool.add(winner, leads=leads)

    def _final(self) -> Steps:
        """A chain of narrow wins can be luck, so a doubtful leader is run against the incumbent again."""
        leader = self.pool.leader
        if leader is self.incumbent:
            return
        if leader.gain <= _TO_SKIP_THE_FINAL * math.sqrt(leader.variance):
            old, new = yield Score("final", len(self.leaders), (self.incumbent, leader), self._next_blocks(2))
            if not compare(new, old).clears(*_TO_BE_FINALIST):
                leader.fate = "failed_final"
                return
        leader.fate, self.finalist = "finalist", leader

    def _next_blocks(self, count: int) -> range:
        self._latest = range(self._latest.stop, self._latest.stop + count * self.shape.block)
        return self._latest


def _rank(candidate: Candidate) -> tuple[float, int]:
    return (-candidate.race.focused.value if candidate.race else 0), candidate.number
