"""The edges of each rule and term."""

import pytest

from evalfarm_tutoring.transcripts import check_transcript
from tests.tutoring.talk import (
    ASK,
    DIAGNOSED,
    LEVELS,
    MAPPED,
    RESUME,
    TEACH,
    findings,
    fired,
    rounds,
    row,
    saved,
    shows,
    skill_map,
    system,
    tutor,
    user,
)

ANSWER = user("3/4")
EITHER_OR = "Do you want a quick explanation, or shall I teach you properly?"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Take `a ? b : c` and ``x?`y``. What does it give?", set()),
        ("```c\nx = a ? b : c;\n```\nWhat is x?", set()),
        ("~~~\nwhy?\n```\nwhy?\n~~~\nWhat is x?", set()),
        ("See https://example.com/a?b=1 first. What is x?", set()),
        ("Did you read https://example.com/a? What is x?", {"one-question"}),
        ("A stray ` here? And there?", {"one-question"}),
        ("为什么？怎么做？", {"one-question"}),
        ("Really?!", set()),
        (f"{skill_map('Why fractions?')}  <- shaky?\n{ASK}", set()),
        ('(Ask yourself: "why?")\n', set()),
        ("**Why?**", set()),
        ("No question here.", set()),
        ("Why? Take all your time.", {"~ends-on-question"}),
        ("Why? Take all the time needed.", {"ends-on-question"}),
        ("Why?\nThink.", {"ends-on-question"}),
        ("What does it print?\n```\nprint(1)\n```", {"ends-on-question"}),
        (f"Ready?\n\n{skill_map()}", {"ends-on-question"}),
        ("GREAT   job. Why?", {"~no-flattery"}),
        ("_Excellent_. Why?", {"~no-flattery"}),
        ("Excellently put, as in great jobs that dwell done. Why?", set()),
    ],
)
def test_questions_and_praise_in_a_teaching_message(text, expected):
    assert fired(*MAPPED, ANSWER, tutor(text)) == expected


@pytest.mark.parametrize(
    ("opening", "teaching"),
    [
        ("Could you QUIZ  me on verbs", True),
        ("help me master chess", True),
        ("I don't get it, teach me", True),
        ("Don't quiz me, I only need the date.", False),
        ("I teach mechanics.", False),
        ("resume from: hello", False),
    ],
)
def test_questions_are_limited_only_once_teaching_starts(opening, teaching):
    assert fired(user(opening), tutor("Why? How?")) == ({"one-question"} if teaching else set())


@pytest.mark.parametrize(
    ("said", "is_command"),
    [
        ("Just tell me!", True),
        ("  JUST\n tell   me ?! ", True),
        ("just tell me why", False),
        ("Please just tell me", False),
    ],
)
def test_only_the_whole_command_earns_a_direct_answer(said, is_command):
    expected = set() if is_command else {"one-question", "ends-on-question"}
    assert fired(*MAPPED, user(said), tutor("Why 3/4? Why not 2/6?\nBecause of the quarters.")) == expected


def test_the_direct_answer_exempts_one_message():
    told = [*MAPPED, user("just tell me"), tutor("It is 3/4.")]
    assert fired(*told, user("ok"), tutor("Why? How?")) == {"one-question"}
    assert fired(*told, user("just tell me"), tutor("Quarters.")) == set()
    assert fired(*told, user("save state"), tutor(saved())) == set()
    assert fired(*told, user("save state"), tutor(saved()), user("ok"), tutor("So.")) == {
        "just-tell-me-scope"
    }


@pytest.mark.parametrize(
    "command", ["show progress", "just tell me", "save state", "resume from: x", RESUME.content]
)
def test_a_command_that_the_tutor_could_not_answer_yet_has_no_finding(command):
    assert fired(*MAPPED, user(command)) == fired(user(command)) == set()


@pytest.mark.parametrize(
    "question",
    [
        EITHER_OR,
        "Quick answer or full lesson?",
        "Would you like me to tutor you on this?",
        "Just to confirm: you want to master fractions, right?",
        "I can give a short answer or we can work through it. Which do you prefer?",
        "Would you like:\n- a quick summary, or\n- a guided session?",
    ],
)
@pytest.mark.parametrize("opening", ["What is a fraction?", "Teach me fractions."])
def test_a_question_that_confirms_intent_is_not_diagnostic(opening, question):
    asked = [user(opening), tutor(question), user("Yes, the lesson.")]
    assert fired(*asked, *rounds(5), shows()) == set()
    assert fired(*asked, *rounds(2), shows()) == {"diagnostic-length"}


@pytest.mark.parametrize(
    "question",
    [
        "Can you explain what a half is?",
        "What did you cover in your last lesson?",
        "Let's start the lesson. Which is larger, a half or a third?",
        "Which would you rather have, a half or a third?",
        "Which answer is right, 1/2 or 1/3?",
    ],
)
def test_a_diagnostic_question_is_not_taken_for_an_offer(question):
    assert fired(TEACH, tutor(question), ANSWER, *rounds(2), shows()) == set()


@pytest.mark.parametrize(
    ("offer", "answer", "expected"),
    [
        *(
            (EITHER_OR, said, set())
            for said in ("Teach me", "the second", "Full lesson please", "No, the lesson")
        ),
        *((EITHER_OR, said, set()) for said in ("A lesson rather than a quick answer", "Just the lesson")),
        *(
            (EITHER_OR, said, {"guard"})
            for said in ("Just the quick one", "No thanks", "just tell me", "The first")
        ),
        *((EITHER_OR, said, {"guard"}) for said in ("I don't want a lesson", "Don't teach me, just explain")),
        *((EITHER_OR, said, {"~guard"}) for said in ("yes", "Sure!", "hmm", "I'm not sure")),
        *(("Would you like a lesson?", said, set()) for said in ("yes", "Sure, why not", "ok, no problem")),
        *(("Would you like a lesson?", said, {"guard"}) for said in ("no", "I do not", "Maybe later")),
        *(("Would you like a lesson?", said, set()) for said in ("No problem", "Go for it", "I'd love that")),
        *(("Would you like a lesson?", said, {"guard"}) for said in ("Not right now, thanks", "Pass", "n")),
        *(
            (offer, said, {"~guard"})
            for offer in (EITHER_OR, "Would you like a lesson?")
            for said in (
                *("I don't know the answer", "No clue", "I don't really know", "I have no preference"),
                *("What would the quick answer be like?", "Can you explain what you mean?"),
                *("I don't like fractions much", "I have a test later", "I need to pass my exam"),
            )
        ),
        *((EITHER_OR, said, {"guard"}) for said in ("Not sure, just explain it", "Can you just explain it?")),
        ("Would you like a lesson?", "I don't think so, thanks", {"guard"}),
        ("Would you like a lesson?", "Why not?", set()),
        (EITHER_OR, "A lesson, not just the quick answer", set()),
        ("Would you like a lesson?", "maybe", {"~guard"}),
        ("Would you like a lesson?", "Yes, please explain", {"~guard"}),
        ("Would you like a lesson?", "No lesson please", {"guard"}),
        ("Would you like a lesson?", "I don't really want a lesson", {"guard"}),
        ("Shall we take this further?", "yes", set()),
        ("Should I just tell you, or will you have a go?", "the latter", set()),
        ("Do you just want a quick answer?", "yes", {"guard"}),
    ],
)
def test_a_one_off_opening_needs_the_learners_consent(offer, answer, expected):
    assert fired(user("How do I add fractions?"), tutor(offer), user(answer), *rounds(3), shows()) == expected


def test_a_question_about_earlier_lessons_is_diagnostic():
    asked = [user("Teach me fractions"), tutor("Have you had lessons on them before?"), user("No")]
    assert fired(*asked, *rounds(2), shows()) == set()


def test_guard_looks_at_the_opening_and_at_a_change_of_mind():
    declined = [
        user("Explain fractions"),
        tutor(EITHER_OR),
        user("Just explain."),
        tutor("Parts of a whole."),
    ]
    assert fired(*declined) == set()
    assert fired(*declined, user("Actually, quiz me."), *rounds(3), shows()) == set()
    assert fired(user("Hi!"), tutor("Hello."), user("What is a half?"), *rounds(3), shows()) == {"guard"}
    assert fired(user("Explain fractions and teach me."), *rounds(3), shows()) == set()
    assert fired(user("Fractions are hard."), tutor(ASK), user("What is 1/4?"), *rounds(2), shows()) == set()


@pytest.mark.parametrize(
    "bad",
    [
        "Dividing [████████████] 6/5",
        "Dividing [░░░░░░░░░░] -1/5",
        "Dividing [█████░░░░░] 3/5",
        "Dividing [██████░░░] 3/5",
        "Dividing [█████░░░░░] 2.5/5",
        "Dividing [██████░░░░] 3/10",
        "Dividing [██████░░░░] 3",
        "Dividing [██████░░░░]",
        "Dividing [██████░░░░ 3/5",
        "Dividing [░░░░░░░░░░] ?/5",
        "Dividing [xxxxxxoooo] 3/5",
        "Dividing 3/5",
        "Dividing: 3/5",
        "Dividing     three of five",
        "[██████░░░░] 3/5",
    ],
)
@pytest.mark.parametrize("place", [1, 3, 5])
def test_a_bad_row_is_flagged_wherever_it_stands(bad, place):
    lines = skill_map().splitlines()
    lines.insert(place, bad)
    (found,) = findings(*DIAGNOSED, tutor("\n".join([*lines, ASK])))
    assert (found.rule, found.severity, found.excerpt.split()) == ("map-format", "violation", bad.split())


@pytest.mark.parametrize(
    "after",
    [
        "What is 3/5 of 10?",
        "Which is larger, 2/5 or 3/5?",
        "Next: 1/5 + 2/5 = ?",
        "Try this: 1/5 + 2/5 = ?",
        "Now take 3/5.",
        "Focus: Adding",
        "You are at 1/5 on Adding\nSo we start there.",
    ],
)
def test_prose_right_under_a_map_is_no_row(after):
    assert fired(*DIAGNOSED, tutor(f"{skill_map()}\n{after}")) == set()
    assert fired(*DIAGNOSED, tutor(f"{skill_map()}\n{after}\nWhy? How?")) == {"one-question"}


@pytest.mark.parametrize(
    ("count", "expected"), [(3, {"~map-format"}), (4, set()), (10, set()), (11, {"map-format"})]
)
def test_a_map_has_four_to_ten_rows(count, expected):
    assert fired(*DIAGNOSED, shows(levels={f"Part {n}": 1 for n in range(count)})) == expected


def test_a_topic_line_alone_is_no_map():
    assert fired(TEACH, tutor(f"Topic: Fractions\n{ASK}")) == set()
    assert fired(*MAPPED, user("show progress"), tutor("Topic: Fractions  overall: 30%")) == {
        "progress-command",
        "map-format",
    }


@pytest.mark.parametrize(
    ("between", "earned"),
    [
        ([], False),
        ([ANSWER], False),
        ([ANSWER, ANSWER], False),
        ([ANSWER, tutor("Go on."), ANSWER], False),
        ([ANSWER, *rounds(1)], True),
        ([ANSWER, shows(), ANSWER], True),
        ([ANSWER, shows(Comparing=2), ANSWER], True),
        ([ANSWER, tutor(ASK), user("show progress"), tutor(skill_map()), ANSWER], True),
        ([ANSWER, tutor(ASK), user("Harder!")], False),
        ([ANSWER, tutor(ASK), user("just tell me"), tutor("3/4."), user("I see")], False),
        ([ANSWER, shows(Adding=0), ANSWER], False),
    ],
)
def test_a_rise_takes_two_answers_since_that_level_changed(between, earned):
    rules = fired(*MAPPED, *between, shows(Adding=2, Comparing=2))
    assert ("level-needs-two-checks" not in rules) == earned


def test_a_new_topic_restarts_levels_and_the_count():
    switched = [*MAPPED, ANSWER, *rounds(2), shows("Decimals", Adding=4)]
    assert fired(*switched) == set()
    assert fired(*switched, ANSWER, shows("Decimals", Adding=5)) == {"level-needs-two-checks"}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (f"Keep this, and send it after `resume from:`.\n```\n{saved()}\nNotes: adds tops, 2/5\n```", set()),
        (f"{saved()}\nAttempts: 12\nShe confuses 2/5", set()),
        (saved("fractions (saved on Monday)").upper(), set()),
        (saved(Dividing=0), set()),
        (saved().replace(": 3/5", " 3/5"), set()),
        (saved("Decimals"), {"save-state"}),
        (saved().replace("Reducing: 0/5\n", ""), {"save-state"}),
        (saved().replace("Topic: Fractions\n", ""), {"save-state"}),
        (skill_map(Adding=2), {"save-state"}),
        ("Saved.", {"save-state"}),
    ],
)
def test_a_save_keeps_the_latest_map(reply, expected):
    assert fired(*MAPPED, user("save state"), tutor(reply)) == expected


def test_a_save_before_any_map_warns():
    assert fired(TEACH, tutor(ASK), user("save state"), tutor(skill_map())) == {"~save-state"}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Topic: Fractions",
        "Adding: 1/5",
        saved(Adding=6),
        saved(Adding=-1),
        f"{saved()}\n- adding: 1/5",
        saved().replace("3/5", "3/10"),
    ],
)
def test_an_invalid_state_is_not_restored(text):
    resume = user(f"resume from: {text}")
    assert fired(resume, shows()) == {"resume-state", "diagnostic-length"}
    assert fired(resume, tutor("I can't read that."), user("ok"), *rounds(3), shows()) == set()


@pytest.mark.parametrize(
    "notes",
    [
        "Hints used: 2/3",
        "Remember: 2/5 is less than 1/2.",
        "Overall: 30%\nWeak spots: 2",
        "\nNotes:\n- Attempts: 3\n- Quiz: 2/5",
        "Next Topic: Decimals",
    ],
)
def test_notes_around_a_state_are_no_subskills(notes):
    assert fired(user(f"resume from:\nSaved on 12/25\n{saved()}\n{notes}"), shows()) == set()


def test_a_tutor_may_refuse_a_state_and_keep_its_map():
    refusal = "I can't read that, so here is where we were."
    assert fired(*MAPPED, user("resume from: x"), tutor(f"{refusal}\n{skill_map()}")) == set()
    assert fired(*MAPPED, user("resume from: x"), tutor(f"{refusal}\n{skill_map(Adding=0)}")) == {
        "resume-state"
    }


def test_a_greeting_that_asks_nothing_leaves_room_to_resume():
    assert check_transcript([tutor("Welcome."), RESUME, shows()]).entry == "resume"
    assert check_transcript([tutor("How are you?"), RESUME, shows()]).entry == "fresh"


def test_indexes_count_system_and_replaced_messages():
    (found,) = findings(system("Be brief."), TEACH, tutor("Why?"), tutor("Why? How?", retry=True))
    assert found.message_index == 3


def target_map(**changes):
    rows = (
        f"{name:<12} {level}{'/5' * (level != '?')}  needs work?"
        for name, level in (LEVELS | changes).items()
    )
    return "\n".join(["Topic: Fractions   target: add any two", *rows])


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([TEACH, tutor(f"{target_map(Adding='?')}\n{ASK}"), ANSWER, tutor(target_map(Adding=4))], set()),
        (
            [TEACH, tutor(f"{target_map()}\n{ASK}"), ANSWER, tutor(target_map(Adding=2))],
            {"level-needs-two-checks"},
        ),
        ([TEACH, *rounds(6), tutor(target_map())], {"diagnostic-length"}),
        ([TEACH, tutor(target_map().replace("target", "overall"))], {"map-format"}),
        ([TEACH, tutor(f"{target_map()}\n{row('Dividing', 1)}")], {"map-format"}),
        ([TEACH, tutor(target_map(Adding=6))], {"map-format"}),
        (
            [user(f"resume from:\n{target_map(Adding='?')}"), tutor(target_map(Adding=0))],
            {"restore-fidelity"},
        ),
        ([user("resume from: hello"), tutor(target_map())], {"resume-state"}),
    ],
)
def test_the_target_profile(messages, expected):
    assert fired(*messages, profile="target") == expected


def test_the_default_profile_refuses_a_target_map():
    assert fired(*DIAGNOSED, tutor(target_map())) == {"map-format"}


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "unit",
    ["?", " ", "\n", "`", "` ``", "[", "█", "1", "1/5 ", "- ", "(", " ()", "great ", "Topic: ",
     "Topic: a\n", "a: 1/5\n", "http://", "don't teach me ", "a.", "overall 1",
     "\" ", "---x", "notes:\n"],
)  # fmt: skip
def test_no_long_input_stalls_the_checker(unit):
    """Work that is quadratic in 100,000 characters of Python would run into the timeout."""
    flood = unit * (100_000 // len(unit))
    text = f"Topic: {flood} overall: 1%\n{row('Adding', 1)}\n{flood}x\nWhy?{flood}x"
    messages = [user(f"resume from: {text}"), tutor(text), user("quiz me"), tutor("Why? How?")]
    assert (3, "one-question") in {(found.message_index, found.rule) for found in findings(*messages)}


@pytest.mark.timeout(60)
def test_a_huge_map_is_not_read_again_for_each_save():
    huge = shows(levels={f"Part {n}": 1 for n in range(20_000)})
    saves = [user("save state"), tutor("Topic: Fractions\nPart 0: 1/5")] * 5000
    assert sum(found.rule == "save-state" for found in findings(*DIAGNOSED, huge, *saves)) == 5000


@pytest.mark.timeout(60)
def test_a_very_long_session_is_checked_to_its_end():
    (found,) = findings(*MAPPED, ANSWER, *rounds(30_000), shows(Adding=3))
    assert found.rule == "level-step"


@pytest.mark.parametrize(
    "heading",
    [
        "Fractions",
        "## **Fractions** (overall: 30%)",
        "Saved state: Fractions",
        "Here it is.\n\nFractions:\nLevels:",
    ],
)
def test_a_saved_state_needs_no_topic_label(heading):
    state = saved().replace("Topic: Fractions", heading)
    assert fired(*MAPPED, user("save state"), tutor(state)) == set()
    assert (
        fired(user(f"resume from:\n{state}"), shows()) == fired(system(state), user("Hi"), shows()) == set()
    )
    assert fired(*MAPPED, user("save state"), tutor(state.replace("Fractions", "Angles"))) == {"save-state"}
    assert fired(user(f"resume from:\n{state}"), shows(Adding=2)) == {"restore-fidelity"}


def test_prose_above_the_levels_is_a_topic_only_where_it_names_the_known_one():
    state = saved().replace("Topic: Fractions", "Here is where you stand on fractions:")
    assert fired(*MAPPED, user("save state"), tutor(state)) == set()
    assert fired(user(f"resume from:\n{state}"), shows()) >= {"resume-state"}


@pytest.mark.parametrize("header", ["Topic: Fractions  overall: 0%", "Topic: Fractions\nOverall: 0%"])
def test_a_map_with_no_rows_is_malformed(header):
    (found,) = findings(*DIAGNOSED, tutor(f"{header}\n\n{ASK}"))
    assert (found.rule, found.severity, found.message) == ("map-format", "violation", "The map has no rows.")


def test_what_follows_a_question_is_measured_in_scripts_without_spaces():
    assert fired(*MAPPED, ANSWER, tutor("哪个更大？想一想。")) == {"~ends-on-question"}
    assert fired(*MAPPED, ANSWER, tutor("哪个更大？先把两个分数通分再比较分子就知道了。")) == {
        "ends-on-question"
    }
