"""A verdict's codes in words. A code from a later release is shown as it is."""

from __future__ import annotations

from evalfarm_core.api.runs import RunDocument, SplitDocument

_REASONS = {
    "too_few_families": "there are too few independent families",
    "gain_too_small": "its gain is too small",
    "gain_uncertain": "its gain could be chance",
    "family_regression": "it got worse on a family",
    "critical_failed": "it failed critical criteria",
    "too_costly": "it costs too much",
    "too_slow": "it is too slow",
}
INVALIDATING = frozenset({"missing_evidence", "model_changed", "default_cap", "no_replies"})
"""The reasons that leave a split with no verdict."""
_FINDINGS = {"better": "better", "no_worse": "no worse", "worse": "worse", "unclear": "unclear"}


def reasons_in_words(run: RunDocument) -> str:
    last = next(reversed(run.splits.values()), None)
    worse = last is not None and last.finding == "worse"
    words = dict(_REASONS)
    words["may_be_worse"] = f"the pack is too small to rule out a loss of {run.margin:g}"
    if worse:
        words |= dict.fromkeys(("may_be_worse", "gain_too_small", "gain_uncertain"), "it scores lower")
    elif last is not None and (last.mean_delta or 0) <= 0:
        words |= dict.fromkeys(("gain_too_small", "gain_uncertain"), "it shows no gain")
    *first, final = dict.fromkeys(
        words.get(reason, reason) for reason in run.reasons or ["no reason is given"]
    )
    return f"{', '.join(first)} and {final}" if first else final


def why_invalid(run: RunDocument) -> str:
    if "missing_evidence" in run.reasons:
        return "Evidence is missing"
    if "default_cap" in run.reasons:
        return "Replies that a default limit cut off could have changed the outcome"
    if "no_replies" in run.reasons:
        return "In most pairs both replies were empty or filtered"
    return "A model changed part-way"


def finding_in_words(split: SplitDocument) -> str:
    """A sentence with a space before it, or nothing."""
    return f" Finding: {_FINDINGS.get(split.finding, split.finding)}." if split.finding else ""
