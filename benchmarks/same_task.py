"""Recall under edits, false matches and time of the same-task test.

python benchmarks/same_task.py            generated cases of 8, 20 and 60 words
python benchmarks/same_task.py PACK       the cases of a JSON Lines pack
python benchmarks/same_task.py --scale N  N new cases against a ledger of N
"""

from __future__ import annotations

import argparse
import random
import re
import resource
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise, product
from pathlib import Path

from evalfarm_core.model.cases import Case, Message, Split
from evalfarm_core.model.criteria import Criterion
from evalfarm_packs.duplicates import Prints, collisions, survey

RUBRIC = (Criterion(id="helps", description="Helps the learner."),)
SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvz" for vowel in "aeiou"]
# Word frequencies follow Zipf's law under real function words, so unrelated cases share some wording.
_maker = random.Random(0)
VOCABULARY = [
    *["the", "of", "and", "a", "to", "in", "is", "it", "that", "for", "how", "what", "with", "by"],
    *("".join(_maker.choices(SYLLABLES, k=3)) for _ in range(5000)),
]
WEIGHTS = list(accumulate(1 / rank for rank in range(3, len(VOCABULARY) + 3)))

SHORT_CASES = [
    "{0} cut a rope into 4 pieces of 3 m. How long was it?",
    "{0} reckons that 0.25 is bigger than 0.3. Why is that wrong?",
    "Can you check what {0} wrote for question 5?",
    "There are 12 sweets and {0} takes a third. How many are left?",
    "I share 18 stickers with {0}. How many do we each get?",
    "{0} told me that heavy things fall faster.",
    "According to {0}, a square is not a rectangle.",
    "{0}'s garden is 6 m by 4 m. What is its area?",
    "How old is {0} if she was 7 five years ago?",
    "{0} is 140 cm tall. What is that in metres?",
]
PEOPLE = [
    *("Emily", "Carlos", "Aaliyah", "Haruto", "Chiamaka", "Siobhán", "Rajesh", "Mr. Novak", "Grace"),
    *("Xiao Ming", "Yevgenia", "Tiwa", "Ji-ho", "Mehmet", "Kalani", "Oliver", "Nomvula", "Farah"),
]

Edit = Callable[[list[str], int], list[str]]
"""From a case's texts, and the place of the learner's first, to the copy's."""


def prose(rng: random.Random, words: int) -> str:
    sentences = []
    for start in range(0, words, 10):
        sentence = rng.choices(VOCABULARY, cum_weights=WEIGHTS, k=min(10, words - start) - 1)
        sentence.insert(rng.randrange(len(sentence) + 1), str(rng.randrange(100)))
        sentences.append(" ".join(sentence).capitalize() + ".")
    return " ".join(sentences)


def generated(name: str, count: int, text: Callable[[random.Random], str]) -> Iterator[Case]:
    rng = random.Random(name)
    for number in range(count):
        yield case_of(f"{name}-{number}", text(rng))


def case_of(label: str, text: str) -> Case:
    messages = (Message(role="user", content=text),)
    return Case(id=label, family=label, split="holdout", messages=messages, rubric=RUBRIC)


def everywhere(change: Callable[[str], str]) -> Edit:
    return lambda texts, _: [change(text) for text in texts]


def around(before: str, after: str = "") -> Edit:
    def edit(texts: list[str], first: int) -> list[str]:
        texts = [*texts[:first], before + texts[first], *texts[first + 1 :]]
        return [*texts[:-1], texts[-1] + after]

    return edit


def swap_a_word(texts: list[str], _: int) -> list[str]:
    """The most used word that is always capitalised, often a name, becomes a name on no list."""
    text = " ".join(texts)
    words = [word for word in re.findall(r"\b[A-Z][a-z]{2,}\b", text) if word.lower() not in text]
    word = max(words, key=words.count, default="nothing")
    return [re.sub(rf"\b{word}\b", "Oluwaseun", text) for text in texts]


def together(*edits: Edit) -> Edit:
    def edit(texts: list[str], first: int) -> list[str]:
        for each in edits:
            texts = each(texts, first)
        return texts

    return edit


NUMBERS = everywhere(lambda text: re.sub(r"\d+", lambda match: f"{int(match[0]) * 37 + 1000:,}", text))
CAPITALS = everywhere(lambda text: text.upper().replace(" ", "  "))
COURTESY = around("Good morning, hope you are well! ", " Thanks so much in advance.")
EDITS: dict[str, Edit] = {
    "numbers": NUMBERS,
    "case, spacing": CAPITALS,
    "no punctuation": everywhere(lambda text: re.sub(r"[.,!?:;'\"]", "", text)),
    "greeting, sign-off": COURTESY,
    "unusual greeting": around("Ahoy from rainy Leeds! "),
    "one word swapped": swap_a_word,
    "numbers, case, greeting": together(NUMBERS, CAPITALS, COURTESY),
    "those and a word": together(swap_a_word, NUMBERS, CAPITALS, COURTESY),
}


def copied(case: Case, edit: Edit) -> Case:
    first = next(at for at, message in enumerate(case.messages) if message.role == "user")
    texts = edit([message.content for message in case.messages], first)
    messages = tuple(
        Message(role=old.role, content=text) for old, text in zip(case.messages, texts, strict=True)
    )
    return case.model_copy(update={"family": f"copy of {case.family}", "messages": messages})


def prints_of(cases: Iterable[Case], split: Split = "holdout") -> list[Prints]:
    return list(survey(cases).prints(split))


def accuracy(title: str, cases: list[Case]) -> None:
    cases = [case.model_copy(update={"split": "holdout"}) for case in cases]
    original = survey(cases)
    known = [(None, prints) for prints in original.prints("holdout")]
    families = len({case.family for case in cases})
    print(f"{title}: {len(cases):,} cases; {len(original.merged['holdout'])} of {families:,} families merged")
    for name, edit in EDITS.items():
        # Each copy comes in a pack of its own, where nothing marks its boilerplate as such.
        copies = [prints for case in cases[:300] for prints in prints_of([copied(case, edit)])]
        print(f"  {name:26}{len(collisions(copies, known)) / len(copies):7.1%} caught")


def names() -> None:
    caught = total = 0
    for text, (old, new) in product(SHORT_CASES, pairwise(PEOPLE)):
        cases = [case_of(name, text.format(name)) for name in (old, new)]
        caught += bool(survey(cases).merged["holdout"])
        total += 1
    print(f"a name swapped in a short case: {caught} of {total} caught")


def scale(count: int) -> None:
    shared = prose(random.Random(1), 50)
    kinds: dict[str, Callable[[random.Random], str]] = {
        "distinct": lambda rng: prose(rng, 60),
        "shared boilerplate": lambda rng: f"{shared} {prose(rng, 20)}",
        "near copies": lambda rng: " ".join([shared.replace(".", ""), *rng.choices(VOCABULARY, k=2)]),
    }
    for kind, text in kinds.items():
        start = time.process_time()
        sum(1 for _ in generated("old", count, text))
        making = time.process_time() - start
        known = prints_of(generated("old", count, text))
        new = prints_of(generated("new", count, text))
        surveyed = time.process_time()
        found = len(collisions(new, ((None, prints) for prints in known)))
        print(
            f"{kind:20} survey {(surveyed - start - 3 * making) / 2:5.1f} s a pack, "
            f"ledger {time.process_time() - surveyed:4.1f} s, {found:,} of {count:,} collide, "
            f"{sum(len(prints.model_dump_json()) for prints in new) // count} bytes a case"
        )
        del known, new
    print(
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB (as Linux counts)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pack", nargs="?", type=Path)
    parser.add_argument("--scale", type=int, metavar="N")
    options = parser.parse_args()
    if options.scale:
        scale(options.scale)
    elif options.pack:
        lines = options.pack.read_bytes().splitlines()
        accuracy(options.pack.name, [Case.model_validate_json(line) for line in lines if line.strip()])
    else:
        names()
        for words in (8, 20, 60):
            cases = generated("case", 5000, lambda rng, words=words: prose(rng, words))
            accuracy(f"{words} words", list(cases))


if __name__ == "__main__":
    main()
