"""Checks a conversation with a Socratic tutor against what its text alone can show."""

from evalfarm_tutoring.transcripts.messages import TranscriptMessage, parse_transcript
from evalfarm_tutoring.transcripts.paths import entry_paths
from evalfarm_tutoring.transcripts.profile import Profile, bundled_profile, load_profile
from evalfarm_tutoring.transcripts.report import LIMITATIONS, Report, RuleFinding, check_transcript
from evalfarm_tutoring.transcripts.session import ENTRIES

__all__ = [
    "ENTRIES",
    "LIMITATIONS",
    "Profile",
    "Report",
    "RuleFinding",
    "TranscriptMessage",
    "bundled_profile",
    "check_transcript",
    "entry_paths",
    "load_profile",
    "parse_transcript",
]
