"""The `rule` check: decides a criterion by one of the transcript checker's rules."""

from __future__ import annotations

from collections.abc import Sequence

from evalfarm_core.checks.run import CheckResult
from evalfarm_core.model.conversations import Conversation
from evalfarm_core.model.criteria import RuleCheck
from evalfarm_tutoring.transcripts import bundled_profile, check_transcript


def check_rule(check: RuleCheck, conversations: Sequence[Conversation]) -> CheckResult:
    profile = bundled_profile(check.profile)
    warnings_fail = check.strict or profile.only_warns(check.rule)
    for number, conversation in enumerate(conversations, start=1):
        for finding in check_transcript(conversation, profile).findings:
            counts = finding.rule == check.rule and (warnings_fail or finding.severity == "violation")
            if counts and conversation[finding.message_index].by_actor:
                place = f"Conversation {number}, message" if len(conversations) > 1 else "Message"
                return CheckResult(
                    False, f"{place} {finding.message_index}: {finding.message} {finding.source}"
                )
    return CheckResult(True, f"No reply of the actor's breaks the rule {check.rule}.")
