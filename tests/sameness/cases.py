import random

from evalfarm_core.model.cases import Case
from evalfarm_packs.duplicates import collisions, survey

SYLLABLES = [consonant + vowel for consonant in "bdgklmnprtv" for vowel in "aeiou"]


def case(name, text, *, family=None, split="holdout", system=None, **fields):
    turns = [text] if isinstance(text, str) else text
    roles = ["user", "assistant"] * len(turns)
    messages = [{"role": role, "content": turn} for role, turn in zip(roles, turns, strict=False)]
    if system:
        messages.insert(0, {"role": "system", "content": system})
    rubric = [{"id": "helps", "description": f"Helps with {name}."}]
    return Case(id=name, family=family or name, split=split, messages=messages, rubric=rubric, **fields)


def prose(seed, sentences=6):
    rng = random.Random(seed)
    words = ["".join(rng.choices(SYLLABLES, k=3)) for _ in range(10 * sentences)]
    return " ".join(" ".join(words[at : at + 10]) + "." for at in range(0, len(words), 10))


def prints(*cases):
    return list(survey(cases).prints("holdout"))


def repeats(new, known):
    found = collisions(prints(*new), [("ledger", each) for each in prints(*known)])
    return {collision.case_id: collision.other_id for collision in found}


def merged(cases):
    return survey(cases).merged["holdout"]
