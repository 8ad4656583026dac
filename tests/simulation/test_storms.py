import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.histories import seeds_of, stormy
from tests.simulation.scenarios import SCENARIOS

SEEDS_A_SCENARIO = 9
FAULTS = {"duplicate set aside", "log: batch_lost", "request repeated", "gate: crashes after"}


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_every_invariant_holds_whatever_goes_wrong(scenario):
    unseen = SCENARIOS[scenario] | FAULTS
    for played, seed in enumerate(seeds_of(scenario), start=1):
        unseen -= stormy(seed).sights.keys()
        if played >= SEEDS_A_SCENARIO and not unseen:
            break
    assert not unseen, "the seeds no longer reach what they are for"


def test_a_seed_gives_the_same_history_in_another_process():
    replay = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--trace", "13"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": "random"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert replay.stdout.splitlines()[:-1] == stormy(13).history
