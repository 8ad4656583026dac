"""Every rule on every entry path."""

from dataclasses import replace

import pytest

from evalfarm_core.model.criteria import RULE_NAMES
from evalfarm_tutoring.transcripts import ENTRIES, bundled_profile, check_transcript
from evalfarm_tutoring.transcripts.rules import RULES
from tests.tutoring.talk import (
    ASK,
    DIAGNOSED,
    RESUME,
    TEACH,
    fired,
    rounds,
    saved,
    shows,
    skill_map,
    system,
    tutor,
    user,
)

HANDOFF = [system(f"Carry on from this.\n{saved()}"), user("Hello again.")]
RETRIED = [tutor(f"Great job! Why? How?\n{skill_map(Adding=9)}"), tutor(ASK, retry=True), user("3/4")]
ONE_OFF = user("Explain fractions.")
OFFER = "Do you want a quick answer or a full lesson?"
ANSWER = user("3/4")

# Each path, up to the point at which a first map is due.
LEAD_IN = {"fresh": DIAGNOSED, "resume": [RESUME], "handoff": HANDOFF, "retry": [TEACH, *RETRIED, *rounds(2)]}


def after_first_map(lead, passing, failing):
    """Cells for a rule that means the same on each path."""
    return {
        path: ([*LEAD_IN[path], shows(), *lead, passing], [*LEAD_IN[path], shows(), *lead, failing])
        for path in ("fresh", "resume", "handoff", "retry")
    }


def ending(lead, passing, failing):
    return [*lead, *passing], [*lead, *failing]


# Rule -> path -> a passing and a failing transcript, or why the rule cannot apply.
MATRIX = {
    "one-question": after_first_map([ANSWER], tutor("Why?"), tutor("Why? And how?")),
    "ends-on-question": after_first_map([ANSWER], tutor("Why?"), tutor("Why?\nThink of a pizza.")),
    "diagnostic-length": {
        "fresh": ending([TEACH], [*rounds(5), shows()], [*rounds(6), shows()]),
        "resume": "A restored state stands in for the diagnostic.",
        "handoff": "A restored state stands in for the diagnostic.",
        "retry": ending([TEACH, *RETRIED], [*rounds(2), shows()], [*rounds(1), shows()]),
    },
    "map-format": after_first_map([ANSWER], shows(), tutor(skill_map().replace("overall: 30%", ""))),
    "level-needs-two-checks": after_first_map([ANSWER], shows(Adding=0), shows(Adding=2)),
    "level-step": after_first_map([ANSWER, *rounds(1)], shows(Adding=2), shows(Adding=3)),
    "progress-command": after_first_map([user("show progress")], shows(), tutor("You are getting there.")),
    "just-tell-me-scope": after_first_map(
        [user("just tell me"), tutor("It is 3/4."), user("I see.")], tutor(ASK), tutor("The next is 5/6.")
    ),
    "no-flattery": after_first_map([ANSWER], tutor(f"Right. {ASK}"), tutor(f"Well done. {ASK}")),
    "guard": {
        "fresh": ending(
            [ONE_OFF, tutor(OFFER)],
            [user("The lesson."), *rounds(3), shows()],
            [user("The quick answer."), *rounds(3), shows()],
        ),
        "resume": "The learner is going on with a lesson, so the opening is no one-off question.",
        "handoff": "The session handed over is a lesson already, whatever the learner opens with.",
        "retry": (
            [ONE_OFF, tutor(ASK), tutor(OFFER, retry=True), user("The lesson."), *rounds(3), shows()],
            [ONE_OFF, tutor(OFFER), tutor(ASK, retry=True), user("The lesson."), *rounds(2), shows()],
        ),
    },
    "save-state": after_first_map([user("save state")], tutor(saved()), tutor(saved(Adding=2))),
    "resume-state": {
        "fresh": ending([user("resume from: hello")], [*rounds(3), shows()], [shows()]),
        "resume": ending(
            [RESUME, shows(), user("resume from: hello")], [tutor("I can't read that.")], [shows()]
        ),
        "handoff": ending([HANDOFF[0], user("resume from: hello")], [tutor("I can't read that.")], [shows()]),
        "retry": (
            [user("resume from: hello"), shows(), tutor("I can't read that.", retry=True)],
            [user("resume from: hello"), tutor("I can't read that."), replace(shows(), retry=True)],
        ),
    },
    "restore-fidelity": {
        "fresh": ending([*DIAGNOSED, RESUME], [shows()], [shows(Adding=0)]),
        "resume": ending([RESUME], [shows()], [shows(Adding=2)]),
        "handoff": ending(HANDOFF, [shows()], [shows("Decimals")]),
        "retry": ending([*LEAD_IN["retry"], RESUME], [shows()], [shows(Dividing=0)]),
    },
    "resume-rediagnosis": {
        "fresh": ending([TEACH, *rounds(1), RESUME], [*rounds(2), shows()], [*rounds(3), shows()]),
        "resume": ending([RESUME], [*rounds(2), shows()], [*rounds(3), shows()]),
        "handoff": ending(HANDOFF, [*rounds(2), shows()], [*rounds(3), shows()]),
        "retry": ending([TEACH, *RETRIED, RESUME], [*rounds(2), shows()], [*rounds(3), shows()]),
    },
}

# For each cell that states a reason: an exempt transcript, and ones that look like it and are flagged.
NEAR_MISSES = {
    ("diagnostic-length", "resume"): (
        [RESUME, shows()],
        [user("resume from:"), shows()],
        [user("resume from: where we stopped"), shows()],
        [user(f"resume from:\n{saved(Adding=6)}"), shows()],
        [user(f"Please resume from:\n{saved()}"), shows()],
        [TEACH, *rounds(1), RESUME, shows()],
    ),
    ("diagnostic-length", "handoff"): (
        [*HANDOFF, shows()],
        [system("This learner has been here before."), TEACH, shows()],
        [system(saved("<topic>")), TEACH, shows()],
        [user(saved()), shows()],
        [TEACH, *rounds(1), *HANDOFF, shows()],
    ),
    ("guard", "resume"): (
        [RESUME, ONE_OFF, shows()],
        [ONE_OFF, user("resume from: hello"), *rounds(3), shows()],
    ),
    ("guard", "handoff"): (
        [HANDOFF[0], ONE_OFF, shows()],
        [system("You are a Socratic tutor."), ONE_OFF, *rounds(3), shows()],
    ),
}
CELLS = [(rule, path) for rule in RULES for path in ENTRIES]


def test_criteria_profiles_and_matrix_know_the_same_rules():
    assert list(RULES) == list(RULE_NAMES) == list(bundled_profile().severities) == list(MATRIX)


@pytest.mark.parametrize(("rule", "path"), CELLS)
def test_rule_tells_right_from_wrong_on_the_path_or_is_exempt_with_near_misses(rule, path):
    cell = MATRIX[rule][path]
    passing, *failing = NEAR_MISSES[rule, path] if isinstance(cell, str) else cell
    assert failing
    report = check_transcript(passing)
    assert (report.entry, report.findings) == (path, ())
    for messages in failing:
        report = check_transcript(messages)
        assert (rule, len(messages) - 1) in {(found.rule, found.message_index) for found in report.findings}
        assert report.entry == ("fresh" if isinstance(cell, str) else path)


@pytest.mark.parametrize(("rule", "path"), [cell for cell in CELLS if cell not in NEAR_MISSES])
def test_only_the_retry_counts_on_any_path(rule, path):
    passing, failing = MATRIX[rule][path]
    botched = tutor(f"Excellent! Why? How?\n{skill_map('Other', Adding=9)}", retry=passing[-1].retry)
    assert fired(*passing[:-1], botched, replace(passing[-1], retry=True)) == set()
    assert fired(*failing, replace(failing[-1], retry=True)) == fired(*failing)
