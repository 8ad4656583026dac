"""What may have biased a split's result: prompts or replies that were cut, silence, and longer replies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from evalfarm_core.model.results import Flag
from evalfarm_gate.policy import Decision, Evidence, Grade, Pair, Terms
from evalfarm_gate.policy.goals import MeanTest
from evalfarm_gate.policy.length import LengthEffect, LengthPair, length_effect
from evalfarm_gate.policy.rules import MIN_GAIN, no_more_critical_failures
from evalfarm_gate.scoring.marking import MarkedDraw
from evalfarm_gate.scoring.reports import ArmReport, Caution

_INCUMBENT, _CANDIDATE = 0, 1
_ABOUT_FLAGS: dict[Flag, str] = {
    "prompt_cut": "A server read far fewer tokens than it was sent ({}), so the actor or the judge did not "
    "see its whole prompt. Raise the server's context length, and run again.",
    "default_cap": "Replies were cut off at the default limit on tokens, since the settings give none ({}). "
    "Set max_tokens for the actor, and run again.",
}


def flag_cautions(arms: Sequence[ArmReport]) -> Iterator[Caution]:
    for flag, message in _ABOUT_FLAGS.items():
        counts = [f"{arm.name} {arm.flags[flag]:,}" for arm in arms if flag in arm.flags]
        if counts:
            yield Caution(code=flag, message=message.format(f"episodes: {', '.join(counts)}"))


def length_of(draws: Sequence[MarkedDraw]) -> LengthEffect | None:
    """`draws` are the scored ones of a paired split."""
    pairs = [
        LengthPair(
            draw.family,
            draw.grades[_CANDIDATE].score - draw.grades[_INCUMBENT].score,
            *(graded.reply_characters for graded in draw.graded),
        )
        for draw in draws
    ]
    return length_effect(pairs)


def length_cautions(length: LengthEffect | None) -> Iterator[Caution]:
    if length is None or not length.explains_gain:
        return
    evidence = (
        "Too few pairs are of equal length to tell its gain from the effect of length."
        if length.gain_at_equal_length is None
        else f"At equal length its gain would be about {length.gain_at_equal_length:+.3f}."
    )
    message = (
        f"The candidate's replies are longer: {length.candidate_characters:,} characters on average, against "
        f"{length.incumbent_characters:,}. {evidence} Judges tend to favour long replies, though length may "
        "also be the true cause of a better one. `evalfarm judge sample` lets people check."
    )
    yield Caution(code="longer_replies", message=message)


def ties_in_silence(draws: Sequence[MarkedDraw], decision: Decision, terms: Terms) -> bool:
    """Whether "no worse" rests mostly on pairs in which neither arm said anything.

    Such pairs tie whatever the candidate is, so a filter that blocks every call would pass any change.
    """
    if terms.goal != "no-worse" or decision.finding != "no_worse":
        return False
    silent = sum(all({"empty", "filtered"} & set(arm.flags) for arm in draw.graded) for draw in draws)
    return 2 * silent > len(draws)


def default_cap_may_decide(draws: Sequence[MarkedDraw], decision: Decision, terms: Terms) -> bool:
    """Whether the verdict could turn, had the replies that our own cap cut off earned full marks.

    The arm that lost gets the benefit of the doubt. A cap from the settings is part of what is tested,
    and never comes here.
    """
    arm = _CANDIDATE if decision.reasons else _INCUMBENT
    cut = [draw for draw in draws if "default_cap" in draw.graded[arm].flags]
    if not cut:
        return False
    actual = Evidence.of([Pair(draw.family, *draw.grades) for draw in draws])
    uncut = Evidence.of([Pair(draw.family, *_as_if_uncut(draw, arm)) for draw in draws])
    tally = uncut.tally(lambda _, pairs: max(1, pairs / terms.repeats))
    goal_met = MeanTest(tally, terms.goal, terms.margin).met
    if not decision.reasons:
        return not goal_met
    if decision.stopped_early:
        # A sample is too small to meet the goal, but the run would have gone on.
        goal_met = tally.gain >= (MIN_GAIN if terms.goal == "better" else -terms.margin)
    blamed = {each.family for each in decision.by_family if each.confirmed_loss} or actual.losing().keys()
    cured = {
        "gain_too_small": goal_met,
        "gain_uncertain": goal_met,
        "may_be_worse": goal_met,
        "family_regression": not blamed & uncut.losing().keys(),
        "critical_failed": any(draw.grades[arm].critical_failed for draw in cut)
        and no_more_critical_failures(tally).passed,
    }
    return all(cured.get(reason) for reason in decision.reasons)


def _as_if_uncut(draw: MarkedDraw, arm: int) -> list[Grade]:
    grades = list(draw.grades)
    if "default_cap" in draw.graded[arm].flags:
        grades[arm] = grades[arm]._replace(passed=grades[arm].total, critical_failed=False)
    return grades
