"""A pack with known pass rates, on which any policy can be played look by look."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalfarm_gate.policy.decision import Decision
from evalfarm_gate.policy.evidence import Evidence, Family
from evalfarm_gate.policy.pack_model import Counts, Floats
from evalfarm_gate.policy.protocol import GatePolicy, Look


class Played(NamedTuple):
    decision: Decision
    pairs: int
    looks: int


@dataclass(frozen=True)
class SimulatedPack:
    """Each arm's chance of meeting a criterion, by family, case and criterion.

    A family with more cases than the arrays have goes round them again. The first `critical` criteria
    are the critical ones.
    """

    sizes: Counts
    incumbent: Floats
    candidate: Floats
    critical: int

    def play(self, policy: GatePolicy, rng: np.random.Generator) -> Played:
        test = policy.test({str(number): size for number, size in enumerate(self.sizes.tolist())})
        look, pairs, looks = next(test), 0, 0
        while True:
            evidence = self._run(look, policy.terms.repeats, rng)
            pairs += sum(family.pairs for family in evidence.families.values())
            looks += 1
            try:
                look = test.send(evidence)
            except StopIteration as end:
                return Played(end.value, pairs, looks)

    def _run(self, look: Look, repeats: int, rng: np.random.Generator) -> Evidence:
        wanted = look.pairs or {str(n): range(size * repeats) for n, size in enumerate(self.sizes.tolist())}
        numbers, firsts, counts = np.array(
            [(int(name), run.start, len(run)) for name, run in wanted.items()]
        ).T
        starts = np.cumsum(counts) - counts
        family = np.repeat(numbers, counts)
        case = (np.arange(len(family)) + np.repeat(firsts - starts, counts)) % self.sizes[family]
        _, kinds, criteria = self.incumbent.shape
        met = [
            rng.random((len(family), criteria)) < rates[family, case % kinds]
            for rates in (self.incumbent, self.candidate)
        ]
        before, after = (arm.sum(axis=1) for arm in met)
        columns = before, after, after > before, after < before, ((after - before) / criteria) ** 2
        sums = [np.add.reduceat(column * 1, starts).tolist() for column in columns]
        failed_before, failed_after = (~arm[:, : self.critical].all(axis=1) for arm in met)
        return Evidence(
            unit=criteria,
            families=dict(zip(wanted, map(Family, counts.tolist(), *sums), strict=True)),
            critical_both=int((failed_before & failed_after).sum()),
            critical_worse=int((~failed_before & failed_after).sum()),
            critical_better=int((failed_before & ~failed_after).sum()),
            has_critical=self.critical > 0,
        )
