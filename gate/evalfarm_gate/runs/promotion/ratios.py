"""The gate's two optional rules: how much dearer, and how much slower, the candidate's actor may be."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from evalfarm_core.api import phrases
from evalfarm_core.api.requests import RunRequest
from evalfarm_core.api.runs import RuleDocument
from evalfarm_core.errors import BadInput
from evalfarm_core.model.roles import Model
from evalfarm_core.model.usage import Usage
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project.revision_models import section_title
from evalfarm_gate.runs.state import Spec, required
from evalfarm_gate.scoring.reports import ArmReport, SplitReport

# So that rounding cannot fail a candidate that is exactly at the limit.
_TOLERANCE = 1e-9


def require_measurable(request: RunRequest, actors: Sequence[Model], settings: Settings) -> None:
    rules = settings.gate.model_dump(include={"max_cost_ratio", "max_latency_ratio"}, exclude_none=True)
    flags = [name for name, given in (("batch", request.batch), ("reuse", request.reuse)) if given]
    if rules and flags:
        raise BadInput(
            f"[gate] sets {' and '.join(rules)}, and so needs fresh, live calls on both arms. "
            f"Leave out --{flags[0]}."
        )
    for actor in actors:
        if "max_cost_ratio" in rules and actor.prices is None:
            raise BadInput(
                "[gate] max_cost_ratio needs input_price_per_million and output_price_per_million under "
                f"{section_title(settings, actor, 'actor')} in evalfarm.toml. Add them, or remove the rule.",
                code="bad_settings",
            )


def applied(spec: Spec, report: SplitReport) -> SplitReport:
    """The report, with a reason for each of these rules that a decided split fails."""
    failed = (rule.reason for rule in rules(spec, report) if rule.passed is False)
    return report.model_copy(update={"reasons": (*report.reasons, *failed)})


def rules(spec: Spec, report: SplitReport) -> Iterator[RuleDocument]:
    if report.decision is None:
        return
    if spec.max_cost_ratio:
        costs = [_uncached_cost(spec, arm) for arm in report.arms]
        yield _rule("too_costly", "Cost of the actor, uncached", costs, spec.max_cost_ratio, phrases.money)
    if spec.max_latency_ratio:
        waits = [arm.latency_p95 for arm in report.arms]
        yield _rule("too_slow", "95th-percentile latency", waits, spec.max_latency_ratio, phrases.latency)


def _uncached_cost(spec: Spec, arm: ArmReport) -> float | None:
    """The incumbent's prompt may already be in the provider's cache, and the candidate's is new to it."""
    prices = spec.actor_of(required(arm.revision)).prices
    if prices is None or arm.cost is None:
        return None
    return prices.cost(Usage(input_tokens=arm.input_tokens or 0, output_tokens=arm.output_tokens or 0))


def _rule(
    reason: str, title: str, measured: Sequence[float | None], limit: float, show: Callable[[float], str]
) -> RuleDocument:
    incumbent, candidate = measured
    if incumbent is None or candidate is None:
        passed, figure = False, "unknown, since a provider's replies did not say"
    else:
        passed = candidate <= limit * incumbent * (1 + _TOLERANCE)
        ratio = f" ({candidate / incumbent:.3g} times)" if incumbent else ""
        figure = f"{show(candidate)} against {show(incumbent)}{ratio}"
    return RuleDocument(
        reason=reason, title=title, passed=passed, figure=figure, threshold=f"at most {limit:g} times"
    )
