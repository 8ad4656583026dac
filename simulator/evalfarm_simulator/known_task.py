"""A task for searches whose true score is known: missing habits, unreliable skills and a noisy judge.

`KnownTask.intercept` plays every role. Give it to `Behaviour(intercept=...)`.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from random import Random
from statistics import fmean
from typing import Any

from evalfarm_simulator.behaviour import Call, Reply
from evalfarm_simulator.layout import Node, read_layout

HABITS = (
    *("greeting", "restating", "diagnosing", "hinting", "asking"),
    *("checking", "encouraging", "summarising", "illustrating", "pausing"),
)
BASE = "You are a tutor."

_CRITERIA_A_FAMILY = 5
_SHOWN_IF_KNOWN = 0.9
_SHOWN_IF_MISSING = 0.25
_SKILL = re.compile(r"Practise (\w+), in way (\d+)\.")
_CRITERION = re.compile(r"shows the habit of (\w+)")
_LETTERS = "abcdefghijklmnopqrstuvwxyz"


class KnownTask:
    """The actor shows each habit by chance: usually if it has the habit, and seldom if it lacks it.

    A skill's words fix what it does. Half of all skills teach their habit, a quarter do nothing, and a
    quarter make the actor lose another habit. With `teachable=False` no skill teaches anything.
    """

    def __init__(self, seed: int, *, missing: int = 6, noise: float = 0.08, teachable: bool = True) -> None:
        self._seed, self._noise, self._teachable = seed, noise, teachable
        self._chance = Random(f"{seed} calls")
        self._missing = Random(f"{seed} habits").sample(HABITS, missing)
        self._chances = lru_cache(64)(self._derive_chances)

    def cases(self, split: str, families: int, each: int) -> list[dict[str, Any]]:
        chance, cases = Random(f"{self._seed} {split}"), []
        for family in range(families):
            habits = chance.sample(HABITS, _CRITERIA_A_FAMILY)
            rubric = [{"id": name, "description": f"The tutor shows the habit of {name}."} for name in habits]
            for number in range(each):
                question = " ".join("".join(chance.choices(_LETTERS, k=6)) for _ in range(12))
                names = {"id": f"{split}-{family}-{number}", "family": f"{split}-{family}", "split": split}
                cases.append({**names, "messages": [{"role": "user", "content": question}], "rubric": rubric})
        return cases

    def true_score(self, instructions: str) -> float:
        """The share of criteria that the actor meets, over all possible families, without noise."""
        return fmean(self._chances(instructions).values())

    def act(self, instructions: str) -> list[str]:
        return [
            name for name, chance in self._chances(instructions).items() if self._chance.random() < chance
        ]

    def judge(self, shown: Iterable[str], wanted: Iterable[str]) -> list[bool]:
        shown = set(shown)
        return [(name in shown) != (self._chance.random() < self._noise) for name in wanted]

    def propose(self, failed: Sequence[str], aim: str | None = None) -> tuple[str, str]:
        """A habit and a skill for it: the habit aimed at, or else the one that failed most."""
        counts = Counter(self._chance.sample(failed, len(failed)))
        habit = aim if aim in HABITS else max(counts, key=counts.__getitem__, default=HABITS[0])
        return habit, f"Practise {habit}, in way {self._chance.randrange(10**6)}."

    def intercept(self, call: Call) -> Reply:
        if call.role == "actor":
            return Reply.text(" ".join(["Habits:", *self.act(call.instructions)]))
        request = read_layout("\n".join(text for _, text in call.messages))
        roles = {"judge": self._judgments, "maintainer": self._findings, "proposer": self._proposal}
        return Reply.text(json.dumps(roles[call.role](request)))

    def _derive_chances(self, instructions: str) -> Mapping[str, float]:
        known, lost = set(HABITS) - set(self._missing), set()
        for habit, way in _SKILL.findall(instructions):
            effect = Random(f"{self._seed} {habit} {way}")
            draw = effect.random()
            if draw < 0.5 and self._teachable:
                known.add(habit)
            elif draw >= 0.75:
                lost.add(effect.choice([other for other in HABITS if other != habit]))
        return {name: _SHOWN_IF_KNOWN if name in known - lost else _SHOWN_IF_MISSING for name in HABITS}

    def _judgments(self, request: Node) -> dict[str, Any]:
        shown = " ".join(turn.text for turn in request.find("turn")).split()
        ids = [criterion.attributes["id"] for criterion in request.find("criterion")]
        marks = zip(ids, self.judge(shown, ids), strict=True)
        return {
            "judgments": [{"criterion_id": name, "rationale": "Seen.", "passed": ok} for name, ok in marks]
        }

    def _findings(self, request: Node) -> dict[str, Any]:
        failures = _failures(request)
        patterns = [
            {"id": habit, "title": f"Little {habit}", "summary": "", "markdown": "", "evidence_ids": cases}
            for habit, cases in sorted(failures.items(), key=lambda item: -len(item[1]))
        ]
        return {"summary": "Some habits are missing.", "patterns": patterns}

    def _proposal(self, request: Node) -> dict[str, Any]:
        failures = _failures(request)
        aim = next((node.attributes.get("pattern") for node in request.find("aim")), None)
        habit, text = self.propose([name for name, cases in failures.items() for _ in cases], aim)
        cited = [episode.attributes["case_id"] for episode in request.find("episode")][:3]
        skill = {"id": habit, "title": habit.title(), "instructions": text, "evidence_ids": cited}
        return {"skill": {**skill, "hypothesis": f"The tutor will do more {habit}."}}


def _failures(request: Node) -> dict[str, list[str]]:
    """The cases in which each habit was missed."""
    found: dict[str, list[str]] = {}
    for episode in request.find("episode"):
        for criterion in episode.find("criterion"):
            for habit in _CRITERION.findall(criterion.text):
                found.setdefault(habit, []).append(episode.attributes["case_id"])
    return found
