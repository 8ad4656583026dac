"""The stages that carry out a search's steps."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from evalfarm_core.model.briefs import Aim, Brief, Findings, RacedSkill
from evalfarm_core.model.orders import Order, Part
from evalfarm_core.model.revisions import Revision
from evalfarm_gate.improve import briefing, knowledge
from evalfarm_gate.improve.advice import AdviceReport, read_advice, read_proposals
from evalfarm_gate.improve.search.pool import Candidate
from evalfarm_gate.improve.search.results import CaseResult, Results
from evalfarm_gate.improve.search.sample import parts_at
from evalfarm_gate.project.packs import cases_of
from evalfarm_gate.runs.state import Run, SearchSpec, StageName, required
from evalfarm_gate.runs.work import Training, Work, new_order, stored_split
from evalfarm_gate.scoring.episodes import Episodes
from evalfarm_gate.scoring.marking import Keep
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_gate.scoring.results import OrderResults

_DESCRIPTION_CHARACTERS = 200
_MOST_RACED = 24
# Half of all skills may fail, so moving on sooner abandons patterns that can be cured.
_FAILURES_TO_MOVE_ON = 4


class StageArm(NamedTuple):
    """Where a candidate's episodes lie."""

    stage: int
    arm: int


@dataclass(frozen=True, kw_only=True)
class ScoreCandidates(Training):
    search: SearchSpec
    cases: range
    revisions: tuple[Revision, ...]

    def record(self, run: Run) -> dict[str, Any]:
        for revision in self.revisions:
            run.project.store.put(revision)
        return {} if run.state.stages else super().record(run)

    def order(self, run: Run) -> Order:
        parts = parts_at(run.project.store, self.search.sample, self.cases)
        return new_order(run, "cases", parts, stored_split(run, "train").roles, self.arms)

    def assess(self, run: Run, results: OrderResults, keep: Keep) -> SplitReport:
        report, store = super().assess(run, results, keep), run.project.store
        split = stored_split(run, "train")
        families = {split.family_of(case) for case in cases_of(store, results.order.parts)}
        return report.model_copy(update={"families": len(families)})


def episodes_of(run: Run, number: int) -> Episodes:
    stage, store = run.state.stages[number], run.project.store
    return Episodes(store, stage.order, store.get(required(stage.report), SplitReport))


def results_by_arm(episodes: Episodes) -> list[Results]:
    by_case = defaultdict(list)
    for draw in episodes.draws():
        by_case[draw.case_id].append(draw)
    results: list[dict[str, CaseResult]] = [{} for _ in episodes.order.arms]
    for case_id, draws in by_case.items():
        rubric = {row.id: row for row in episodes.case(draws[0]).rubric}
        whole = len(draws) * sum(row.weight for row in rubric.values())
        for arm, found in enumerate(results):
            failed = [[rubric[name] for name in draw.arms[arm].failed] for draw in draws]
            lost: defaultdict[str, float] = defaultdict(float)
            for row in (row for rows in failed for row in rows):
                lost[row.description[:_DESCRIPTION_CHARACTERS]] += row.weight / whole
            critical = sum(any(row.critical for row in rows) for rows in failed) / len(draws)
            found[case_id] = CaseResult(draws[0].family, dict(lost), critical)
    return list(results)


@dataclass(frozen=True, kw_only=True)
class _Briefed(Work[AdviceReport]):
    report_type = AdviceReport
    reproducible = False  # A brief holds the project's knowledge as it was that day.

    parent: Revision
    ran: StageArm
    """The parent's latest episodes."""

    def brief(self, run: Run, seed: str, **more: Any) -> Brief:
        """It leaves out whether earlier runs were accepted, which comes from validation and holdout."""
        failures = briefing.failures(episodes_of(run, self.ran.stage), seed, self.ran.arm)
        known = briefing.known_patterns(run.project)
        return Brief(
            base=self.parent.base, skills=self.parent.skills, failures=failures, patterns=known, **more
        )


@dataclass(frozen=True, kw_only=True)
class UpdateKnowledge(_Briefed):
    @property
    def name(self) -> StageName:
        return "maintain"

    def order(self, run: Run) -> Order:
        successes = briefing.successes(episodes_of(run, self.ran.stage), self.ran.arm)
        brief = self.brief(run, f"{run.id} {self.round}", successes=successes)
        return new_order(
            run, "maintain", [Part(source=run.project.store.put(brief), count=1)], {"maintainer"}
        )

    def assess(self, run: Run, results: OrderResults, keep: Keep) -> AdviceReport:
        return read_advice(run.project.store, run.spec.incumbent, results, keep)


@dataclass(frozen=True, kw_only=True)
class AskForSkills(_Briefed):
    calls: int
    learned: Findings | None
    earlier: Sequence[Candidate]

    @property
    def name(self) -> StageName:
        return "propose"

    def record(self, run: Run) -> dict[str, Any]:
        if self.learned:
            knowledge.learn(run.project, run.id, self.learned, self.round)
        return {}

    def order(self, run: Run) -> Order:
        shared = self.brief(run, f"{run.id} {self.round}", raced=self._raced())
        briefs = (shared.model_copy(update={"aim": aim}) for aim in self._aims(shared))
        parts = [Part(source=run.project.store.put(brief), count=1) for brief in briefs]
        return new_order(run, "propose", parts, {"proposer"})

    def assess(self, run: Run, results: OrderResults, keep: Keep) -> AdviceReport:
        return read_proposals(run.project.store, results)

    def _aims(self, brief: Brief) -> list[Aim]:
        """This round's patterns in the maintainer's order. One whose skills keep failing goes last."""
        shown = {pattern.id for pattern in brief.patterns}
        current = [pattern.id for pattern in (self.learned or brief).patterns if pattern.id in shown]
        failed = Counter(each.aim for each in self.earlier if each.fate in ("lost_race", "failed_check"))
        ranked = sorted(current, key=lambda name: failed[name] // _FAILURES_TO_MOVE_ON)
        if not ranked:
            return [Aim(approach=1 + call) for call in range(self.calls)]
        turns = (divmod(call, len(ranked)) for call in range(self.calls))
        return [Aim(pattern=ranked[index], approach=1 + earlier) for earlier, index in turns]

    def _raced(self) -> tuple[RacedSkill, ...]:
        found = (
            RacedSkill(
                skill=each.changes[0], gain=round(did.gain.value, 3), fixed=did.fixed, broken=did.broken
            )
            for each in reversed(self.earlier)
            if len(each.changes) == 1 and (did := each.check or each.race)
        )
        return briefing.within_trial_bytes(list(found)[:_MOST_RACED])
