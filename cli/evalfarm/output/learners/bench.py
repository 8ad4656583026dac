"""`bench`, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from evalfarm.output.learners.learning import spelled
from evalfarm.output.terminal import Terminal
from evalfarm_core.api.bench import BenchDocument, MeanOutcome, RevisionEvidence
from evalfarm_core.api.phrases import count
from evalfarm_core.records import short


def render_bench(bench: BenchDocument, terminal: Terminal) -> None:
    shown = set()
    for evidence in bench.revisions:
        terminal.line((_title(evidence), "bold"))
        for kind, lines in _SECTIONS.items():
            if found := list(lines(evidence)):
                shown.add(kind)
                terminal.line((f"  {_heading(kind)}", "cyan"))
                terminal.line("\n".join(f"    {line}" for line in found))
        terminal.line()
    for kind in _SECTIONS:
        if shown:
            absent = "" if kind in shown else " None on record."
            terminal.line((f"{_heading(kind)}: {bench.measures[kind]}{absent}", "dim"))
    terminal.line(bench.message)
    if left_out := bench.records.diagnostic_runs:
        terminal.line(f"Left out: {count(left_out, 'diagnostic run')} (sweeps and calibrations).")


def _heading(kind: str) -> str:
    return kind.replace("_", " ").capitalize()


def _title(evidence: RevisionEvidence) -> str:
    if evidence.revision is None:
        return "Unknown revision"
    generation = "never active" if evidence.generation is None else f"generation {evidence.generation}"
    return f"Revision {short(evidence.revision)}, {generation}{', active' if evidence.active else ''}"


def _performance(evidence: RevisionEvidence) -> Iterator[str]:
    for quiz in evidence.observed_performance:
        learners = f" from {count(quiz.learners, 'named learner')}" if quiz.learners else ""
        dates = f", {quiz.first_at:%Y-%m-%d} to {quiz.last_at:%Y-%m-%d}" if quiz.first_at else ""
        name = _one_line(quiz.quiz or "unnamed quiz")
        yield f"{name}: mean {quiz.mean_score:.3f} over {count(quiz.results, 'result')}{learners}{dates}"


def _proxies(evidence: RevisionEvidence) -> Iterator[str]:
    if (proxies := evidence.proxies) is None:
        return
    for each in proxies.ratings:
        scale = f"out of {each.scale:g}" if each.scale else "on an unstated scale"
        yield f"mean rating {each.mean_rating:.2f} {scale}, over {count(each.ratings, 'rating')}"
    if proxies.words:
        yield ", ".join(f"{word}: {times:,}" for word, times in proxies.words.items())
    if proxies.comments:
        yield count(proxies.comments, "comment")


def _behaviour(evidence: RevisionEvidence) -> Iterator[str]:
    for execution, summaries in evidence.synthetic_behaviour.items():
        for each in summaries:
            parts = []
            if each.mean_score is not None:
                parts.append(f"mean {each.mean_score:.3f} over {count(each.scored_runs, 'run')}")
            if unscored := each.runs - each.scored_runs:
                parts.append(f"{count(unscored, 'run')} with no score (invalid or unfinished)")
            where = ", ".join(filter(None, (execution, f"pack {short(each.pack)}", each.split)))
            models = _one_line(each.actor + (f", judged by {each.judge}" if each.judge else ""))
            yield f"{where}: {'; '.join(parts)} [{models}]"


def _learning(evidence: RevisionEvidence) -> Iterator[str]:
    for each in evidence.learning_outcomes:
        yield (
            f"{each.topic} (bank {short(each.bank)}): {count(each.learners, 'learner')} in "
            f"{count(each.checks, 'check')}"
        )
        yield (
            f"  {each.came_back:,} came back, {each.never_came_back:,} never came back, "
            f"{each.not_yet_due:,} not yet due"
        )
        yield (
            f"  gain {_outcome(each.gain, '+')}, retention {_outcome(each.retention)}, "
            f"transfer {_outcome(each.transfer)}"
        )


def _outcome(outcome: MeanOutcome, sign: str = "") -> str:
    learners = f" ({count(outcome.learners, 'learner')})" if outcome.learners else ""
    return spelled(outcome.mean, sign) + learners


def _one_line(text: str) -> str:
    return " ".join(text.split())


_SECTIONS = {
    "observed_performance": _performance,
    "proxies": _proxies,
    "synthetic_behaviour": _behaviour,
    "learning_outcomes": _learning,
}
