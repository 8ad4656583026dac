"""`evalfarm check-transcript`: needs no farm and no settings."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalfarm.commands.shared.encoding import encoding_option
from evalfarm.output.result import Output, json_option
from evalfarm_core.errors import BadInput
from evalfarm_core.io.text import decode_text, read_text
from evalfarm_tutoring import transcripts

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal

MAX_BYTES = 64 << 20

Outcome = transcripts.Report | BadInput


@click.command("check-transcript")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--profile",
    "profile_name",
    default="default",
    metavar="NAME|FILE",
    help='"default", "target" (maps with a target and no bars), or a TOML file that changes one.',
)
@encoding_option
@json_option
def check_transcript(files: tuple[str, ...], profile_name: str) -> Output:
    """Check a Socratic tutor's transcript against its rules.

    Each FILE is a JSON array, or JSON Lines, of {"role", "content"}; "-" is standard input.
    Exits 0 with no violation (warnings are allowed), 1 with one, and 2 if a file is unreadable.
    """
    profile = transcripts.load_profile(profile_name)
    outcomes = [(name, _check(name, profile)) for name in files]
    errors = [outcome for _, outcome in outcomes if isinstance(outcome, BadInput)]
    if errors and len(files) == 1:
        raise errors[0]
    entries = [{"file": name, **_as_json(outcome)} for name, outcome in outcomes]
    document = _as_json(outcomes[0][1]) if len(files) == 1 else {"files": entries}
    if errors:
        document |= _as_json(errors[0])
    document |= {"profile": profile.name, "limitations": transcripts.LIMITATIONS}
    violated = any(isinstance(outcome, transcripts.Report) and outcome.violations for _, outcome in outcomes)
    return Output(document, partial(_render, outcomes), BadInput.exit_code if errors else int(violated))


def _check(name: str, profile: transcripts.Profile) -> Outcome:
    try:
        text = _read_standard_input() if name == "-" else read_text(Path(name), limit=MAX_BYTES)
        return transcripts.check_transcript(transcripts.parse_transcript(text, name), profile)
    except BadInput as error:
        return error


def _read_standard_input() -> str:
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise BadInput(f"Standard input is over {MAX_BYTES >> 20} MiB. Check one conversation at a time.")
    return decode_text(data, "standard input")


def _as_json(outcome: Outcome) -> dict[str, Any]:
    if isinstance(outcome, BadInput):
        return {"error": {"code": outcome.code, "message": outcome.message}}
    findings = [vars(finding) for finding in outcome.findings]
    return {"entry": outcome.entry, "retries": outcome.retries, "findings": findings}


def _render(outcomes: list[tuple[str, Outcome]], terminal: Terminal) -> None:
    for name, outcome in outcomes:
        if isinstance(outcome, BadInput):
            terminal.line(("Error: ", "bold red"), outcome.message)
            continue
        counts = {"violation": outcome.violations, "warning": len(outcome.findings) - outcome.violations}
        summary = ", ".join(f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count)
        terminal.line((name, "bold"), f" ({outcome.entry}): ", summary or ("no findings", "green"))
        for finding in outcome.findings:
            severity = (finding.severity, "red" if finding.severity == "violation" else "yellow")
            terminal.line(
                f"  message {finding.message_index}: ", severity, f" {finding.rule}: {finding.message}"
            )
            terminal.line((f"    > {' '.join(finding.excerpt.split())}\n    {finding.source}", "dim"))
    terminal.line((transcripts.LIMITATIONS, "dim"))
