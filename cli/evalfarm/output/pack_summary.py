"""What a pack holds, and whether it can pass the gate."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from evalfarm_core.io.validation_errors import MAX_PROBLEMS
from evalfarm_core.model.cases import SPLITS, Case, Split
from evalfarm_gate.policy.rules import MIN_FAMILIES
from evalfarm_packs.duplicates import survey
from evalfarm_packs.pack import Pack
from evalfarm_tutoring.transcripts import entry_paths

if TYPE_CHECKING:
    from evalfarm.output.terminal import Terminal

_PATHS = ("fresh", "resume", "handoff", "retry")
_NEEDED_BY: dict[Split, str] = {
    "train": "teaching-bench and auto-improve",
    "validation": "compare, promote and auto-improve",
    "holdout": "promote and auto-improve",
}
# Marks, in a case's JSON, of damage that a text took before it was read.
_GARBLING = {
    rb"\\(?<!\\\\)(?:frac|times|theta|text\{|begin\{|binom|beta|right[)\]])": (
        "LaTeX whose backslash was read as an escape. In double quotes write it twice, as in \\\\frac"
    ),
    "â€|Ã©|Ã¨|Ã¤|Ã¶|Ã¼|Ã±|Ã—|Â½|\ufffd".encode(): (
        "characters such as â€™ or \ufffd, left by a wrong encoding. Export the file again as UTF-8"
    ),
}


def summarise(pack: Pack) -> dict[str, Any]:
    """The document of `pack check`. Raises BadInput if two splits share a task."""
    paths = Counter(dict.fromkeys(_PATHS, 0))
    families: set[str] = set()
    found = survey(_noting(pack.cases(), paths, families), pack.images)
    splits = {
        split: {
            "cases": pack.count(split),
            "families": pack.families(split),
            "independent_families": pack.families(split) - len(found.merged[split]),
        }
        for split in SPLITS
    }
    warnings = [*_cannot_pass(splits), *found.warnings, *_spelled_two_ways(families), *_garbled(pack)]
    if len(warnings) > MAX_PROBLEMS:
        warnings[MAX_PROBLEMS:] = [f"And {len(warnings) - MAX_PROBLEMS:,} more warnings."]
    return {
        "digest": pack.digest,
        "cases": pack.count(),
        "families": pack.families(),
        "splits": splits,
        "entry_paths": dict(paths),
        "warnings": warnings,
    }


def _noting(cases: Iterable[Case], paths: Counter[str], families: set[str]) -> Iterator[Case]:
    for case in cases:
        paths.update(entry_paths(case))
        families.add(case.family)
        yield case


def _spelled_two_ways(families: set[str]) -> Iterator[str]:
    first: dict[str, str] = {}
    for family in sorted(families):
        other = first.setdefault(re.sub(r"[\s_-]+", " ", family).casefold(), family)
        if other != family:
            yield f'"{other}" and "{family}" are two families. If they are meant as one, spell them alike.'


def _garbled(pack: Pack) -> Iterator[str]:
    for marks, what in _GARBLING.items():
        if line := next(filter(re.compile(marks).search, pack.lines_as_given()), None):
            yield f'Case "{json.loads(line)["id"]}" is the first that seems to hold {what}.'


def _cannot_pass(splits: dict[Split, dict[str, int]]) -> Iterator[str]:
    for split, counts in splits.items():
        families = counts["independent_families"]
        if not families:
            yield f"There are no {split} cases, which {_NEEDED_BY[split]} need."
        elif split != "train" and families < MIN_FAMILIES:
            yield (
                f"No candidate can pass {split}: it has {families} of the {MIN_FAMILIES} independent "
                f"families that the gate asks for. Add {MIN_FAMILIES - families} more."
            )


def render_summary(summary: dict[str, Any], terminal: Terminal) -> None:
    def row(name: str, counts: dict[str, Any]) -> list[str]:
        families = f"{counts['families']:,}"
        if counts.get("independent_families", counts["families"]) < counts["families"]:
            families += f" ({counts['independent_families']:,} independent)"
        return [name, f"{counts['cases']:,}", families]

    rows = [row(split, counts) for split, counts in summary["splits"].items()]
    terminal.table(["Split", "Cases", "Families"], [*rows, row("all", summary)])
    paths = ", ".join(f"{path} {count:,}" for path, count in summary["entry_paths"].items())
    terminal.line(("Cases by entry path: ", "dim"), paths)
    terminal.line(("Digest: ", "dim"), summary["digest"])
    for warning in summary["warnings"]:
        terminal.warning(warning)
