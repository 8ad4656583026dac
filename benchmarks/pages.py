"""Times the filtered pages of a large comparison against the verdict page of release 0.1.

    python -m benchmarks.pages PYTHON_OF_0.1 [--cases 100000] [--folder DIR] [--exports]

The run has one case a family, which is the most that a page can have to show, and `stored_run` writes its
results. Release 0.1 cannot read that store, so it serves a run of its own, of 1,000 cases. Its verdict page
is no slower there than at 100,000. Requests to the two gates alternate, so both meet the same load.
"""

import argparse
import json
import signal
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import httpx

from benchmarks import stored_run
from benchmarks.rig import EVALFARM, Rig
from evalfarm.embedded.opening import open_farm
from evalfarm_core.settings.file import SettingsFile
from evalfarm_simulator import MODELS
from tests.support.packs import BASE, BETTER, iter_cases, write_pack

_REPEATS = 15
_COMPARE = ("compare", "--cases", "pack.jsonl", "--candidate", "better.md")


class Served(NamedTuple):
    process: subprocess.Popen[bytes]
    browser: httpx.Client
    run: str

    def fetch(self, path: str = "") -> tuple[float, int]:
        started = time.monotonic()
        with self.browser.stream("GET", self.run + path) as response:
            size = sum(map(len, response.raise_for_status().iter_bytes()))
        return time.monotonic() - started, size


def _prepare(rig: Rig, evalfarm: tuple[str, ...], cases: int) -> None:
    roles = (f'[{role}]\nprovider = "sim"\nmodel = "{MODELS[role]}"\n' for role in ("actor", "judge"))
    (rig.folder / "evalfarm.toml").write_text(f'[providers.sim]\nbase_url = "{rig.url}"\n' + "".join(roles))
    (rig.folder / "base.md").write_text(BASE)
    (rig.folder / "better.md").write_text(BETTER)
    numbered = enumerate(iter_cases(["validation"], cases))
    write_pack(rig.folder / "pack.jsonl", (case | {"domain": f"d{n % 20}"} for n, case in numbered))
    rig.finish(rig.start(*evalfarm, "revision", "init", "base.md"))


def _run_id(rig: Rig, evalfarm: tuple[str, ...]) -> str:
    listing = rig.start(*evalfarm, "runs", "list", "--json", stdout=subprocess.PIPE)
    return str(json.loads(listing.communicate()[0])[0]["id"])


def build(rig: Rig, cases: int) -> None:
    _prepare(rig, EVALFARM, cases)
    rig.finish(rig.start(*EVALFARM, *_COMPARE, "--detach"))
    farm = open_farm(SettingsFile(rig.folder / "evalfarm.toml"))
    stored_run.finish(farm.project("default"), _run_id(rig, EVALFARM))


def _serve(rig: Rig, evalfarm: tuple[str, ...]) -> Served:
    view = rig.start(*evalfarm, "view", "--no-browser", "--json", stdout=subprocess.PIPE)
    text = b""
    for line in view.stdout or ():
        text += line
        if line.rstrip().endswith(b"}"):
            break
    addresses = json.loads(text)
    browser = rig.enter_context(httpx.Client(trust_env=False, follow_redirects=True, timeout=None))
    browser.get(addresses["url"]).raise_for_status()
    return Served(view, browser, f"{addresses['gate']}/projects/default/runs/{_run_id(rig, evalfarm)}")


def _compare(now: Served, released: Served) -> None:
    family = next(iter_cases(["validation"], 1))["family"]
    episodes = "/validation/episodes?"
    pages = {
        "The verdict": "?",
        "Flipped": episodes + "flipped=1",
        "One family": episodes + f"family={family}",
        "A criterion, failed by the candidate": episodes + "criterion=hint&outcome=failed&arm=candidate",
        "Critical failures (rare)": episodes + "outcome=critical",
        "A slice": episodes + "where=domain=d7",
        "A flag (rare)": episodes + "flag=cut_off",
        "A word (rare)": episodes + f"text={stored_run.RARE_WORD}",
        "A word in every reply": episodes + "text=equal",
        "The families that lost": "/validation/families?result=lost",
    }
    print("| Page | First request | Its next page | Warm | 0.1's verdict | Ratio |")
    for name, path in pages.items():
        first, further = now.fetch(path)[0], now.fetch(path + "&page=2")[0]
        pairs = [(now.fetch(path)[0], released.fetch()[0]) for _ in range(_REPEATS)]
        warm, verdict = map(statistics.median, zip(*pairs, strict=True))
        times = " | ".join(f"{seconds * 1000:,.0f} ms" for seconds in (first, further, warm, verdict))
        print(f"| {name} | {times} | {warm / verdict:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("released", help="the Python of an installation of release 0.1")
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--folder", type=Path, help="keep the large run here, or use the one that is here")
    parser.add_argument("--exports", action="store_true", help="time the three exports too")
    options = parser.parse_args()
    with Rig() as rig, Rig() as old:
        if options.folder:
            rig.folder = options.folder.absolute()
            rig.folder.mkdir(exist_ok=True)
        if not (rig.folder / ".evalfarm").exists():
            build(rig, options.cases)
        released = (options.released, "-m", "evalfarm")
        _prepare(old, released, 1000)
        old.finish(old.start(*released, *_COMPARE))
        now = _serve(rig, EVALFARM)
        _compare(now, _serve(old, released))
        for form in ("jsonl", "csv", "html") if options.exports else ():
            seconds, size = now.fetch(f"/export?format={form}")
            print(f"Export as {form}: {seconds:.1f} s, {size / 1e6:.0f} MB", flush=True)
        now.process.send_signal(signal.SIGTERM)
        print(f"The gate's peak memory: {rig.finish(now.process).peak_mib:.0f} MiB")


if __name__ == "__main__":
    main()
