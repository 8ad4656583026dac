"""The `rule` check: decides a criterion by one of the transcript checker's rules."""

from __future__ import annotations

from collections.abc import Sequence

from evalfarm_core.checks.run import CheckResult
from evalfarm_core.model.conversations import Conversation, as_read, numbered
from evalfarm_core.model.criteria import RuleCheck


def check_rule(check: RuleCheck, conversations: Sequence[Conversation]) -> CheckResult:
    # Slow to import, and every worker loads this module.
    from evalfarm_tutoring.transcripts import bundled_profile, check_transcript

    profile = bundled_profile(check.profile)
    warnings_fail = check.strict or profile.only_warns(check.rule)
    for turns in map(as_read, numbered(conversations)):
        for finding in check_transcript([turn for _, turn in turns], profile).findings:
            counts = finding.rule == check.rule and (warnings_fail or finding.severity == "violation")
            number, turn = turns[finding.message_index]
            if counts and turn.by_actor:
                return CheckResult(False, f"Turn {number}: {finding.message} {finding.source}")
    return CheckResult(True, f"No reply of the actor's breaks the rule {check.rule}.")
