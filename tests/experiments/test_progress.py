import io

from rich.console import Console

from evalfarm.output import progress
from evalfarm_core.api.runs import ProgressDocument


def drawn(**fields):
    console = Console(file=io.StringIO(), width=80, force_terminal=True, record=True)
    console.print(progress._bar(ProgressDocument(stage="validation", untended=False, **fields)))
    return console.export_text().splitlines()


def test_the_bar_of_a_huge_slow_run_fits_80_columns_and_its_rate_is_not_zero():
    figures = {"expected": 200_000, "finished": 123_456, "missing": 1_234}
    bar, pace, waiting = drawn(**figures, episodes_per_second=0.04, seconds_left=7260, waiting_for="replies")
    assert bar.rstrip().endswith("123,456/200,000 episodes, 1,234 missing")
    assert (pace, waiting) == ("2.4/min, 2 h 1 min left", "waiting for replies")
