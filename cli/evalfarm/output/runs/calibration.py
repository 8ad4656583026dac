"""How the judge compares with people's labels."""

from __future__ import annotations

from evalfarm.output.terminal import Terminal
from evalfarm_core.api import phrases
from evalfarm_core.api.labelling import CorrectedFigure, CorrectionDocument
from evalfarm_core.api.runs import Agreement, CalibrationDocument, Estimate

_DISAGREEMENTS = 5
_AGREEMENT = ("Labels", "Agreement", "Kappa", "False pass", "False fail")
_BRACKETS = "  In brackets: 95% intervals, clustered by family."


def render_calibration(calibration: CalibrationDocument, terminal: Terminal) -> None:
    replies = phrases.count(calibration.expected, "reply")
    judged = f"{calibration.expected - calibration.missing:,} of {replies} judged"
    skipped = (
        f"; {calibration.skipped:,} skipped (holdout cases, or not in the pack)"
        if calibration.skipped
        else ""
    )
    terminal.line(("Judge against labels", "bold"), (f"  {judged}{skipped}", "dim"))
    if calibration.overall is None:
        return
    rows = [
        _row(name, found) for name, found in (*calibration.criteria.items(), ("(all)", calibration.overall))
    ]
    terminal.table(["Criterion", *_AGREEMENT], rows)
    terminal.line((_BRACKETS, "dim"))
    if calibration.worst_disagreements:
        terminal.line()
        terminal.line(("Worst disagreements", "bold"))
    for each in calibration.worst_disagreements[:_DISAGREEMENTS]:
        terminal.single_line((f"  {each.case_id} {each.source}  ", "bold"), phrases.excerpt(each.response))
        for difference in each.differences:
            error = "false pass" if difference.judged else "false fail"
            terminal.single_line(
                f"    {difference.criterion_id}: {error}. ", (phrases.excerpt(difference.rationale), "dim")
            )


def render_correction(found: CorrectionDocument, terminal: Terminal) -> None:
    labelled = f"{found.labelled:,} of {found.available:,} {found.split} draws labelled in full"
    terminal.line((f"Judge against people on run {found.run}", "bold"), (f"  {labelled}", "dim"))
    terminal.table(["Arm", *_AGREEMENT], [_row(arm.name, arm.agreement) for arm in found.arms])
    rows = [[arm.name, *_corrected(arm.score, ".3f")] for arm in found.arms]
    rows += [["Gain", *_corrected(found.gain, "+.3f")]] if found.gain else []
    terminal.line()
    terminal.table(["", "By the judge", "Corrected"], rows)
    terminal.line((_BRACKETS, "dim"))
    terminal.line()
    for note in found.notes:
        terminal.single_line(terminal.completed(note))
    terminal.line(("Evidence  ", "dim"), found.measures)


def _corrected(figure: CorrectedFigure, style: str) -> list[str]:
    low, high = figure.interval or (None, None)
    return [f"{figure.judged:{style}}", _figure(Estimate(value=figure.corrected, low=low, high=high), style)]


def _row(name: str, found: Agreement) -> list[str]:
    rates = (_figure(each, ".0%") for each in (found.false_pass, found.false_fail))
    return [name, f"{found.n:,}", _figure(found.agreement, ".0%"), _figure(found.kappa, ".2f"), *rates]


def _figure(estimate: Estimate, style: str) -> str:
    if estimate.value is None:
        return "unknown"
    bounded = estimate.low is not None and estimate.high is not None
    return f"{estimate.value:{style}}" + (
        f" [{estimate.low:{style}}, {estimate.high:{style}}]" if bounded else ""
    )
