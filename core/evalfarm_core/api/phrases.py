"""The sentences about a run that the terminal, CI reports and pages share. All of them are plain text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from evalfarm_core.api.reasons import finding_in_words, reasons_in_words, why_invalid
from evalfarm_core.api.runs import ArmReport, Incomplete, MissingEpisode, RunDocument, SplitDocument, Usage
from evalfarm_core.records import short

_FLAGS = {
    "refused": "refused",
    "cut_off": "was cut off",
    "filtered": "was filtered",
    "empty": "said nothing",
    "tool_limit": "reached the limit on tool steps",
}
_FROZEN = "A run keeps its models, addresses and max_tokens; to change one, start a new run. "
_MODEL_CHANGED = (
    "If those names are one model, list them as served_as in its section of evalfarm.toml. If not, name an "
    "exact model, not an alias or a router. Then start a new run; a holdout that has run stays consumed."
)
_MENDED_BY_FROZEN_SETTINGS = {
    "truncated",
    "unreadable_reply",
    "reply_too_large",
    "unknown_model",
    "request_refused",
    "malformed_response",
}

WAITING_FOR_STORE = "the store to take writes"


def outcome(run: RunDocument) -> str:
    """What came of the run, to stand after its status."""
    if run.error:
        passed = "The candidate passed, but was not activated. " if run.status == "accepted" else ""
        return passed + run.error.message
    if run.activated:
        became = f"Revision {short(run.candidate or '')} became generation {(run.generation or 0) + 1}"
        alone = ", on validation alone" if run.validation_only else ""
        return f"{became}, as no worse{alone}." if run.goal == "no-worse" else f"{became}."
    if run.status == "accepted":
        if run.goal == "no-worse":
            return (
                f"The candidate passed validation as no worse, within {run.margin:g}. Nothing was activated."
            )
        return "The candidate passed validation. Nothing was activated; `evalfarm promote` does that."
    if run.status == "rejected":
        return f"The candidate failed {_on(run)}: {reasons_in_words(run)}. The pointer did not move."
    if run.status == "invalid":
        return f"{why_invalid(run)}, so there is no score and no verdict."
    if run.progress:
        return f"Waiting for {run.progress.waiting_for.removesuffix('.') or 'replies'}."
    if run.status != "completed":
        return "This release does not know that status, so it counts as no verdict."
    return _finding(run)


def run_command(verb: str, run_id: str, project: str) -> str:
    """A command about a run, as it must be typed."""
    return in_project(f"evalfarm runs {verb} {run_id}", project)


def in_project(command: str, project: str) -> str:
    return command if project == "default" else f"{command} --project {project}"


def next_step(run: RunDocument) -> str | None:
    parts = filter(None, (*run.splits.values(), run.proposal, run.calibration))
    codes = {cause.code for part in parts for cause in part.missing_causes}
    caution = _FROZEN if codes & _MENDED_BY_FROZEN_SETTINGS else ""
    if run.status == "paused":
        cap = run.error.code.replace("_", "-") if run.error and run.error.code.startswith("max_") else None
        more = f" --{cap} HIGHER" if cap else ""
        return f"{caution}Nothing is lost. To go on: {run_command('resume', run.id, run.project)}{more}"
    if run.repairable:
        return f"{caution}To run only what is missing: {run_command('resume', run.id, run.project)}"
    if "model_changed" in run.reasons:
        return _MODEL_CHANGED
    if "no_replies" in run.reasons and "holdout" not in run.splits:
        return "Check the provider's content filter and the actor's max_tokens, then start a new run."
    if "holdout" in run.splits and run.splits["holdout"].drawn_from:
        return "This portion of the holdout is consumed. `evalfarm holdout status` says what is left."
    if "holdout" in run.splits:
        return "This holdout is consumed. The next promotion needs new tasks in new families."
    return None


def scope(split: SplitDocument) -> str:
    confirming = (
        f", {split.confirmation_episodes:,} more to confirm losses" if split.confirmation_episodes else ""
    )
    sealed = ", sealed" if split.sealed else ""
    families = count(split.families, "family")
    if split.stopped_early:
        families = f"{(split.wins or 0) + (split.losses or 0) + (split.ties or 0):,} of {families}"
    looks = f", {count(split.looks, 'look')}" if split.looks else ""
    return f"{count(split.expected, 'episode')} in {families}{looks}{confirming}{sealed}"


def gain(split: SplitDocument) -> str | None:
    if split.mean_delta is None:
        return None
    interval = (
        f" (95% interval {split.interval[0]:+.3f} to {split.interval[1]:+.3f})" if split.interval else ""
    )
    scores = f"Incumbent {split.incumbent_score:.3f}, candidate {split.candidate_score:.3f}"
    return f"{scores}: gain {split.mean_delta:+.3f}{interval}.{finding_in_words(split)}"


def remarks(split: SplitDocument) -> Iterator[str]:
    """What a careful reader should know besides the rules."""
    yield from split.notes
    if split.drawn_from:
        seen = count(split.candidates_seen or 0, "candidate")
        yield f"Drawn from a holdout of {split.drawn_from:,} families, which had seen {seen} before this run."
    elif split.candidates_seen is not None:
        wear = " The more it sees, the more a pass here owes to luck." if split.candidates_seen >= 5 else ""
        seen = count(split.candidates_seen, "candidate")
        yield f"This validation split had seen {seen} before this run.{wear}"
    if len(split.arms) == 1:
        yield from _only_arm(split.arms[0])
    for arm in split.arms:
        for flag, episodes in arm.flags.items():
            if flag in _FLAGS:  # The others have a warning of their own.
                yield f"{arm.name}: the actor {_FLAGS[flag]} in {count(episodes, 'episode')}."
    if any(arm.failed_attempts for arm in split.arms):
        tries = (
            f"{arm.name} {arm.attempts:,} ({sum(arm.failed_attempts.values()):,} failed)"
            for arm in split.arms
        )
        yield f"Attempts: {', '.join(tries)}."
    if not split.rules:
        roles = [
            *(arm.served or split.actor_models for arm in split.arms if arm.calls != 0),
            split.judge_models,
        ]
        if mixed := dict.fromkeys(name for names in roles if len(names) > 1 for name in names):
            yield f"More than one model served a role: {', '.join(mixed)}."


def _only_arm(arm: ArmReport) -> Iterator[str]:
    """Several arms have a table instead."""
    if arm.latency_median is not None and arm.latency_p95 is not None:
        cost = "" if arm.cost is None else f", cost {money(arm.cost)}"
        yield (
            f"The actor, {arm.model}: {arm.input_tokens:,} tokens in, {arm.output_tokens:,} out{cost}; "
            f"median latency {latency(arm.latency_median)}, 95th percentile {latency(arm.latency_p95)}."
        )


ARM_COLUMNS = (
    "Arm",
    "Model",
    "Score",
    "Cost",
    "Tokens in",
    "Tokens out",
    "Median latency",
    "95th percentile",
)


def arm_rows(split: SplitDocument) -> list[list[str]]:
    """A row under `ARM_COLUMNS` for each arm; those of a sweep from the best score down."""
    arms = split.arms if split.rules else sorted(split.arms, key=lambda arm: -(arm.score or 0))
    return [
        [
            arm.name,
            arm.model or "-",
            "-" if arm.score is None else f"{arm.score:.3f}",
            "-" if arm.cost is None else money(arm.cost),
            *("-" if tokens is None else f"{tokens:,}" for tokens in (arm.input_tokens, arm.output_tokens)),
            *("-" if wait is None else latency(wait) for wait in (arm.latency_median, arm.latency_p95)),
        ]
        for arm in arms
    ]


class ArmPoint(NamedTuple):
    rank: int
    """The arm's row in `arm_rows`, from 1."""
    name: str
    cost: float
    score: float


def score_against_cost(split: SplitDocument) -> list[ArmPoint]:
    """Of each arm whose cost is known."""
    ranked = enumerate(sorted(split.arms, key=lambda arm: -(arm.score or 0)), 1)
    return [
        ArmPoint(rank, arm.name, arm.cost, arm.score)
        for rank, arm in ranked
        if arm.cost is not None and arm.score is not None
    ]


def latency(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def summed_change(summed: float, since: int, margin: float) -> str:
    changes = f"changes accepted as no worse since generation {since} add up to {summed:+.3f}"
    if summed >= -margin - 1e-9:
        return f"With this one, the {changes}."
    return (
        f"Warning: the {changes}, a greater loss than the margin of {margin:g}, though each passed alone. "
        f"To measure it directly: evalfarm sweep --cases PACK --revision {since} --revision active"
    )


def shortfall(part: Incomplete) -> Iterator[str]:
    """Why evidence is missing, cause by cause."""
    for cause in part.missing_causes:
        role = f"{cause.role}: " if cause.role else ""
        yield f"{cause.episodes:,} missing ({role}{cause.code}): {cause.message}."


def missing_episode(episode: MissingEpisode) -> str:
    where = ", ".join(filter(None, (episode.arm, f"repeat {episode.repeat + 1}" if episode.repeat else "")))
    name = f"{episode.case_id} ({where})" if where else episode.case_id
    return ": ".join(filter(None, (name, " ".join(episode.detail.split()) or episode.code)))


def spending(usage: Usage) -> str:
    cost = "cost unknown" if usage.cost is None else f"cost {money(usage.cost)}"
    if any(prices.listed for spend in usage.by_role.values() for prices in spend.prices.values()):
        cost += " at list prices" * (usage.cost is not None)
    read = f"{usage.input_tokens:,} tokens in" + f" ({usage.cached_tokens:,} cached)" * bool(
        usage.cached_tokens
    )
    if usage.unsure_calls:
        cost += f"; {count(usage.unsure_calls, 'unanswered call')} may have been billed too"
        cost += f", for up to {money(usage.unsure_cost)}" * bool(usage.unsure_cost)
    return f"{count(usage.calls, 'call')}, {read}, {usage.output_tokens:,} out, {cost}"


def money(amount: float) -> str:
    """In whatever currency the prices are."""
    if amount >= 1 or amount == 0:
        return f"{amount:,.2f}"
    # Two significant digits at least, or two cheap arms would look the same.
    return f"{amount:.{max(4, 1 - math.floor(math.log10(abs(amount))))}f}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    )


def excerpt(text: str, longest: int = 240) -> str:
    line = " ".join(text.split())
    return line if len(line) <= longest else line[: longest - 1] + "…"


def count(number: int, noun: str) -> str:
    plural = (
        noun[:-1] + "ies" if re.search("[^aeiou]y$", noun) else noun + ("es" if noun.endswith("ch") else "s")
    )
    return f"{number:,} {noun if number == 1 else plural}"


def _finding(run: RunDocument) -> str:
    if run.rejudgment:
        return " ".join(
            f"In {name}, {each.sentence[0].lower()}{each.sentence[1:]}"
            for name, each in run.rejudgment.splits.items()
        )
    if run.calibration and run.calibration.overall:
        overall = run.calibration.overall
        return f"The judge agrees with {overall.agreement.value:.0%} of {count(overall.n, 'label')}."
    if "train" not in run.splits:
        return "It has ended."
    arms = run.splits["train"].arms
    if run.kind == "try":
        split = run.splits["train"]
        return gain(split) or f"Score {split.score:.3f} over {count(split.expected, 'reply')}."
    best = max(arms, key=lambda arm: arm.score or 0)
    if len(arms) == 1:
        return f"Score {best.score:.3f} on the training cases."
    if all(arm.score == best.score for arm in arms):
        return f"Every setting scored {best.score:.3f} on the training cases."
    return f"The highest training score was {best.score:.3f}, with {best.name}."


def _on(run: RunDocument) -> str:
    return "the holdout" if "holdout" in run.splits else "validation"
