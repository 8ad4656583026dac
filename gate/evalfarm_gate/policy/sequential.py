"""The `sequential` policy: it stops as soon as it knows, and spends extra pairs only where it is in doubt."""

from __future__ import annotations

import math
from collections.abc import Generator
from dataclasses import dataclass
from fractions import Fraction

from evalfarm_gate.policy import rules, suspects
from evalfarm_gate.policy.decision import Decision, decision_on
from evalfarm_gate.policy.evidence import Evidence, Tally
from evalfarm_gate.policy.goals import MeanTest, reach
from evalfarm_gate.policy.protocol import FamilySizes, Forecast, Look, Looks, PackShape, Terms
from evalfarm_gate.policy.rules import CRITICAL_MARGIN, LEVEL, MIN_FAMILIES, MIN_GAIN, Rule
from evalfarm_gate.policy.schedule import Schedule
from evalfarm_gate.policy.statistics import significant, t_quantile

_EARLY_CRITICAL_LEVEL = Fraction(1, 500)
_LAST_CRITICAL_LEVEL = Fraction(1, 100)
_CRITICAL_EXCESS_RULED_OUT = 0.05
_CRITICAL_ERRORS = 2.3
_UNSEEN_CRITICAL_FAILURES = 2
_CAUTIOUS_LEVEL = Fraction(1, 200)
_PAIRS_TO_BE_BOLD = 100


@dataclass(frozen=True)
class Sequential:
    """First, growing looks settle the mean and the critical criteria. Then doubtful families get more."""

    terms: Terms

    def test(self, sizes: FamilySizes) -> Looks:
        split = _Split(Schedule(sizes, self.terms), self.terms)
        if (yield from split.settle_the_mean()):
            yield from split.settle_the_families()
        return split.decision()

    def forecast(self, shape: PackShape, gain: float) -> Forecast:
        from evalfarm_gate.policy import simulation  # numpy is slow to import, and only `plan` needs it.

        schedule = Schedule({str(number): size for number, size in enumerate(shape.family_sizes)}, self.terms)
        first, scored = (sum(schedule.pairs_after(schedule.steps[n]).values()) for n in (0, -1))
        most = scored + suspects.most_pairs(len(shape.family_sizes), batch=self.terms.batch)
        return simulation.forecast_by_playing(self, shape, gain, first_pairs=first, most_pairs=most)


class _Split:
    """The state of the policy on one split. Each outcome is None until it is settled."""

    def __init__(self, schedule: Schedule, terms: Terms) -> None:
        self._schedule, self._terms = schedule, terms
        self._families = len(schedule.sizes)
        # Bonferroni's correction, which holds for the exact sign test as well as for Student's bound.
        self._level = LEVEL / sum(step.accepting for step in schedule.steps)
        self._scored = self._everything = Evidence()
        self._looks = 0
        self._goal_met: bool | None = None
        self._critical_passed: bool | None = None
        self._broken: set[str] = set()
        self._in_doubt: list[str] | None = None
        self._mean: MeanTest

    def settle_the_mean(self) -> Generator[Look, Evidence, bool]:
        """Whether every rule has passed so far."""
        shown = False
        for step in self._schedule.steps:
            before = self._scored
            yield from self._run(self._schedule.look_for(step))
            self._scored = self._everything
            tally = self._scored.tally(lambda name, pairs: min(pairs, self._schedule.sizes[name]))
            self._mean = MeanTest(tally, self._terms.goal, self._terms.margin, self._level)
            last = step == self._schedule.steps[-1] or self._never_varies(before)
            # Once an accepting look has shown the goal, a later one may accept at no cost to the error rate.
            shown = shown or ((step.accepting or last) and self._mean.met)
            if shown and self._mean.met:
                self._goal_met = True
            else:
                self._goal_met = False if last or self._out_of_reach(tally) else None
            self._critical_passed = self._critical(tally, last=last)
            if self._broken or False in (self._goal_met, self._critical_passed):
                return False
            if self._goal_met and self._critical_passed:
                break
        return True

    def settle_the_families(self) -> Generator[Look, Evidence, None]:
        screen = suspects.Screen(self._scored, float(self._mean.tally.gain))
        for this in suspects.rounds(self._families, batch=self._terms.batch):
            if self._broken or not (more := screen.next_pairs(self._everything, this)):
                break
            yield from self._run(self._schedule.look(more, scored=False))
        self._in_doubt = screen.in_doubt(self._everything)

    def decision(self) -> Decision:
        tally = self._mean.tally
        rows = [rules.enough_families(self._families), *self._goal_rules(), self._family_rule()]
        rows.append(self._critical_rule())
        run_again = {
            name: name in self._broken
            for name, family in self._everything.families.items()
            if name in self._broken or (family.pairs > self._scored.families[name].pairs and family.gain < 0)
        }
        settled = self._goal_met is not None
        return decision_on(
            self._scored, self._mean, rows, self._notes(), run_again, advise=settled
        ).model_copy(update={"stopped_early": tally.families < self._families, "looks": self._looks})

    def _run(self, look: Look) -> Generator[Look, Evidence, None]:
        found = yield look
        self._looks += 1
        self._everything += found
        families = self._everything.families
        self._broken = {
            name for name in found.families if suspects.loss_confirmed(families[name], self._families)
        }

    def _never_varies(self, before: Evidence) -> bool:
        """Whether running every case again changed no result, so that more of the same would be wasted."""
        sizes, now = self._schedule.sizes, self._scored
        return (
            len(before.families) == len(sizes)
            and all(
                sizes[name] <= family.pairs < now.families[name].pairs
                and before.delta(family) == now.delta(now.families[name])
                for name, family in before.families.items()
            )
            and before.tally().critical_excess == self._mean.tally.critical_excess
        )

    def _out_of_reach(self, tally: Tally) -> bool:
        """Whether even an upper bound on the gain would not meet the goal.

        Stopping for this reason can only turn a pass into a rejection, so it costs power and never validity.
        """
        sizes, margin = self._schedule.sizes, self._terms.margin
        all_cases = len(sizes) ** 2 / math.fsum(1 / size for size in sizes.values())
        bold = self._terms.goal == "better" and tally.pairs >= _PAIRS_TO_BE_BOLD
        errors = t_quantile(tally.families, 1 - (LEVEL if bold else _CAUTIOUS_LEVEL))
        # The rule of three: so many of the cases not yet run could be outright wins, with none seen so far.
        not_yet_seen = 3 / tally.cases - 3 / all_cases
        best = round(
            float(tally.gain) + max(errors * math.sqrt(tally.variance / tally.families), not_yet_seen), 9
        )
        if best >= float(MIN_GAIN):
            return False
        if self._terms.goal == "better":
            return True
        # Wait until the verdict can say whether the candidate is worse or the pack too small.
        explained = tally.families == len(sizes) or self._mean.finding == "worse"
        return explained and best - reach(0, len(sizes), all_cases, margin) <= -margin

    def _critical(self, tally: Tally, *, last: bool) -> bool | None:
        worse, better, excess = tally.critical_worse, tally.critical_better, tally.critical_excess
        if significant(worse, better, _LAST_CRITICAL_LEVEL if last else _EARLY_CRITICAL_LEVEL):
            return False
        if last:
            return excess <= CRITICAL_MARGIN
        unseen = _UNSEEN_CRITICAL_FAILURES if self._scored.has_critical else 0
        error = math.sqrt(worse + better + unseen) / tally.pairs
        ruled_out = excess + _CRITICAL_ERRORS * error < _CRITICAL_EXCESS_RULED_OUT
        return True if ruled_out and rules.no_more_critical_failures(tally).passed else None

    def _goal_rules(self) -> list[Rule]:
        """Where another rule ended the split first, a rule that had not yet passed has not failed either."""
        if self._goal_met is not None:
            return self._mean.rules()
        return [rule.model_copy(update={"passed": rule.passed or None}) for rule in self._mean.rules()]

    def _family_rule(self) -> Rule:
        tally = self._mean.tally
        if self._broken or self._in_doubt is not None:
            return rules.no_confirmed_loss(tally, len(self._broken))
        return rules.no_confirmed_loss(tally, None).model_copy(update={"passed": None})

    def _critical_rule(self) -> Rule:
        return rules.no_more_critical_failures(self._mean.tally).model_copy(
            update={
                "passed": self._critical_passed,
                "threshold": f"at most {float(CRITICAL_MARGIN):+}, and no significant rise",
            }
        )

    def _notes(self) -> list[str]:
        notes, seen = [], self._mean.tally.families
        if seen < self._families:
            notes.append(
                f"Stopped early, after {seen:,} of {self._families:,} families, as a pass was out of reach. "
                "The figures describe that random sample."
            )
        if self._in_doubt and not self._broken:
            notes.append(
                f"The extra pairs left {len(self._in_doubt):,} of {self._families:,} families "
                "neither cleared nor confirmed as a loss."
            )
        if self._terms.repeats > 1 and self._families >= MIN_FAMILIES:
            notes.append("The sequential policy chooses how often each case runs, so repeats had no effect.")
        return notes
