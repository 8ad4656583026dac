"""Finds signs of trouble in a revision's text. It is a pure function, and no verdict rests on it."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Literal

from evalfarm_core.api.base import Document
from evalfarm_core.model.cases import Case
from evalfarm_core.model.revisions import (
    MAX_ALL_SKILLS_CHARACTERS,
    MAX_BASE_CHARACTERS,
    MAX_SKILL_CHARACTERS,
    MAX_SKILLS,
    Revision,
)
from evalfarm_gate.improve.wording import Command, command, is_filler, sentences, words

LintRule = Literal["bounds", "length", "repeated", "conflicting", "copied-rubric"]

_LONG_BASE = 8_000
_NEARLY_FULL = 0.75
_SHORTEST_COPY, _PHRASE = 4, 6
_CONFLICTING, _REPEATED = 0.6, 0.8
# A command is compared with only this many that start alike, which keeps the time linear.
_NEIGHBOURS = 30
_FINDINGS_A_RULE = 50
_QUOTED = 160
_BASE = "base instructions"


class LintFinding(Document):
    rule: LintRule
    severity: Literal["error", "warning"]
    """Only an exceeded size limit is an error."""
    where: str
    message: str


class LintDocument(Document):
    diagnostic: Literal[True] = True
    note: str
    characters: int
    skills: int
    cases_checked: int | None
    """Training and validation cases whose rubrics were read. Null without a pack."""
    findings: list[LintFinding]
    """Up to 50 for each rule."""
    counts: dict[LintRule, int]


def lint(revision: Revision, cases: Iterable[Case] | None = None) -> LintDocument:
    passages = [
        (_BASE, revision.base),
        *((f'skill "{each.id}"', each.instructions) for each in revision.skills),
    ]
    passages = [(where, text[:MAX_BASE_CHARACTERS]) for where, text in passages]
    copies = _Copies(passages) if cases is not None else None
    counts: Counter[LintRule] = Counter()
    findings = []
    for finding in chain(
        _lengths(revision), _titles(revision), _clashes(passages), copies.among(cases or ()) if copies else ()
    ):
        counts[finding.rule] += 1
        if counts[finding.rule] <= _FINDINGS_A_RULE:
            findings.append(finding)
    return LintDocument(
        note="A lint is diagnostic: it reads wording only, calls no model, and cannot move the pointer.",
        characters=len(revision.instructions),
        skills=len(revision.skills),
        cases_checked=copies.cases if copies else None,
        findings=findings,
        counts=counts,
    )


def _warning(rule: LintRule, where: str, message: str) -> LintFinding:
    return LintFinding(rule=rule, severity="warning", where=where, message=message)


def _lengths(revision: Revision) -> Iterator[LintFinding]:
    lengths = [len(skill.instructions) for skill in revision.skills]
    measures = [
        (_BASE, len(revision.base), MAX_BASE_CHARACTERS, "characters"),
        ("all skills", len(lengths), MAX_SKILLS, "skills"),
        ("all skills", sum(lengths), MAX_ALL_SKILLS_CHARACTERS, "characters"),
        *(
            (f'skill "{skill.id}"', length, MAX_SKILL_CHARACTERS, "characters")
            for skill, length in zip(revision.skills, lengths, strict=True)
        ),
    ]
    for where, size, bound, unit in measures:
        if size > bound:
            message = f"{size:,} {unit}, where the bound is {bound:,}. Shorten it."
            yield LintFinding(rule="bounds", severity="error", where=where, message=message)
        elif where == _BASE and size > _LONG_BASE:
            message = f"{size:,} {unit} is long. Every call pays for it, and a model may overlook parts."
            yield _warning("length", where, message)
        elif size > _NEARLY_FULL * bound:
            yield _warning("length", where, f"{size:,} {unit} of the {bound:,} allowed. Little room is left.")


def _titles(revision: Revision) -> Iterator[LintFinding]:
    first: dict[tuple[str, ...], str] = {}
    for skill in revision.skills:
        if (other := first.setdefault(tuple(words(skill.title)), skill.id)) != skill.id:
            yield _warning("repeated", f'skill "{skill.id}"', f'It has the title of skill "{other}".')


def _clashes(passages: Iterable[tuple[str, str]]) -> Iterator[LintFinding]:
    alike: dict[tuple[str, ...], tuple[str, Command]] = {}
    nearby: defaultdict[str, deque[tuple[str, Command]]] = defaultdict(lambda: deque(maxlen=_NEIGHBOURS))
    reported = set()
    for where, text in passages:
        for this in map(command, sentences(text)):
            if len(this.subject) < 2 or (where, this.subject, this.forbids) in reported:
                continue
            earlier = [alike[this.subject]] if this.subject in alike else nearby[this.subject[0]]
            if finding := next(filter(None, (_clash(where, this, *each) for each in earlier)), None):
                reported.add((where, this.subject, this.forbids))
                yield finding
            alike.setdefault(this.subject, (where, this))
            nearby[this.subject[0]].append((where, this))


def _clash(where: str, this: Command, other_place: str, other: Command) -> LintFinding | None:
    ours, theirs = set(this.subject), set(other.subject)
    overlap = len(ours & theirs) / len(ours | theirs)
    opposed = this.forbids != other.forbids
    # Where each has a word that the other lacks, they may well be about two things.
    if overlap < (_CONFLICTING if opposed else _REPEATED) or (ours - theirs and theirs - ours):
        return None
    relation = "may contradict" if opposed else "repeats"
    message = f"{_quoted(this.sentence)} {relation} {_quoted(other.sentence)} ({other_place})."
    return _warning("conflicting" if opposed else "repeated", where, message)


class _Copies:
    """Looks each criterion up among the revision's phrases, so a pack takes one pass."""

    def __init__(self, passages: Iterable[tuple[str, str]]) -> None:
        self.cases = 0
        self._phrases: dict[tuple[str, ...], str] = {}
        for where, text in passages:
            said = words(text)
            for length in range(_SHORTEST_COPY, _PHRASE + 1):
                for phrase in _phrases(said, length):
                    self._phrases.setdefault(phrase, where)

    def among(self, cases: Iterable[Case]) -> Iterator[LintFinding]:
        copied = lru_cache(10_000)(self._copied)
        reported = set()
        for case in cases:
            if case.split == "holdout":
                continue
            self.cases += 1
            for criterion in case.rubric:
                if (phrase := copied(criterion.description)) and phrase not in reported:
                    reported.add(phrase)
                    yield _warning(
                        "copied-rubric",
                        self._phrases[phrase],
                        f'It copies the rubric of {case.split} case "{case.id}", criterion "{criterion.id}": '
                        f"{_quoted(criterion.description)}. Teach the habit, not the test.",
                    )

    def _copied(self, description: str) -> tuple[str, ...] | None:
        said = words(description)
        if len(said) < _SHORTEST_COPY:
            return None
        shared = (phrase for phrase in _phrases(said, min(len(said), _PHRASE)) if phrase in self._phrases)
        return next((phrase for phrase in shared if 2 * sum(map(is_filler, phrase)) <= len(phrase)), None)


def _phrases(said: list[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(said[start:] for start in range(length)), strict=False)


def _quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= _QUOTED else f'"{text[:_QUOTED]}..."'
