"""Applies the rules to a transcript."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from evalfarm_tutoring.transcripts.lifecycle import follow
from evalfarm_tutoring.transcripts.messages import MessageLike
from evalfarm_tutoring.transcripts.profile import Profile, bundled_profile
from evalfarm_tutoring.transcripts.rules import RULES
from evalfarm_tutoring.transcripts.session import Entry

LIMITATIONS = (
    "Only what the text shows is checked. Not checked: strict grading, withholding answers, "
    "the timing of review, and tutoring quality."
)
_EXCERPT_LENGTH = 160


@dataclass(frozen=True)
class RuleFinding:
    rule: str
    severity: str
    message_index: int
    """The tutor's message at fault, counting every message from 0."""
    excerpt: str
    message: str
    source: str


@dataclass(frozen=True)
class Report:
    entry: Entry
    retries: int
    findings: tuple[RuleFinding, ...]

    @property
    def violations(self) -> int:
        return sum(finding.severity == "violation" for finding in self.findings)


def check_transcript(messages: Sequence[MessageLike], profile: Profile | None = None) -> Report:
    """Every finding, in the order of the messages. Takes time linear in their length."""
    profile = profile or bundled_profile()
    session = follow(messages, profile)
    findings = []
    for name, rule in RULES.items():
        if profile.severities[name] == "off":
            continue
        source = rule.source.format_map(vars(profile.limits) | vars(profile.map))
        for found in rule.find(session, profile):
            severity = (profile.lesser_severities if found.lesser else profile.severities)[name]
            if severity != "off":
                excerpt = found.excerpt.strip()[:_EXCERPT_LENGTH]
                findings.append(RuleFinding(name, severity, found.index, excerpt, found.message, source))
    findings.sort(key=lambda finding: finding.message_index)
    return Report(session.entry, session.retries, tuple(findings))
