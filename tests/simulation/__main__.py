"""Replays a history, or tries more seeds than the test suite does.

python -m tests.simulation 1000 3000                      every seed from the first, up to the second
python -m tests.simulation --trace 17                     one seed, with all that happened in it
python -m tests.simulation --trace --crash gate 9 after   one crash of the sweep
"""

import argparse
import gc
import sys
import time
import traceback
from collections import Counter
from functools import partial

from tests.simulation.histories import crashing, stormy


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("end", type=int, nargs="?")
    parser.add_argument("--trace", action="store_true")
    parser.add_argument("--crash", nargs=3, metavar=("SERVICE", "WRITE", "WHEN"))
    options = parser.parse_args()
    plays = [partial(stormy, seed) for seed in range(options.first, options.end or options.first + 1)]
    if options.crash:
        service, write, when = options.crash
        plays = [lambda: crashing(service, int(write), when)[0]]
    sights, failed = Counter(), 0
    gc.freeze()
    gc.set_threshold(200_000)
    for played, play in enumerate(plays):
        if played and played % 250 == 0:
            print(f"{failed} of {played:,} have failed so far.", file=sys.stderr)
        try:
            world = play()
            history = world.history
            sights += world.sights
        except Exception as error:
            failed, history = failed + 1, error.history
            traceback.print_exception(error, limit=0 if isinstance(error, AssertionError) else None)
        if options.trace:
            print("\n".join(history))
    if not options.trace:
        print("\n".join(f"{times:8,} {sight}" for sight, times in sorted(sights.items())))
    print(f"{failed} of {len(plays):,} histories failed, in {time.process_time():.0f} s of CPU.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
