"""A run as a pull-request comment."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from evalfarm_core.api import phrases, tables
from evalfarm_core.api.runs import Incomplete, RunDocument, SplitDocument
from evalfarm_core.errors import EvalfarmError
from evalfarm_core.io.escape import printable
from evalfarm_core.records import short

_ICONS = {0: "✅", 1: "❌", 4: "⛔"}
_MARKS = {True: "✅", False: "❌", None: "➖"}
_ROWS = 10
_LONGEST = 1_000
_MARKUP = re.compile(r"[\\`*\[\]|~!$]|(?<![^\W_])_|_(?![^\W_])")
# A zero-width space keeps a host from making a mention, a reference or a link of these.
_LINKS = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def markdown_of_run(run: RunDocument) -> str:
    revisions = " → ".join(f"`{short(digest)}`" for digest in (run.incumbent, run.candidate) if digest)
    terms = f"{run.policy} policy · goal {run.goal}" if run.gated else ""
    footer = filter(None, (f"Run `{run.id}`", revisions, terms, phrases.spending(run.usage)))
    blocks = [
        f"## {_ICONS.get(run.exit_code, '⚠️')} evalfarm {run.kind}: {run.status}" + " (partial)" * run.partial,
        _prose(phrases.outcome(run)),
        _bullets(run.notes),
    ]
    for name, split in run.splits.items():
        blocks += [f"### {name.capitalize()}", *_split(split)]
        blocks += [_table(*table) for table in tables.breakdowns(run, split)]
        if name == "train" and run.proposal:
            blocks += ["### Proposal", *_proposed(run), _bullets(_missing(run.proposal))]
    blocks += [
        _prose(phrases.next_step(run) or ""),
        f"> {run.measures}",
        f"<sub>{' · '.join(footer)}</sub>",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_of_error(kind: str, error: EvalfarmError) -> str:
    heading = f"## {_ICONS.get(error.exit_code, '⚠️')} evalfarm {kind}: {_text(error.code)}"
    return f"{heading}\n\nThere is no verdict.\n\n{_bullets(error.message.splitlines()[:60])}\n"


def _proposed(run: RunDocument) -> Iterator[str]:
    if run.search is None:
        if skill := run.proposal and run.proposal.skill:
            yield f"**{_text(skill.title)}**: {_text(skill.instructions)}"
        return
    if not run.search.finalist:
        yield "The search has no finalist."
    for change in (change for each in run.search.lineage() for change in each.changes):
        text = change.before or "" if change.action == "removed" else change.skill.instructions
        yield f"**{_text(change.skill.title)}** ({_text(change.action)}): {_text(text)}"


def _split(split: SplitDocument) -> Iterator[str]:
    score = f"Score {split.score:.3f}." if split.score is not None else ""
    yield f"{phrases.scope(split)}. {phrases.gain(split) or score}".strip()
    rules = [(_MARKS[rule.passed], rule.title, rule.figure, rule.threshold) for rule in split.rules]
    yield _table(("", "Rule", "Found", "Needs"), rules)
    if len(split.arms) > 1:
        yield _table(phrases.ARM_COLUMNS, phrases.arm_rows(split))
    worst = [
        (each.family, f"{each.incumbent_score:.2f}", f"{each.candidate_score:.2f}", f"{each.delta:+.2f}")
        for each in split.worst_families[:5]
    ]
    yield _table(("Worst families", "Incumbent", "Candidate", "Gain"), worst)
    weakest = [(each.family, f"{each.score:.2f}") for each in split.weakest_families[:5]]
    yield _table(("Weakest families", "Score"), weakest)
    yield _bullets((*_missing(split), *phrases.remarks(split)))


def _missing(part: Incomplete) -> list[str]:
    return [*phrases.shortfall(part), *map(phrases.missing_episode, part.missing_episodes[:_ROWS])]


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [
        [_text(cell) for cell in header],
        ["---"] * len(header),
        *([_text(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_prose(line)}" for line in lines)


def _prose(text: str) -> str:
    """Text that starts a block, where a leading character could make a heading, a list or a command."""
    escaped = _text(text)
    return "\u200b" + escaped if re.match(r"[#+=/-]|\d+[.)]", escaped) else escaped


def _text(text: str) -> str:
    """Anyone's text on one line, with nothing in it that Markdown or HTML would act on."""
    line = " ".join(printable(text[:_LONGEST]).split()) + ("…" if len(text) > _LONGEST else "")
    line = _LINKS.sub("\u200b", _MARKUP.sub(lambda match: "\\" + match[0], line))
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
