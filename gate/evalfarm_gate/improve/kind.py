"""`auto-improve`: score the incumbent, ask for skills that answer its failures, and gate one candidate."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.api.runs import ProposalDocument
from evalfarm_core.model.briefs import Findings
from evalfarm_core.model.cases import Split
from evalfarm_core.model.orders import Order, Part
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import Role
from evalfarm_core.records import Digest
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.improve import cooldown, knowledge
from evalfarm_gate.improve.advice import AdviceReport, read_advice
from evalfarm_gate.improve.briefing import write_brief
from evalfarm_gate.improve.search import kind as search
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredPack, find_pack
from evalfarm_gate.runs.kinds.base import MISSING_EVIDENCE, Course, Outcome, Outlined, RunKind
from evalfarm_gate.runs.kinds.paired import gate
from evalfarm_gate.runs.missing import missing_fields
from evalfarm_gate.runs.state import Run, Spec, StageName, required
from evalfarm_gate.runs.work import Training, Work, new_arm, new_order
from evalfarm_gate.scoring.episodes import Episodes
from evalfarm_gate.scoring.marking import Keep
from evalfarm_gate.scoring.reports import SplitReport
from evalfarm_gate.scoring.results import OrderResults


class AutoImprove(RunKind):
    gated = True

    takes = frozenset({"rounds", "proposals", "no_promote"})

    def outline(self, request: RunRequest, settings: Settings) -> list[Outlined]:
        tests = (
            [Outlined("validation")] if request.no_promote else [Outlined("validation"), Outlined("holdout")]
        )
        if search.is_asked_for(request):
            return [*search.outline(request, settings), *tests]
        return [Outlined("train"), Outlined("maintain"), Outlined("propose"), *tests]

    def freeze(self, spec: Spec, project: Project, request: RunRequest, pack: StoredPack) -> Spec:
        frozen = search.freeze(project, spec, request) if search.is_asked_for(request) else None
        return spec.model_copy(update={"search": frozen, "no_promote": request.no_promote})

    def roles(self, project: Project, pack: StoredPack, splits: Iterable[Split]) -> set[Role]:
        return super().roles(project, pack, splits) | {"maintainer", "proposer"}

    def admission_checks(self, project: Project, request: RunRequest) -> Iterable[Callable[[], object]]:
        if not request.force:
            yield partial(cooldown.require_rested, project, request.key)

    def begin(self, project: Project, request: RunRequest) -> None:
        cooldown.begin(project, force=request.force, key=request.key)

    def activates(self, run: RunRequest | Spec) -> bool:
        return not run.no_promote

    def needs_promote_scope(self, run: RunRequest | Spec) -> bool:
        """Even without promoting, it writes the knowledge that later proposals rest on."""
        return True

    def course(self, run: Run) -> Course:
        if run.spec.search:
            return (yield from search.course(run, run.spec.search))
        training = yield from Training(arms=(new_arm(run, "incumbent", run.spec.incumbent),)).report()
        if training.invalid:
            return Outcome("invalid", training.reasons)
        if training.arms[0].score == 1:
            return Outcome("completed")
        advice = yield from Advice(task="maintain", training=training).report()
        if advice.gaps.count:
            return MISSING_EVIDENCE
        proposal = yield from Advice(task="propose", training=training, learned=advice.findings).report()
        if proposal.gaps.count:
            return MISSING_EVIDENCE
        return (yield from gate(run, proposal.candidate))

    def candidate(self, run: Run) -> Digest | None:
        if run.spec.search:
            return search.finalist(run, run.spec.search)
        proposal = run.report("propose", AdviceReport)
        return proposal.candidate if proposal else None

    def describe(self, run: Run) -> dict[str, Any]:
        if run.spec.search:
            return search.describe(run, run.spec.search)
        maintained = run.report("maintain", AdviceReport)
        if maintained is None:
            return {}
        latest = run.report("propose", AdviceReport) or maintained
        summary = maintained.findings.summary if maintained.findings else None
        fields = missing_fields(1, latest.gaps)
        return {"proposal": ProposalDocument(**fields, summary=summary, skill=latest.skill)}

    def notes(self, run: Run) -> Iterable[str]:
        if run.spec.no_promote and run.state.status == "accepted":
            has_holdout = "holdout" in find_pack(run.project.store, run.spec.pack).splits
            other_pack = "" if has_holdout else " --cases PACK, where PACK has a holdout too"
            yield (
                "Only validation ran. To promote this candidate, on fresh draws of both splits: "
                f"evalfarm promote --from {run.id}{other_pack}"
            )
        if run.spec.search:
            yield from search.notes(run, run.spec.search)
        elif run.state.status == "completed":
            yield "Every training episode passed, so there is nothing to propose. Add harder training cases."


@dataclass(frozen=True, kw_only=True)
class Advice(Work[AdviceReport]):
    """One call to the maintainer or the proposer, with a brief of the training failures."""

    report_type = AdviceReport
    reproducible = False  # A brief holds the project's knowledge as it was that day.

    task: Literal["maintain", "propose"]
    training: SplitReport
    learned: Findings | None = None
    """Added to the project's knowledge before the brief is written."""

    @property
    def name(self) -> StageName:
        return self.task

    def record(self, run: Run) -> dict[str, Any]:
        if self.learned:
            knowledge.learn(run.project, run.id, self.learned)
        return {}

    def order(self, run: Run) -> Order:
        store = run.project.store
        incumbent = store.get(required(run.spec.incumbent), Revision)
        brief = write_brief(run, incumbent, Episodes(store, run.state.stages[0].order, self.training))
        role: Role = "maintainer" if self.task == "maintain" else "proposer"
        return new_order(run, self.task, [Part(source=store.put(brief), count=1)], {role})

    def assess(self, run: Run, results: OrderResults, keep: Keep) -> AdviceReport:
        return read_advice(run.project.store, run.spec.incumbent, results, keep)
