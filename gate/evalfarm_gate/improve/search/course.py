"""Joins a search to its run: each step becomes a stage, and each stage's report answers that step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator
from contextlib import suppress
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from evalfarm_core.model.revisions import Revision
from evalfarm_core.records import Digest, canonical_bytes, digest_of
from evalfarm_gate.improve.advice import AdviceReport
from evalfarm_gate.improve.search import budget
from evalfarm_gate.improve.search.pool import Candidate
from evalfarm_gate.improve.search.results import Results
from evalfarm_gate.improve.search.rounds import Maintain, Propose, Proposed, Score, Search, SearchStep, Shape
from evalfarm_gate.improve.search.stages import (
    AskForSkills,
    ScoreCandidates,
    StageArm,
    UpdateKnowledge,
    episodes_of,
    results_by_arm,
)
from evalfarm_gate.runs.kinds.base import MISSING_EVIDENCE, Outcome
from evalfarm_gate.runs.state import Run, SearchSpec, required
from evalfarm_gate.runs.work import Work, new_arm, stored_report
from evalfarm_gate.scoring.reports import Gaps

Stages = Generator[Work[Any], Any, Any]

_UNUSABLE_REPLY = {"bad_proposal", "unreadable_reply", "truncated", "empty_reply"}


class SearchRun:
    """A search, with where in its run each candidate's episodes lie."""

    def __init__(self, run: Run, spec: SearchSpec) -> None:
        self._run, self._spec = run, spec
        self._incumbent = run.project.store.get(required(run.spec.incumbent), Revision)
        self._shape = Shape(spec.rounds, spec.proposals, spec.block)
        self._episodes = 0
        self._latest: dict[Candidate, StageArm] = {}
        self.search = Search(self._shape, self._incumbent.skills, self._can_afford)
        self.stages_done = 0
        self.stages_of: defaultdict[tuple[Candidate, str], list[int]] = defaultdict(list)
        """By candidate and purpose."""
        self.advice: AdviceReport | None = None
        """The maintainer's latest."""
        self.shortfall = 1, Gaps()
        """What the last stage expected and what it lacks, if that ended the search."""

    def revision(self, candidate: Candidate) -> Revision:
        if candidate is self.search.incumbent:
            return self._incumbent
        return self._incumbent.model_copy(
            update={"skills": candidate.skills, "parent": self._run.spec.incumbent}
        )

    def digest(self, candidate: Candidate) -> Digest:
        return digest_of(canonical_bytes(self.revision(candidate)))

    def stages(self) -> Generator[Work[Any], Any, Outcome | None]:
        """Returns an outcome only if the search had to end for missing evidence."""
        steps, answer = self.search.steps(), None
        while True:
            try:
                step = steps.send(answer)
            except StopIteration:
                return None
            answer = yield from self._stage(step)
            if isinstance(answer, Outcome):
                return answer
            self.stages_done += 1

    def _stage(self, step: SearchStep) -> Stages:
        if isinstance(step, Score):
            return self._score(step)
        return self._maintain(step) if isinstance(step, Maintain) else self._propose(step)

    def _score(self, step: Score) -> Stages:
        arms = tuple(
            new_arm(self._run, f"candidate-{each.number}" if each.number else "incumbent", self.digest(each))
            for each in step.candidates
        )
        revisions = tuple(map(self.revision, step.candidates))
        work = ScoreCandidates(
            round=step.round, arms=arms, search=self._spec, cases=step.cases, revisions=revisions
        )
        report = yield from work.report()
        if report.invalid:
            self.shortfall = report.expected, report.gaps
            return Outcome("invalid", report.reasons)
        self._episodes += report.expected
        for arm, candidate in enumerate(step.candidates):
            self._latest[candidate] = StageArm(self.stages_done, arm)
            self.stages_of[candidate, step.purpose].append(self.stages_done)
        return _results(self._run, self.stages_done)

    def _maintain(self, step: Maintain) -> Stages:
        work = UpdateKnowledge(
            round=step.round, parent=self.revision(step.parent), ran=self._latest[step.parent]
        )
        self.advice = report = yield from work.report()
        self.shortfall = 1, report.gaps
        return MISSING_EVIDENCE if report.gaps.count else None

    def _propose(self, step: Propose) -> Stages:
        report = yield from AskForSkills(
            round=step.round,
            parent=self.revision(step.parent),
            ran=self._latest[step.parent],
            calls=step.calls,
            learned=self.advice.findings if self.advice else None,
            earlier=tuple(self.search.candidates),
        ).report()
        # An unusable proposal counts as missing evidence only if no call at all got a reply.
        if report.gaps.count == step.calls and not any(
            each.code in _UNUSABLE_REPLY for each in report.gaps.causes
        ):
            self.shortfall = step.calls, report.gaps
            return MISSING_EVIDENCE
        return [Proposed(each.skill, each.aim) for each in report.proposals]

    def _can_afford(self) -> bool:
        stages = self._run.state.stages[: self.stages_done]
        return budget.can_afford_a_round(self._shape, self._spec.test_calls, stages, self._episodes)


def _up_to_date(run: Run, spec: SearchSpec) -> tuple[object, ...]:
    return run.state.spec, tuple((stage.report, stage.caps.model_dump_json()) for stage in run.state.stages)


@cached(LRUCache(16), key=_up_to_date, lock=Lock())
def search_so_far(run: Run, spec: SearchSpec) -> SearchRun:
    """Rebuilt from the stored reports. It is shared between requests, so only read it."""
    found = SearchRun(run, spec)
    stages = found.stages()
    with suppress(StopIteration):
        work = next(stages)
        for stage in run.state.stages:
            if stage.report is None:
                break
            work = stages.send(stored_report(run, stage.report, work.report_type))
    return found


# Every step of a run replays the stages before it, which would otherwise read their cases again each time.
@cached(LRUCache(512), key=lambda run, number: run.state.stages[number].report, lock=Lock())
def _results(run: Run, number: int) -> list[Results]:
    return results_by_arm(episodes_of(run, number))
