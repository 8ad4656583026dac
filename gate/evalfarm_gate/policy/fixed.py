"""The two policies that run every case in their first look: `strict` and `large-pack`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from evalfarm_gate.policy import rules
from evalfarm_gate.policy.confirmation import loss_confirmed, pairs_wanted
from evalfarm_gate.policy.decision import decision_on
from evalfarm_gate.policy.evidence import Evidence, Tally
from evalfarm_gate.policy.goals import MeanTest
from evalfarm_gate.policy.notes import noise_note
from evalfarm_gate.policy.protocol import FamilySizes, Forecast, Look, Looks, PackShape, Terms
from evalfarm_gate.policy.rules import Rule


@dataclass(frozen=True)
class Strict:
    """One look. No family may lose, and the candidate may fail no critical criterion."""

    terms: Terms

    def test(self, sizes: FamilySizes) -> Looks:
        evidence = yield Look()
        tally = _tally(evidence, self.terms)
        mean = _mean_test(tally, self.terms)
        return decision_on(evidence, mean, self._rules(tally), [noise_note(evidence, tally, gained=mean.met)])

    def forecast(self, shape: PackShape, gain: float) -> Forecast:
        from evalfarm_gate.policy import simulation  # numpy is slow to import, and only `plan` needs it.

        return simulation.forecast_fixed(shape, self.terms, gain, lambda tally: _all_pass(self._rules(tally)))

    def _rules(self, tally: Tally) -> list[Rule]:
        return [*_gain_rules(tally, self.terms), rules.no_loss(tally), rules.no_critical_failure(tally)]


@dataclass(frozen=True)
class LargePack:
    """Allows for noise. If every other rule passes, a second look tests each losing family afresh."""

    terms: Terms

    def test(self, sizes: FamilySizes) -> Looks:
        evidence = yield Look()
        tally = _tally(evidence, self.terms)
        confirmed: dict[str, bool] = {}
        if tally.losses and self._passes_unless_confirmed(tally):
            wanted = pairs_wanted(evidence)
            in_whole_repeats = {name: range(pairs + -pairs % sizes[name]) for name, pairs in wanted.items()}
            fresh = yield Look(in_whole_repeats, scored=False, confirmation=True)
            confirmed = {name: loss_confirmed(fresh.families[name], len(wanted)) for name in wanted}
        rows = self._rules(tally, sum(confirmed.values()) if confirmed else None)
        return decision_on(evidence, _mean_test(tally, self.terms), rows, [], confirmed)

    def forecast(self, shape: PackShape, gain: float) -> Forecast:
        from evalfarm_gate.policy import simulation

        return simulation.forecast_confirming(shape, self.terms, gain, self._passes_unless_confirmed)

    def _passes_unless_confirmed(self, tally: Tally) -> bool:
        return _all_pass(self._rules(tally, confirmed=0))

    def _rules(self, tally: Tally, confirmed: int | None) -> list[Rule]:
        return [
            *_gain_rules(tally, self.terms),
            rules.no_confirmed_loss(tally, confirmed),
            rules.no_more_critical_failures(tally),
        ]


def _tally(evidence: Evidence, terms: Terms) -> Tally:
    return evidence.tally(lambda _, pairs: pairs / terms.repeats)


def _mean_test(tally: Tally, terms: Terms) -> MeanTest:
    return MeanTest(tally, terms.goal, terms.margin)


def _gain_rules(tally: Tally, terms: Terms) -> list[Rule]:
    return [rules.enough_families(tally.families), *_mean_test(tally, terms).rules()]


def _all_pass(rows: Iterable[Rule]) -> bool:
    return all(row.passed for row in rows)
