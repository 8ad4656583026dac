"""CSV for a spreadsheet: a row for the run, one for each aggregate, and one for each episode."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from evalfarm_core.api import phrases
from evalfarm_core.api.runs import RunDocument
from evalfarm_core.io.escape import printable
from evalfarm_core.model.conversations import numbered
from evalfarm_core.model.images import interleaved
from evalfarm_core.records import short
from evalfarm_gate.exports.episodes import EpisodeDocument, open_episodes
from evalfarm_gate.runs.state import Run
from evalfarm_packs.formats.cells import MAX_CELL

Row = dict[str, Any]

# Scripts pick columns by position too, so a new one goes at the end.
COLUMNS = (
    *("record", "run", "evidence", "execution", "split", "case_id", "family", "repeat", "arm", "status"),
    *("score", "flipped", "failed_criteria", "flags", "reply", "rationales", "conversation"),
    *("expected", "missing", "families", "wins", "losses", "ties", "incumbent_score", "candidate_score"),
    *("mean_delta", "interval_low", "interval_high", "p_value", "reasons", "note"),
    *("criterion", "labels", "agreement", "kappa", "false_pass", "false_fail"),
    *("goal", "finding", "partial", "scored", "stage", "confirmation"),
)

# Without it Excel reads the file in the machine's own code page.
_BYTE_ORDER_MARK = "\ufeff"
_FORMULA = re.compile(r"[\s\ufeff\u200b]*[=+\-@＝＋－＠]|\t")
# Excel would show the case "007" as 7, and the reply "1/2" as a date.
_RETYPED = re.compile(r"(?!(?:0|[1-9][0-9]{0,10})\Z)[(.$]?[0-9][0-9.,:/eE%+\-) ]*")
_CUT = " [cut here; the JSON Lines export has it all]"


def as_csv(run: Run, document: RunDocument, all_stages: bool) -> Iterator[str]:
    yield _BYTE_ORDER_MARK + ",".join(COLUMNS) + "\r\n"
    label: Row = {"run": run.id, "evidence": document.evidence, "execution": document.execution}
    label |= {"goal": document.goal, "partial": document.partial}
    for row in _aggregates(document):
        yield _line(label | row)
    for episode in open_episodes(run, all_stages=all_stages):
        yield _line(label | _episode(episode))


def cell(text: str) -> str:
    """The text as a spreadsheet can hold it: not a formula, not a date, and not longer than a cell."""
    text = printable(text.replace("\r\n", "\n")[: MAX_CELL + 1])
    if _FORMULA.match(text) or _RETYPED.fullmatch(text):
        text = "'" + text
    units = text.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL:
        return text
    return units[: 2 * (MAX_CELL - len(_CUT))].decode("utf-16-le", errors="ignore") + _CUT


def _line(row: Row) -> str:
    line = io.StringIO()
    values = (row.get(column) for column in COLUMNS)
    csv.writer(line).writerow(cell(value) if isinstance(value, str) else value for value in values)
    return line.getvalue()


def _aggregates(run: RunDocument) -> Iterator[Row]:
    note = f"{run.kind}. {phrases.outcome(run)} {run.measures}"
    yield {"record": "run", "status": run.status, "reasons": ", ".join(run.reasons), "note": note}
    for name, split in run.splits.items():
        low, high = split.interval or (None, None)
        yield split.model_dump(include=set(COLUMNS)) | {
            "record": "split",
            "split": name,
            "interval_low": low,
            "interval_high": high,
            "reasons": ", ".join(split.reasons),
            "note": " ".join([phrases.scope(split) + ".", *phrases.shortfall(split)]),
        }
        for arm in split.arms:
            yield {"record": "arm", "split": name, "arm": arm.name, "score": arm.score}
    if calibration := run.calibration:
        note = " ".join(phrases.shortfall(calibration))
        yield calibration.model_dump(include={"expected", "missing"}) | {
            "record": "calibration",
            "note": note,
        }
        for criterion, found in (("", calibration.overall), *calibration.criteria.items()):
            if found:
                figures = {name: estimate.value for name, estimate in found if name != "n"}
                yield {"record": "agreement", "criterion": criterion, "labels": found.n, **figures}


def _episode(episode: EpisodeDocument) -> Row:
    marks, failure = episode.marks, episode.failure
    return episode.model_dump(
        include={
            "split",
            "case_id",
            "family",
            "repeat",
            "arm",
            "score",
            "reply",
            "scored",
            "stage",
            "confirmation",
        }
    ) | {
        "record": "episode",
        "status": "missing" if episode.missing else "provisional" if episode.provisional else "judged",
        "flipped": episode.flipped,
        "reasons": failure and failure.code,
        "note": failure and "\n".join(filter(None, (failure.message, failure.detail, failure.reply))),
        "failed_criteria": ", ".join(mark.criterion_id for mark in marks if not mark.passed),
        "flags": ", ".join(episode.flags),
        "rationales": "\n".join(
            f"{mark.criterion_id} ({'pass' if mark.passed else 'fail'}): {mark.rationale}" for mark in marks
        ),
        "conversation": "\n\n".join(_transcript(episode)),
    }


def _transcript(episode: EpisodeDocument) -> Iterator[str]:
    for index, turns in enumerate(numbered(episode.conversations)):
        if index:
            yield "[new conversation]"
        for number, turn in turns:
            parts = interleaved(turn.content, turn.images)
            text = "\n".join(
                each if isinstance(each, str) else f"[image {short(each.digest)}]" for each in parts
            )
            said = f"{turn.role}: {text}"
            calls = [f"tool {call.name}({call.arguments}): {call.result or ''}" for call in turn.tool_calls]
            yield f"{number}. " + "\n".join([said, *calls] if turn.tool_step else [*calls, said])
