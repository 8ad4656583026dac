"""The JSON for the search that `auto-improve` makes over several rounds."""

from typing import Literal

from evalfarm_core.api.base import Document, Open
from evalfarm_core.api.revisions import Skill

Fate = Literal[
    "incumbent",
    "racing",
    "unusable",
    "duplicate",
    "lost_race",
    "combined",
    "failed_check",
    "led",
    "failed_final",
    "finalist",
]
Stop = Literal["rounds", "no_gain", "no_failures", "cap"]

FATES: dict[str, str] = {
    "incumbent": "the incumbent",
    "racing": "still being tried",
    "unusable": "no usable reply",
    "duplicate": "dropped as a duplicate",
    "lost_race": "lost the race",
    "combined": "gained, and was combined with others",
    "failed_check": "showed no clear gain on fresh draws",
    "led": "took the lead",
    "failed_final": "led, but did not beat the incumbent on fresh draws",
    "finalist": "the finalist",
}
STOPS: dict[str, str] = {
    "rounds": "it had run all its rounds",
    "no_gain": "it had stopped gaining",
    "no_failures": "the leader failed no training episode",
    "cap": "another round would have left too little under the cap to test a finalist",
}


class SkillChange(Document):
    action: Open[Literal["added", "rewritten", "removed"]]
    skill: Skill
    """As it was proposed, with its hypothesis."""
    before: str | None
    """The instructions of the skill that it rewrites or removes."""


class TrainingGain(Document):
    """Against the leader of the time, on the cases that both ran."""

    cases: int
    gain: float
    standard_error: float
    fixed: list[str]
    broken: list[str]
    """Both hold the descriptions of up to four criteria."""
    stages: list[int]
    """The numbers of the run's stages whose episodes it rests on."""


class SearchCandidate(Document):
    number: int
    """0 is the incumbent."""
    round: int
    parent: int | None
    combines: list[int]
    revision: str | None
    """Null if it never ran."""
    aim: str | None
    """The id of the pattern that its proposer was given."""
    changes: list[SkillChange]
    fate: Open[Fate]
    race: TrainingGain | None
    check: TrainingGain | None
    families_led: int
    """Above 0 for the members of the pool."""

    @property
    def summary(self) -> str:
        if self.combines:
            return " and ".join(f"#{number}" for number in self.combines)
        prefixes = {"rewritten": "rewrite: ", "removed": "remove: "}
        return "".join(prefixes.get(each.action, "") + each.skill.title for each in self.changes)


class SearchRound(Document):
    round: int
    calls: int
    """Made by the end of this round, in all."""
    leader: int
    gain: float
    """The leader's over the incumbent: the sum of the checks that lead to it."""


class SearchDocument(Document):
    rounds: int
    proposals: int
    """Both as they were asked for."""
    measures: str
    """Why the training scores here are no evidence."""
    history: list[SearchRound]
    candidates: list[SearchCandidate]
    stopped: Open[Stop] | None
    finalist: int | None

    def lineage(self) -> list[SearchCandidate]:
        """The candidates that lead from the incumbent to the finalist, which is last."""
        found, number = [], self.finalist
        while number:
            found.append(self.candidates[number])
            number = self.candidates[number].parent
        return found[::-1]
