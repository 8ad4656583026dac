"""The simulated maintainer and proposer. Both group the failed criteria by the habit that they are about."""

from __future__ import annotations

import json
from typing import Any

from evalfarm_simulator.habits import Habit, subject_of
from evalfarm_simulator.layout import Node

_MOST_CITED = 12


def maintainer_reply(request: Node) -> str:
    missed = _missed_habits(request)
    patterns = [_pattern(habit, case_ids) for habit, case_ids in missed.items()]
    titles = "; ".join(habit.title.lower() for habit in missed)
    summary = f"What the tutor fails to do, commonest first: {titles}." if missed else "No habit is missing."
    return json.dumps({"summary": summary, "patterns": patterns})


def proposer_reply(request: Node) -> str:
    used = {node.attributes["id"] for name in ("skill", "tried", "raced") for node in request.find(name)}
    aims = {node.attributes.get("pattern") for node in request.find("aim")}
    missed = sorted(_missed_habits(request).items(), key=lambda item: f"does-not-{item[0].id}" not in aims)
    for habit, case_ids in missed:
        if habit.id not in used:
            hypothesis = f"The tutor omits this in {_count(case_ids)}, and should do it once it is told to."
            return _skill(habit.id, habit.title, habit.advice, hypothesis, case_ids)
    attempt = len(used) + 1
    return _skill(
        f"reread-{attempt}",
        "Read the learner's message again",
        f"Read the learner's message {attempt + 1} times before you reply.",
        "No untried habit explains the failures; closer reading might.",
        _citable(request),
    )


def _missed_habits(request: Node) -> dict[Habit, list[str]]:
    """The cases in which each habit was wanted and not shown, the most missed first."""
    missed: dict[Habit, dict[str, None]] = {}
    for episode in request.find("episode"):
        for criterion in episode.find("criterion"):
            subject = subject_of(criterion.text)
            if subject is not None and subject[1]:
                missed.setdefault(subject[0], {})[episode.attributes["case_id"]] = None
    return {habit: list(missed[habit]) for habit in sorted(missed, key=lambda habit: -len(missed[habit]))}


def _citable(request: Node) -> list[str]:
    shown = [episode.attributes["case_id"] for episode in request.find("episode")]
    earlier = [case_id for node in request.find("evidence-ids") for case_id in json.loads(node.text)]
    return list(dict.fromkeys(shown + earlier))


def _pattern(habit: Habit, case_ids: list[str]) -> dict[str, Any]:
    summary = f"In {_count(case_ids)} the tutor does not {habit.title.lower()}."
    return {
        "id": f"does-not-{habit.id}",
        "title": f"Does not {habit.title.lower()}",
        "summary": summary,
        "markdown": f"{summary}\n\n**What would be better.** {habit.advice}",
        "evidence_ids": case_ids[:_MOST_CITED],
    }


def _skill(skill_id: str, title: str, instructions: str, hypothesis: str, case_ids: list[str]) -> str:
    skill = {"id": skill_id, "title": title, "instructions": instructions, "hypothesis": hypothesis}
    return json.dumps({"skill": {**skill, "evidence_ids": case_ids[:_MOST_CITED]}})


def _count(case_ids: list[str]) -> str:
    return "1 training case" if len(case_ids) == 1 else f"{len(case_ids)} training cases"
