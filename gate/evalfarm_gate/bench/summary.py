"""Summarises what is on record, by revision. It reads the store and does nothing else."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime
from fractions import Fraction
from statistics import fmean, mean
from typing import TypeVar, get_args

from evalfarm_core.api.bench import (
    BenchDocument,
    LearningSummary,
    MeanOutcome,
    Proxies,
    QuizSummary,
    RatingSummary,
    RecordCounts,
    RevisionEvidence,
    StageCounts,
)
from evalfarm_core.api.learners import figure
from evalfarm_core.model.roles import ExecutionKind
from evalfarm_gate.bench.behaviour import behaviour
from evalfarm_gate.bench.imports import Observation, imports, observations
from evalfarm_gate.learners.checks import Check, check_ids, load_checks
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Project
from evalfarm_tutoring.learning import stages

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_WORDS_LISTED = 50
_NO_RECORDS = (
    "No records yet: no runs, learning checks, quiz results or feedback. Make some with "
    "`evalfarm teaching-bench`, `evalfarm learning-check start` or `evalfarm bench import`."
)
_NO_CAUSE = (
    "This summarises records and claims no cause: revisions met different learners at different times. "
    "The kinds of evidence are never averaged together."
)
_MEASURES = {
    "observed_performance": "What learners scored on your quizzes, with no baseline and unknown help.",
    "proxies": "What learners said of the tutor. Liking it is not learning from it.",
    "synthetic_behaviour": "How a model behaved on written cases. No learner took part.",
    "learning_outcomes": "What learners did unassisted: before, after, a day later and a week later.",
}


def bench(project: Project) -> BenchDocument:
    store, now = project.store, project.farm.now()
    runs = behaviour(project)
    checks = _grouped(load_checks(project, check_ids(project)), lambda check: check.revision)
    imported = list(observations(store, imports(store)))
    quizzes = _grouped((each for each in imported if each.score is not None), lambda each: each.revision)
    feedback = _grouped((each for each in imported if each.score is None), lambda each: each.revision)
    history = list(pointer.history(store))
    generations: dict[str | None, int] = {each.revision: each.number for each in reversed(history)}
    revisions = sorted(
        dict.fromkeys([*runs.by_revision, *checks, *quizzes, *feedback]),
        key=lambda revision: (revision is None, -generations.get(revision, -1)),
    )
    evidence = [
        RevisionEvidence(
            revision=revision,
            generation=generations.get(revision),
            active=bool(history) and history[0].revision == revision,
            observed_performance=_quizzes(quizzes[revision]),
            proxies=_proxies(feedback[revision]) if feedback[revision] else None,
            synthetic_behaviour={
                kind: runs.by_revision.get(revision, {}).get(kind, []) for kind in get_args(ExecutionKind)
            },
            learning_outcomes=[
                _learning(alike, now)
                for _, alike in sorted(_grouped(checks[revision], lambda c: (c.topic, c.bank)).items())
            ],
        )
        for revision in revisions
    ]
    records = RecordCounts(
        runs=runs.runs,
        diagnostic_runs=runs.diagnostic_runs,
        learning_checks=sum(map(len, checks.values())),
        quiz_results=sum(map(len, quizzes.values())),
        feedback=sum(map(len, feedback.values())),
    )
    message = _NO_CAUSE if evidence else _NO_RECORDS
    return BenchDocument(message=message, records=records, revisions=evidence, measures=_MEASURES)


def _grouped(records: Iterable[T], key: Callable[[T], K]) -> defaultdict[K, list[T]]:
    groups = defaultdict[K, list[T]](list)
    for record in records:
        groups[key(record)].append(record)
    return groups


def _quizzes(results: Sequence[Observation]) -> list[QuizSummary]:
    return [
        QuizSummary(
            quiz=quiz or None,
            results=len(alike),
            learners=len({each.learner for each in alike} - {None}),
            mean_score=_mean(each.score for each in alike),
            first_at=min((each.at for each in alike if each.at), default=None),
            last_at=max((each.at for each in alike if each.at), default=None),
        )
        for quiz, alike in sorted(_grouped(results, lambda each: each.quiz or "").items())
    ]


def _proxies(feedback: Sequence[Observation]) -> Proxies:
    rated = _grouped((each for each in feedback if each.rating is not None), lambda each: each.scale or 0)
    return Proxies(
        feedback=len(feedback),
        comments=sum(each.commented for each in feedback),
        ratings=[
            RatingSummary(
                scale=scale or None, ratings=len(alike), mean_rating=_mean(each.rating for each in alike)
            )
            for scale, alike in sorted(rated.items())
        ],
        words=dict(Counter(each.word for each in feedback if each.word).most_common(_WORDS_LISTED)),
    )


def _mean(values: Iterable[float | None]) -> float:
    return round(fmean(value for value in values if value is not None), 12)


def _learning(checks: Sequence[Check], now: datetime) -> LearningSummary:
    # A check with no learner's name is taken for a learner of its own.
    attempts = _grouped(checks, lambda check: (check.learner, check.learner or check.session or check.id))
    counted = [min(own, key=lambda check: (-len(check.submitted), check.id)) for own in attempts.values()]
    attendance = Counter(stages.attendance(check.at, check.submitted, now) for check in counted)
    outcomes = [stages.outcomes(check.submitted) for check in counted]
    return LearningSummary(
        topic=checks[0].topic,
        bank=checks[0].bank,
        checks=len(checks),
        learners=len(counted),
        came_back=attendance["came_back"],
        never_came_back=attendance["never_came_back"],
        not_yet_due=attendance["not_yet_due"],
        stages={stage: _stage_counts(counted, stage, now) for stage in stages.STAGES},
        gain=_outcome(each.gain for each in outcomes),
        retention=_outcome(each.retention for each in outcomes),
        transfer=_outcome(each.transfer for each in outcomes),
    )


def _stage_counts(checks: Sequence[Check], stage: stages.Stage, now: datetime) -> StageCounts:
    statuses = Counter(stages.status_of(stage, check.submitted, now) for check in checks)
    done = (check.submitted[stage] for check in checks if stage in check.submitted)
    return StageCounts(
        submitted=statuses["submitted"],
        unassisted=sum(each.assistance == "unassisted" for each in done),
        due=statuses["due"],
        not_due=statuses["not_due"],
    )


def _outcome(values: Iterable[Fraction | None]) -> MeanOutcome:
    known = [value for value in values if value is not None]
    return MeanOutcome(mean=figure(mean(known) if known else None), learners=len(known))
