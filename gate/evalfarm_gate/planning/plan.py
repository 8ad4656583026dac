"""Makes a plan. It only reads: no ledger entry, no cooldown, no revision and no run come of it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property, partial

from evalfarm_core.api.base import Problem
from evalfarm_core.api.plans import (
    Amounts,
    PlanDocument,
    PlannedKind,
    PlannedSavings,
    PlannedSplit,
    PlannedStage,
    PlanRequest,
)
from evalfarm_core.api.requests import RunRequest
from evalfarm_core.episodes import ASSUMPTIONS
from evalfarm_core.errors import BadInput, Refused
from evalfarm_core.model.cases import SPLITS, Split
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import Role
from evalfarm_core.prompts.requests import utf8_length
from evalfarm_core.settings.pricing import prices_of
from evalfarm_core.settings.schema import Policy
from evalfarm_gate.improve import briefing
from evalfarm_gate.planning import workload
from evalfarm_gate.planning.rates import Rates
from evalfarm_gate.planning.rejudging import rejudge_stages
from evalfarm_gate.planning.savings import rates_for, with_savings
from evalfarm_gate.planning.workload import Calls, Models, StageWorkload, together
from evalfarm_gate.policy import RULES_VERSION, Forecast, PackShape, Terms, find_policy, policies_to_forecast
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredPack, split_of
from evalfarm_gate.project.portions import shuffled
from evalfarm_gate.project.revision_models import section_title
from evalfarm_gate.runs.batching import batched
from evalfarm_gate.runs.partial import selection
from evalfarm_gate.runs.state import LATER_LOOK, SPLIT_OF_STAGE, StageName
from evalfarm_gate.runs.submitting import admission
from evalfarm_gate.runs.submitting.draft import Draft
from evalfarm_gate.scoring.looks import FamilySizes

Forecasts = dict[Policy, Forecast]

_USUAL_GAIN = {"better": 0.1, "no-worse": 0.0}


def make_plan(project: Project, request: PlanRequest, pack: StoredPack) -> PlanDocument:
    planner = _RejudgePlanner if request.kind == "rejudge" else _Planner
    return planner(project, request, pack).document()


class _Planner:
    def __init__(self, project: Project, request: PlanRequest, pack: StoredPack) -> None:
        self.project, self.request, self.pack = project, request, pack
        self.name = request.kind or _usual_kind(request, pack)
        shared = request.model_dump(include=set(RunRequest.model_fields))
        self.run = RunRequest.model_validate({**shared, "kind": self.name})
        self.draft = draft = Draft(project, self.run, pack)
        self.kind, self.settings = draft.kind, draft.settings
        self.used, self.roles = draft.splits, draft.roles
        self.rates = rates_for(draft)
        self.repeats = request.repeats or self.settings.run.repeats
        self.gain = _USUAL_GAIN[request.goal] if request.gain is None else request.gain
        self.incumbent = draft.incumbent or Revision(base="")
        self.candidate = draft.candidate or self.incumbent

        # A bench has no verdict, so its plan tells the chances of a later test on the same pack.
        later = self.used == ("train",) and "validation" in pack.splits
        self.profiles = {
            split: self._profile(split)
            for split in SPLITS
            if split in self.used or (later and split in pack.splits)
        }

    def _profile(self, split: Split, *, largest: bool = False) -> workload.Profile:
        """Of a holdout in portions: of a typical portion, or of the `largest` that could be drawn."""
        store, portion = self.project.store, self.settings.gate.holdout_families
        stored, families = split_of(store, self.pack, split), None
        if split in self.used:
            stored = selection(store, split, stored, self.run.where)
        if split == "holdout" and portion:
            sizes = FamilySizes(store, stored)
            ranked = sorted(sizes, key=lambda family: -sizes[family]) if largest else shuffled(sizes, "plan")
            families = set(ranked[:portion])
        return workload.profile(store, stored, self.draft.models, self.draft.actors, families)

    @cached_property
    def powers(self) -> dict[Split, Forecasts]:
        policies = policies_to_forecast(self.settings.gate.policy)
        return {
            split: {name: self._forecast(name, profile) for name in policies}
            for split, profile in self.profiles.items()
            if split != "train"
        }

    def _forecast(self, policy: Policy, profile: workload.Profile) -> Forecast:
        terms = Terms(
            batch=self.run.batch,
            repeats=self.repeats,
            goal=self.run.goal,
            margin=self.settings.gate.margin,
        )
        shape = PackShape(tuple(profile.family_sizes), profile.criteria, profile.critical)
        return find_policy(policy, RULES_VERSION, terms).forecast(shape, self.gain)

    def document(self) -> PlanDocument:
        stages, savings = self._with_savings()
        expected, most = together(each.expected for each in stages), together(each.most for each in stages)
        whole = self.rates.amounts(expected, most)
        if savings.batch and self.kind.gated and self.settings.gate.policy == "sequential":
            savings = savings.model_copy(update={"batch": self._saving_with_larger_looks(whole.cost or 0)})
        planned = [self._planned(stage) for stage in stages]
        durations = [stage.duration_seconds for stage in planned if stage.duration_seconds is not None]
        refusals = list(self._refusals())
        would_pause, may_pause = self._pauses(whole, self.rates.headroom(stages[-1].expected))
        consumed = any(each.code == "holdout_consumed" for each in refusals)
        return PlanDocument(
            **whole.model_dump(),
            kind=self.name,
            pack=self.pack.digest,
            policy=self.settings.gate.policy,
            goal=self.run.goal,
            repeats=self.repeats,
            by_role={role: self.rates.amounts(_of(role, expected), _of(role, most)) for role in self.roles},
            stages=planned,
            duration_seconds=round(sum(durations), 3) if durations else None,
            pools_without_limits=self.rates.pools_without_limits(),
            reuse=self.run.reuse,
            batch=self.run.batch,
            savings=savings,
            caps=self.request.caps,
            would_pause=would_pause,
            may_pause=may_pause,
            holdout_available=not consumed if "holdout" in self.used else None,
            refusals=refusals,
            gain=self.gain,
            chances=_chances(*self.powers.values()),
            splits={
                split: PlannedSplit(
                    cases=each.cases,
                    families=len(each.family_sizes),
                    chances=_chances(self.powers[split]) if split in self.powers else None,
                )
                for split, each in self.profiles.items()
            },
            notes=list(dict.fromkeys(self._notes(expected))),
            assumptions=list(dict.fromkeys(self._assumptions())),
        )

    def _with_savings(self) -> tuple[list[StageWorkload], PlannedSavings]:
        first = next(iter(self.profiles.values()), None)
        judged = sum(_of("judge", first.calls).values()) / first.cases if first else 1
        return with_savings(self.draft, self.rates, list(self._stages()), judged)

    def _saving_with_larger_looks(self, cost: float) -> float:
        """By batch, `sequential` runs more pairs, which can cost more than the discount takes off."""
        request = self.request.model_copy(update={"batch": not self.run.batch})
        other = _Planner(self.project, request, self.pack)
        calls = together(stage.expected for stage in other._with_savings()[0])
        more = (other.rates.amounts(calls, calls).cost or 0) - cost
        return more if self.run.batch else -more

    def _stages(self) -> Iterator[StageWorkload]:
        repeats = self.repeats
        candidate = utf8_length(self.candidate.instructions)
        incumbent = utf8_length(self.incumbent.instructions) or candidate
        for stage in self.kind.outline(self.run, self.settings):
            split = SPLIT_OF_STAGE.get(stage.name)
            if split is None:
                advice = self._advice[stage.name]
                calls = {call: times * stage.arms for call, times in advice.expected.items()}
                yield StageWorkload(stage.name, calls, calls)
                if stage.name == "propose":
                    candidate += workload.SKILL_TOKENS * workload.BYTES_A_TOKEN
            elif split == "train":
                profile = self.profiles[split]
                passes = stage.episodes / profile.cases if stage.episodes else repeats * stage.share
                known = [utf8_length(each.instructions) for each in self.draft.revisions if each]
                arms = known if len(known) == stage.arms else [candidate] * stage.arms
                yield workload.split_stage(split, profile, arms, passes)
            else:
                yield from self._looks(split, [incumbent, candidate])

    def _looks(self, split: Split, arms: list[int]) -> Iterator[StageWorkload]:
        profile, policy = self.profiles[split], self.settings.gate.policy
        usual = self._looks_at(split, profile, self.powers[split][policy], arms)
        if split != "holdout" or not self.settings.gate.holdout_families:
            return iter(usual)
        largest = self._profile(split, largest=True)
        most = self._looks_at(split, largest, self._forecast(policy, largest), arms)
        expected = {stage.name: stage.expected for stage in usual}
        return (stage._replace(expected=expected.get(stage.name, {})) for stage in most)

    @staticmethod
    def _looks_at(
        split: Split, profile: workload.Profile, forecast: Forecast, arms: list[int]
    ) -> list[StageWorkload]:
        first = workload.split_stage(
            split, profile, arms, forecast.first_episodes / len(arms) / profile.cases
        )
        if not (most := forecast.most_later_episodes):
            return [first]
        return [
            first,
            workload.confirmation_stage(LATER_LOOK[split], profile, arms, forecast.later_episodes, most),
        ]

    @cached_property
    def _advice(self) -> dict[StageName, StageWorkload]:
        background = briefing.background(self.project, self.incumbent)
        stages = workload.advice_stages(self.profiles["train"], background, self.rates.models)
        return {stage.name: stage for stage in stages}

    def _planned(self, stage: StageWorkload) -> PlannedStage:
        duration = self.rates.duration(stage.expected)
        return PlannedStage(
            **self.rates.amounts(stage.expected, stage.most).model_dump(),
            stage=stage.name,
            duration_seconds=round(duration[0], 3) if duration else None,
            limited_by=duration[1] if duration else None,
        )

    def _pauses(self, whole: Amounts, headroom: float) -> tuple[bool, bool]:
        calls, cost = (
            math.inf if cap is None else cap for cap in (self.request.max_calls, self.request.max_cost)
        )
        would = whole.calls > calls or (whole.cost or 0) + headroom > cost
        return would, would or whole.most_calls > calls or (whole.worst_cost or 0) > cost

    def _checks(self) -> Iterator[admission.Check]:
        yield from admission.prerequisites(self.draft)
        yield from admission.checks(self.draft, self.rates.called(), naming_cases=False)

    def _refusals(self) -> Iterator[Problem]:
        for check in self._checks():
            try:
                check()
            except (BadInput, Refused) as refusal:
                yield Problem(code=refusal.code, message=refusal.message)

    def _notes(self, expected: Calls) -> Iterator[str]:
        for role, model in self.rates.called():
            section = section_title(self.rates.settings, model, role)
            if prices_of(model, role, self.rates.settings) is None:
                yield (
                    f"The cost is unknown until {section} has input_price_per_million and "
                    "output_price_per_million."
                )
            if self.rates.too_large(role, model, expected):
                yield (
                    f"Some {role} requests look larger than a whole minute's tokens_per_minute, and would be "
                    f"missing. Raise the limit, or lower max_tokens under {section}."
                )
        if "holdout" in self.used and (portion := self.settings.gate.holdout_families):
            yield f"The run draws {portion:,} of the holdout's families, and the figures are for those."
        if self.kind.activates(self.run) and "holdout" not in self.used:
            yield 'It would promote on validation alone (promote_no_worse = "validation"), with one try.'
        yield from self.draft.warnings(self.profiles)

    def _assumptions(self) -> Iterator[str]:
        yield from ASSUMPTIONS
        if len(self.used) > 1:
            yield "The run goes through every stage. One that fails validation stops there, and costs less."
        if self.kind.needs_pointer(self.run) and not self.incumbent.base:
            stand_in = "be as long as those given" if self.candidate.base else "be empty"
            yield f"There is no active revision, so its instructions are taken to {stand_in}."
        elif "instructions" in self.kind.takes and self.kind.gated and self.draft.candidate is None:
            yield "No candidate was given, so it is taken to be as long as the active revision."
        if "proposer" in self.roles:
            yield (
                f"The sample of failures is full, the maintainer writes {workload.FINDINGS_TOKENS} tokens, "
                f"and the proposer {workload.SKILL_TOKENS}."
            )
        yield (
            "The duration is what the limits in the settings allow a run that has them to itself. "
            "Slow replies, max_in_flight and too few workers add to it."
        )
        for power in self.powers.values():
            yield from power[self.settings.gate.policy].assumptions
        if len(self.powers) > 1:
            yield "The chance of passing both splits is the product of theirs."


class _RejudgePlanner(_Planner):
    """Its calls follow from an earlier run's episodes, not from the pack."""

    def __init__(self, project: Project, request: PlanRequest, pack: StoredPack) -> None:
        super().__init__(project, request, pack)
        self.roles, settings = ["judge"], self.draft.named_settings
        judge = settings.model("judge") if settings.judge else None
        models: Models = {"judge": batched(judge) if request.batch else judge} if judge else {}
        self._judging = list(rejudge_stages(self.draft, models))
        self._calls_the_judge = any(stage.expected for stage in self._judging)
        self.rates = Rates(settings, models if self._calls_the_judge else {}, ())

    def _stages(self) -> Iterator[StageWorkload]:
        return iter(self._judging)

    def _checks(self) -> Iterator[admission.Check]:
        if self._calls_the_judge:
            yield partial(self.settings.model, "judge")
        yield from super()._checks()


def _usual_kind(request: PlanRequest, pack: StoredPack) -> PlannedKind:
    if request.variants or request.revisions:
        return "sweep"
    changed = request.instructions is not None or request.model or request.from_run
    if "train" in pack.splits and not changed and request.goal == "better":
        return "teaching-bench"
    cannot_promote = request.where or request.repeats or request.reuse or "holdout" not in pack.splits
    return "compare" if cannot_promote or request.goal == "no-worse" else "promote"


def _chances(*splits: Forecasts) -> dict[Policy, float] | None:
    if not splits:
        return None
    return {name: round(math.prod(split[name].chance for split in splits), 3) for name in splits[0]}


def _of(role: Role, calls: Calls) -> Calls:
    return {call: times for call, times in calls.items() if call.role == role}
