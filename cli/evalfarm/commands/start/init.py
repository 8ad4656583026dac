"""`evalfarm init`: a folder that is ready for a first run."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from evalfarm.output.result import Output, json_option
from evalfarm_core.errors import BadInput
from evalfarm_packs.formats.names import FORMATS, Format

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal

_SETTINGS = Path(__file__).parents[2] / "starter" / "evalfarm.toml"
_STATE = ".evalfarm"
_POLICY = re.compile(rb'(?m)^policy = "strict" {4}')
_NAME_A_PROVIDER = "Name your provider and models in evalfarm.toml, and set its API key. Then:"
_SIMULATED = "The settings name simulated models, which need no key. Next:"
_PUBLIC = (
    "The example's holdout is public, so passing it proves nothing. Write your own cases before you ship."
)


@click.command()
@click.argument("folder", default=".", type=click.Path(path_type=Path, file_okay=False))
@click.option(
    "--format",
    "kind",
    type=click.Choice(FORMATS, case_sensitive=False),
    default="jsonl",
    show_default=True,
    help="The pack's format.",
)
@click.option(
    "--example",
    type=click.Choice(["demo", "socratic", "support"]),
    default="demo",
    show_default=True,
    help="Which pack and instructions to start from. support is an agent with tools, and needs no key.",
)
@json_option
def init(folder: Path, kind: Format, example: str) -> Output:
    """Write starter settings, instructions and a pack. Files that exist are left as they are."""
    from evalfarm_core.io.new_files import new_file
    from evalfarm_packs.read import read_pack
    from evalfarm_packs.write import write_pack

    example_pack, others = _example(example)
    pack_name = f"pack.{kind}"
    sources = {"evalfarm.toml": _SETTINGS, **others, pack_name: example_pack}
    kept = [name for name in sources if os.path.lexists(folder / name)]
    written = [name for name in sources if name not in kept]
    for name in written:
        if name == pack_name:
            with read_pack(example_pack) as cases:
                write_pack(cases, folder / name)
        else:
            with new_file(folder / name) as draft:
                content = sources[name].read_bytes()
                if sources[name] == _SETTINGS:
                    content = _with_policy_for(
                        content, folder / pack_name if pack_name in kept else example_pack
                    )
                draft.write_bytes(content)
    if _ignore_state(folder / ".gitignore"):
        written.append(".gitignore")
    steps = [
        *([] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(str(folder))}"]),
        f"evalfarm pack check {pack_name}",
        "evalfarm doctor",
        "evalfarm revision init instructions.md",
        f"evalfarm teaching-bench --cases {pack_name}",
        *(
            [f"evalfarm promote --cases {pack_name} --candidate candidate.md"]
            if "candidate.md" in others
            else []
        ),
    ]
    simulated = "evalfarm.toml" in others and "evalfarm.toml" in written
    warnings = [_PUBLIC] if pack_name in written else []

    def render(terminal: Terminal) -> None:
        for name in written:
            terminal.line(("Wrote ", "green"), str(folder / name))
        for name in kept:
            terminal.line(("Kept  ", "yellow"), f"{folder / name}, which was already there")
        for warning in warnings:
            terminal.line("\n", warning)
        terminal.line("\n", _SIMULATED if simulated else _NAME_A_PROVIDER)
        for step in steps:
            terminal.line("  ", (step, "bold"))

    document = {"folder": str(folder), "written": written, "kept": kept, "next": steps, "warnings": warnings}
    return Output(document, render)


def _example(name: str) -> tuple[Path, dict[str, Path]]:
    """Its pack, and its other files by name."""
    if name == "support":
        folder = _SETTINGS.with_name("support")
        names = ("evalfarm.toml", "instructions.md", "candidate.md")
        return folder / "pack.yaml", {each: folder / each for each in names}
    if name == "socratic":
        from evalfarm_tutoring.socratic import INSTRUCTIONS, PACK

        return PACK, {"instructions.md": INSTRUCTIONS}
    from evalfarm_simulator import demo_files

    return demo_files.PACK, {"instructions.md": demo_files.BASE}


def _with_policy_for(settings: bytes, pack: Path) -> bytes:
    """Starter settings, on `sequential` if a model judges the pack: its noise alone would fail `strict`."""
    from evalfarm_packs.read import read_pack

    try:
        with read_pack(pack) as found:
            judged = any(case.judged for case in found.cases() if case.split != "train")
    except BadInput:
        # A pack that was already in the folder may be unfinished. The next step, `pack check`, says so.
        return settings
    return _POLICY.sub(b'policy = "sequential"', settings) if judged else settings


def _ignore_state(gitignore: Path) -> bool:
    """Keeps the store, which holds the holdout's text, out of git. Says whether it added a line."""
    try:
        present = gitignore.read_bytes() if gitignore.exists() else b""
        if _STATE.encode() in (line.strip(b" /") for line in present.splitlines()):
            return False
        with gitignore.open("ab") as file:
            file.write((b"\n" if present and not present.endswith(b"\n") else b"") + f"{_STATE}/\n".encode())
    except OSError as error:
        raise BadInput(f"{gitignore} cannot be written: {error.strerror}. Add {_STATE}/ to it.") from None
    return True
