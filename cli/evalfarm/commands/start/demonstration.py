"""The demo: four experiments on an embedded farm whose provider is the simulator."""

from __future__ import annotations

import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evalfarm.client.runs import submit
from evalfarm.commands.shared.follow import follow
from evalfarm.embedded.reach import Reached, reach_locally
from evalfarm.output.result import Output, wants_json
from evalfarm.output.runs.run import render_run
from evalfarm.output.terminal import Terminal
from evalfarm_core.api.runs import RunDocument
from evalfarm_core.errors import BadInput
from evalfarm_core.settings.file import FILE_NAME, SettingsFile
from evalfarm_simulator import Behaviour, Simulator, demo_files

_INTRODUCTION = (
    "The provider in this demo is simulated: no model is called, and its replies follow from the "
    "instructions by rule. The scheduler, Celery worker, store and gate are the real ones."
)


def demonstrate(keep: Path | None) -> Output:
    story = Terminal(sys.stderr if wants_json() else sys.stdout)
    with _folder(keep) as folder, Simulator(Behaviour(latency=0.1)) as simulator:
        story.line((_INTRODUCTION, "yellow"))
        (folder / FILE_NAME).write_text(simulator.settings_toml(), encoding="utf-8")
        # An empty environment, so that the demo can never reach a farm that the user has set up.
        with reach_locally(SettingsFile(folder / FILE_NAME, {}), writing=True) as farm:
            runs = list(_experiments(farm, folder, story))
            active = farm.gate.get("revisions/active")
            sound = farm.gate.get("verification")["ok"]

    def render(terminal: Terminal) -> None:
        terminal.line()
        checked = "Every verdict was derived again from the store." if sound else "The store is damaged."
        terminal.line((f"The pointer is at generation {active['generation']}. ", "bold"), checked)
        if keep:
            terminal.line(f"To look around: cd {shlex.quote(str(keep))} && evalfarm view")
        terminal.line("To test your own instructions on a real provider, start with `evalfarm init`.")

    document = {
        "evidence": "synthetic",
        "execution": "simulated",
        "human_learning": "unmeasured",
        "runs": runs,
        "generation": active["generation"],
        "verified": sound,
    }
    failures = [run.exit_code for run in runs if run.status not in ("accepted", "rejected")]
    return Output(document, render, failures[0] if failures else int(not sound))


def _experiments(farm: Reached, folder: Path, story: Terminal) -> Iterator[RunDocument]:
    def text(path: Path) -> str:
        return path.read_text(encoding="utf-8")

    renewed = demo_files.write_renewed_pack(folder / "renewed-pack.jsonl")
    steps: list[tuple[str, str, Path, dict[str, Any]]] = [
        (
            "A pull request rewords a sentence: is it no worse?",
            "compare",
            demo_files.PACK,
            {"instructions": text(demo_files.BASE).replace("is stuck", "gets stuck"), "goal": "no-worse"},
        ),
        (
            "A release gets to the answer faster: is it better?",
            "promote",
            demo_files.PACK,
            {"instructions": text(demo_files.WORSE)},
        ),
        (
            "A release names the mistake and hints: is it better?",
            "promote",
            demo_files.PACK,
            {"instructions": text(demo_files.BETTER)},
        ),
        ("auto-improve proposes a skill, to meet a fresh holdout", "auto-improve", renewed, {}),
    ]
    farm.gate.send("POST", "pointer", {"instructions": text(demo_files.BASE)})
    for number, (title, kind, pack, fields) in enumerate(steps, start=1):
        story.line()
        story.line((f"{number}. {title}", "bold underline"))
        run = follow(farm, submit(farm.gate, kind, pack, **fields), announce=False)
        render_run(run, story)
        yield run
        if run.status not in ("accepted", "rejected"):
            return


@contextmanager
def _folder(keep: Path | None) -> Iterator[Path]:
    if keep is None:
        with tempfile.TemporaryDirectory(prefix="evalfarm-demo-", ignore_cleanup_errors=True) as folder:
            yield Path(folder)
        return
    try:
        keep.mkdir(parents=True, exist_ok=True)
        taken = any(keep.iterdir())
    except OSError as error:
        raise BadInput(f"{keep} cannot be used: {error.strerror}. Give --keep another folder.") from None
    if taken:
        raise BadInput(f"{keep} is not empty. Give --keep a new folder.")
    yield keep
