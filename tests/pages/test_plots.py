from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from evalfarm_core.model.revisions import Revision
from evalfarm_gate.pages.diffs import MOST_LINES, diff_of
from evalfarm_gate.pages.plots import gain_plot
from evalfarm_gate.policy import FamilyResult
from evalfarm_gate.scoring.families import Families, keep_families
from evalfarm_storage.memory import MemoryBackend
from evalfarm_storage.store import Store


def plot_of(gains, reach=0.0):
    mean = sum(gains) / len(gains)
    split = SimpleNamespace(mean_delta=mean, interval=(mean - reach, mean + reach))
    same = {"family": "f", "episodes": 2, "incumbent_score": 0, "candidate_score": 0, "confirmed_loss": None}
    store, results = Store(MemoryBackend(), "default"), [FamilyResult(delta=gain, **same) for gain in gains]
    return gain_plot(split, Families(store, keep_families(results, store.put)))


@given(st.lists(st.integers(-1000, 1000), min_size=1, max_size=60), st.floats(0, 7))
def test_every_family_is_drawn_within_the_plot_and_on_its_own_side_of_zero(thousandths, reach):
    gains = [each / 1000 for each in thousandths]
    plot = plot_of(gains, reach)
    assert len(plot.rows) + sum(each.families for each in plot.bins) == len(gains)
    assert plot.ticks[0] <= min(0, *gains) <= max(0, *gains) <= plot.ticks[-1] + 1e-9
    assert all(0 <= float(plot.x(end).removesuffix("%")) <= 100 for end in plot.interval)
    for each in plot.bins:
        assert len({(value > 0, value < 0) for value in (each.low, each.centre, each.high)}) == 1
        assert max(each.centre - each.low, each.high - each.centre) <= plot.bin_width


def test_twenty_thousand_families_make_a_few_dozen_bins():
    plot = plot_of([number / 10_000 - 1 for number in range(20_000)])
    assert (len(plot.rows), len(plot.bins)) == (0, 41)


def diff(old, new):
    store = Store(MemoryBackend(), "default")
    return diff_of(store, store.put(Revision(base=old)), store.put(Revision(base=new)))


def test_a_diff_picks_out_the_words_that_changed():
    removed, added = diff("Give one short hint at a time.", "Give one kind hint at a time.").lines
    marked = [[text.strip() for text, changed in line.pieces if changed] for line in (removed, added)]
    assert marked == [["short"], ["kind"]]


def test_a_diff_counts_the_unchanged_lines_that_it_leaves_out():
    old = [f"line {number}" for number in range(40)]
    found = diff("\n".join(old), "\n".join("new" if n in (10, 25) else line for n, line in enumerate(old)))
    assert [line.unchanged for line in found.lines if line.sign == "@"] == [7, 8, 11]


def test_a_very_long_diff_says_how_much_it_leaves_out():
    found = diff("old", "\n".join(map(str, range(3000))))
    assert (len(found.lines), found.left_out, found.added) == (MOST_LINES, 3001 - MOST_LINES, 3000)
