"""A second project, whose runs have weights, slices, flags, looks, a search, a rejudge and a rollback."""

import json
from collections import Counter

from evalfarm.client.runs import submit, wait
from evalfarm.client.sheets import source_of
from evalfarm_simulator import Reply
from tests.support.packs import BASE, BETTER, SAME, make_cases, text_of, with_critical_failure

PHYSICS = "/projects/physics"
ARABIC = (
    "جرّب هذه الحلقة، وانتبه إلى `i--` في آخرها:\n```c\nfor (i = n; i>0; --i) {\n    sum += a[i];\n}\n```\n"
    "Fractions    [██████░░░░]  3/5\nRatios       [██░░░░░░░░]  1/5\nما الذي تتوقع أن يحدث؟"
)
UNJUDGED = "A reply that the judge could not grade."
RAMBLING = "The judge rambles, and gives no verdict."
LONG_NAME = "mechanics/conservation-of-momentum/collisions-in-two-dimensions/"
ROLLBACK_REASON = "Learners found it <wordy>."


def detailed_cases():
    """Two families fail a critical criterion, and `c4` asks one thing of them and another of the rest."""
    cases = make_cases("validation", families=8, seed=5)
    for case in cases[:2]:
        cases = with_critical_failure(cases, case["family"])
    for number, case in enumerate(cases):
        case["rubric"][-1] |= {"id": "c4", "weight": 3}
        case |= {"family": f"{LONG_NAME}{number}", "domain": ("optics", "waves")[number % 2]}
        case["metadata"] = {"level": "hard"} if number < 3 else {}
    return cases


def make_runs(workspace, connection, configure):
    behaviour = workspace.simulator.behaviour
    connection.send("POST", "pointer", {"instructions": BASE})

    def run(status, kind, cases, **fields):
        source = cases if kind == "try" else workspace.pack(cases)
        ended = wait(connection, submit(connection, kind, source, **fields).id, timeout=60)
        assert ended.status == status, ended
        behaviour.intercept = None
        return ended.id

    configure("max_attempts = 1\nsearch_cases = 8\n")
    cases, training = detailed_cases(), make_cases("train", families=3, seed=6)
    behaviour.intercept = _unsteady_on(cases[-1])
    runs = {
        "detailed": run(
            "rejected", "compare", cases, instructions=BETTER, repeats=2, labels={"branch": "main"}
        )
    }
    behaviour.intercept = _unjudged_on(cases[0])
    runs["unjudged"] = run("invalid", "compare", cases, instructions=BETTER)
    behaviour.intercept = _lenient
    runs["rejudged"] = run("completed", "rejudge", cases, from_run=runs["detailed"])
    runs["passed"] = run("accepted", "compare", make_cases(seed=7), instructions=BETTER)
    runs["bench"] = run("completed", "teaching-bench", training)
    runs["reused"] = run("completed", "teaching-bench", training, reuse=True)
    runs["cancelled"] = run("paused", "auto-improve", make_cases(seed=8), max_calls=18)
    connection.send("POST", f"runs/{runs['cancelled']}/cancel", None)
    runs["capped"] = run("paused", "teaching-bench", training, max_calls=4)
    rows = [{"question": text_of(case)} for case in training]
    sheet = source_of("try", rows, ["Asks the learner a question."], None, [BASE])
    runs["tried"] = run("completed", "try", sheet, instructions=BASE)
    runs["search"] = run("accepted", "auto-improve", make_cases(seed=9), rounds=2, proposals=2, force=True)
    connection.send("POST", "pointer/rollback", {"reason": ROLLBACK_REASON})
    configure('[gate]\npolicy = "sequential"\n')
    runs["early"] = run("rejected", "compare", make_cases("validation", 200, seed=10), instructions=SAME)
    return runs


def _unsteady_on(case):
    """The candidate's first reply to it is in Arabic, with code, and is cut off."""
    seen = Counter()

    def intercept(call):
        if call.role == "actor" and text_of(case) in call.text and call.instructions == BETTER:
            seen["replies"] += 1
            return Reply.text(ARABIC, "length") if seen["replies"] == 1 else None
        return None

    return intercept


def _unjudged_on(case):
    def intercept(call):
        if call.role == "actor" and text_of(case) in call.text and call.instructions == BETTER:
            return Reply.text(UNJUDGED)
        return Reply.text(RAMBLING) if call.role == "judge" and UNJUDGED in call.text else None

    return intercept


def _lenient(call):
    names = ("no-answer", "hint", "tone", "no-question", "misconception", "c4")
    asked = [name for name in names if f'"{name}"' in call.text]
    marks = [{"criterion_id": name, "rationale": "Good enough.", "passed": True} for name in asked]
    return Reply.text(json.dumps({"judgments": marks}))
