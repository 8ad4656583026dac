"""How often the drift test raises a false alarm, and how often it notices a drop on the first night.

python -m benchmarks.drift
"""

from __future__ import annotations

import numpy as np

from evalfarm_gate.trend import drift

FAMILIES, CASES = 200, 5
DROP = 0.05
JUDGE_ERROR = 0.1
QUIET_NIGHTS, DROPS = 2500, 400


def alarm_rate(criteria: int, earlier: int, drop: float, nights: int, random: np.random.Generator) -> float:
    """Each night has a pack and a history of its own."""
    alarms = 0
    for _ in range(nights):
        # Families differ, and so do the criteria within one. The mean chance of meeting one is 0.75.
        family = random.beta(6, 2, size=(FAMILIES, 1))
        met = random.beta(2 * family, 2 * (1 - family), size=(FAMILIES, CASES * criteria))
        marked = met * (1 - JUDGE_ERROR) + (1 - met) * JUDGE_ERROR
        chances = np.stack([marked * (1 - drop / marked.mean()), *[marked] * earlier])
        scores = (random.random(chances.shape) < chances).mean(axis=2)
        alarms += drift.p_value(scores[0], scores[1:]) <= drift.ALPHA
    return alarms / nights


def main() -> None:
    random = np.random.default_rng(2026)
    print(
        f"| Criteria a case | Earlier benches | False alarms | A drop of {DROP} noticed |\n|---|---|---|---|"
    )
    for criteria, earlier in ((4, 1), (4, 7), (4, 30), (1, 7), (1, 30)):
        false = alarm_rate(criteria, earlier, 0, QUIET_NIGHTS, random)
        noticed = alarm_rate(criteria, earlier, DROP, DROPS, random)
        print(f"| {criteria} | {earlier} | {false:.2%} | {noticed:.1%} |", flush=True)


if __name__ == "__main__":
    main()
