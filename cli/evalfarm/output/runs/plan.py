"""A plan, to be read before the money is spent."""

from __future__ import annotations

from collections.abc import Iterator

from evalfarm.output.terminal import Piece, Terminal
from evalfarm_core.api import phrases
from evalfarm_core.api.plans import Amounts, PlanDocument
from evalfarm_core.records import short
from evalfarm_core.settings.schema import Policy


def render_plan(plan: PlanDocument, terminal: Terminal) -> None:
    subject = f"  pack {short(plan.pack)}, {plan.policy} policy, {phrases.count(plan.repeats, 'repeat')}"
    terminal.line((f"Plan for {plan.kind}", "bold"), (subject, "dim"))
    terminal.line()
    rows = [_row(stage.stage, stage) for stage in plan.stages]
    header = ["Stage", "Calls", "At most", "Tokens in", "Tokens out", "Cost"]
    terminal.table(header, [*rows, _row("(all)", plan)] if len(rows) > 1 else rows)
    terminal.line()
    for title, text in (
        ("Cost", _cost(plan)),
        *zip(("Savings", "", ""), _savings(plan), strict=False),
        ("Duration", _duration(plan)),
        ("Caps", _caps(plan)),
        ("Holdout", "available; what runs of it is consumed" if plan.holdout_available else ""),
    ):
        if text:
            terminal.line((title.ljust(10), "dim"), text)
    for refusal in plan.refusals:
        terminal.line((f"Would be refused ({refusal.code}): ", "bold red"), refusal.message)
    for note in plan.notes:
        terminal.line((note, "yellow"))
    _chances(plan, terminal)
    terminal.line()
    terminal.line(("Assumptions", "bold"))
    for assumption in plan.assumptions:
        terminal.line((f"  {assumption}", "dim"))


def _row(name: str, amounts: Amounts) -> list[str]:
    counts = amounts.calls, amounts.most_calls, amounts.input_tokens, amounts.output_tokens
    return [name, *(f"{count:,}" for count in counts), _money(amounts.cost)]


def _money(amount: float | None) -> str:
    return "unknown" if amount is None else phrases.money(amount)


def _cost(plan: PlanDocument) -> str:
    if plan.cost is None:
        return "unknown"
    roles = ", ".join(f"{role} {_money(each.cost)}" for role, each in plan.by_role.items())
    worst = "has no bound without max_tokens" if plan.worst_cost is None else f"is {_money(plan.worst_cost)}"
    return f"{_money(plan.cost)} ({roles}); the worst case, which a cap reserves call by call, {worst}"


def _savings(plan: PlanDocument) -> Iterator[str]:
    savings = plan.savings
    if savings.reuse and savings.reuse.calls:
        cost = f" and {_money(savings.reuse.cost)}" if savings.reuse.cost else ""
        calls = phrases.count(savings.reuse.calls, "call")
        yield f"--reuse {'has taken' if plan.reuse else 'would take'} off {calls}{cost}"
    elif savings.reuse:
        yield "--reuse finds nothing to reuse now"
    if savings.batch and savings.batch < 0:
        verb = "has added" if plan.batch else "would add"
        yield f"--batch {verb} {_money(-savings.batch)}, since sequential then takes larger looks"
    elif savings.batch:
        yield f"--batch {'has taken' if plan.batch else 'would take'} off {_money(savings.batch)}"
    if savings.caching and savings.caching > 0:
        yield f"prompt caching may take off up to {_money(savings.caching)} more"


def _duration(plan: PlanDocument) -> str:
    if plan.batch:
        return "up to 24 h for each step of an episode, in each stage"
    if plan.duration_seconds is None:
        return "unknown: no limit is known. Set requests_per_minute or tokens_per_minute for the provider"
    slowest = max(plan.stages, key=lambda stage: stage.duration_seconds or 0)
    unknown = f"; no limit is known for {', '.join(plan.pools_without_limits)}"
    least = f"at least {phrases.duration(plan.duration_seconds)} ({slowest.limited_by})"
    return least + (unknown if plan.pools_without_limits else "")


def _caps(plan: PlanDocument) -> Piece:
    if plan.caps.max_calls is None and plan.caps.max_cost is None:
        return ""
    if plan.would_pause:
        return (
            "the run would pause at its cap; `evalfarm runs resume` with a higher one finishes it",
            "yellow",
        )
    if plan.caps.max_cost is not None and plan.worst_cost is None:
        return "unknown, since the cost has no bound"
    return "the run should fit, but pauses in the worst case" if plan.may_pause else "the run fits"


def _chances(plan: PlanDocument, terminal: Terminal) -> None:
    if plan.chances is None:
        return
    tested = any(stage.stage == "validation" for stage in plan.stages)
    later = "" if tested else ", in a later test on this pack"
    terminal.line()
    terminal.line((f"Chance of passing as {plan.goal} with a true gain of {plan.gain:+g}{later}", "bold"))
    rows = [
        [name, f"{split.cases:,}", f"{split.families:,}", *_shares(split.chances)]
        for name, split in plan.splits.items()
        if split.chances
    ]
    both = [["(both)", "", "", *_shares(plan.chances)]] if len(rows) > 1 else []
    terminal.table(["Split", "Cases", "Families", *plan.chances], [*rows, *both])


def _shares(chances: dict[Policy, float]) -> list[str]:
    return [f"{chance:.0%}" for chance in chances.values()]
