"""What reuse, batch APIs and prompt caching save, each beside the same work without them.

    python -m benchmarks.savings [pull_requests nightly large_batch]

Calls and tokens are the simulated provider's own counts. `large_batch` takes about ten minutes.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from benchmarks.rig import Rig
from evalfarm_core.model.usage import Usage
from evalfarm_core.settings.list_prices import list_prices
from tests.support.packs import BASE, BETTER

LISTED_MODEL = "https://api.anthropic.com", "claude-sonnet-4-5"
QUICK_POLLS = "batch_poll_seconds = 1"


def pull_requests() -> Iterator[str]:
    """Ten pull requests on 30 cases under `strict`, each pushed twice; five with new text the second time."""
    first = [f"{BETTER} Variant {number}." for number in range(10)]
    pushes = first + [f"{text} Revised." for text in first[:5]] + first[5:]
    calls = []
    for flags in ((), ("--reuse",)):
        with Rig() as rig:
            rig.embedded_farm()
            pack = rig.pack(30, split="validation")
            for text in pushes:
                (rig.folder / "candidate.md").write_text(text)
                rig.json("compare", "--cases", pack, "--candidate", "candidate.md", *flags)
            calls.append(rig.answered())
            yield f"{' '.join(flags) or 'fresh'}: {calls[-1]:,} calls ({calls[-1] / calls[0]:.2f}x)"


def nightly() -> Iterator[str]:
    """A bench of 200 cases with 4,000 tokens of instructions, at one model's list prices in both roles."""
    prices = list_prices(*LISTED_MODEL)
    assert prices
    typed = (
        f"input_price_per_million = {prices.input}\noutput_price_per_million = {prices.output}\n"
        f"cached_input_price_per_million = {prices.cached_input}\n"
        f"cache_write_price_per_million = {prices.cache_write}"
    )
    yield f"{LISTED_MODEL[1]}: " + typed.replace("_price_per_million", "").replace("\n", ", ")
    costs = []
    for batch, caching in ((False, False), (False, True), (True, False), (True, True)):
        with Rig() as rig:
            (rig.folder / "base.md").write_text(BASE + " Keep to the syllabus." * 725)
            provider = f'api = "anthropic"\n{QUICK_POLLS}\nprompt_cache = {str(caching).lower()}'
            rig.embedded_farm(provider, role_extra=typed)
            run = rig.json("teaching-bench", "--cases", rig.pack(200), *["--batch"] * batch)
            books = rig.books()
            counts = (sum(books[name].values()) for name in ("answered", *Usage._fields[1:]))
            costs.append((prices.by_batch() if batch else prices).cost(Usage(*counts)))
            yield (
                f"{'batch' if batch else 'live'}, {'with' if caching else 'no'} caching: ${costs[-1]:.3f} "
                f"({costs[-1] / costs[0]:.2f}x); the run reported ${run['usage']['cost']:.3f}"
            )


def large_batch() -> Iterator[str]:
    """An embedded `teaching-bench --batch` of 100,000 cases."""
    with Rig() as rig:
        pack = rig.pack(100_000)
        rig.embedded_farm(QUICK_POLLS)
        ended = rig.finish(rig.evalfarm(pack, "--batch"))
        yield f"{rig.answered():,} calls, {ended.peak_mib:.0f} MiB, {ended.cpu_seconds:.0f} s of CPU"


def main() -> None:
    rows = {row.__name__: row for row in (pull_requests, nightly, large_batch)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(rows)}; by default all")
    names = parser.parse_args().rows or rows
    if unknown := set(names) - rows.keys():
        parser.error(f"there is no row called {unknown.pop()}")
    for name in names:
        print(f"{name}: {rows[name].__doc__}", flush=True)
        for line in rows[name]():
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
