import weakref

import pytest

from evalfarm_core.errors import BadInput, Damaged
from evalfarm_core.records import canonical_bytes, digest_of
from evalfarm_packs.duplicates import Collision, Prints, collisions, given_names, ledger, lexicon, survey
from tests.sameness.cases import case, merged, prints, prose, repeats
from tests.sameness.test_same_task import BOILERPLATE, COPIES, DIFFERENT, PLACES, QUESTIONS


def test_splits_that_share_a_task_are_refused_by_id_without_text():
    cases = [case("seen", "Why is 6 x 7 even?", split="train"), case("sealed", "Hi! Why is 8 x 9 even?")]
    with pytest.raises(BadInput) as refusal:
        survey(cases)
    assert '"sealed" (holdout) repeats "seen" (train)' in refusal.value.message
    assert "even" not in refusal.value.message


def test_a_refusal_names_fifty_cases_and_counts_the_rest():
    cases = [
        case(f"{split}{n}", prose(n), split=split) for split in ("validation", "holdout") for n in range(70)
    ]
    with pytest.raises(BadInput, match=r"^70 cases .* and 20 more") as refusal:
        survey(cases)
    assert refusal.value.message.count("repeats") == 50


def test_copies_of_a_family_count_as_one_with_a_warning():
    result = survey([case("b1", prose(1), family="b"), case("a1", prose(1), family="a"), case("c", prose(2))])
    assert result.merged == {"train": {}, "validation": {}, "holdout": {"b": "a"}}
    assert result.warnings == [
        'In holdout, families "a" and "b" count as one: cases "a1" and "b1" are the same task.'
    ]


def test_padding_a_copied_case_with_others_buys_no_family():
    cases = [case(f"{n}-{m}", prose(m and n + 100 * m), family=f"f{n}") for n in range(30) for m in range(3)]
    result = survey(cases)
    assert result.merged["holdout"] == {f"f{n}": "f0" for n in range(1, 30)}
    assert result.warnings[10:] == ["In holdout, 30 families count as 1 in all."]


def test_families_join_through_a_third():
    tasks = {"a": (1,), "b": (2,), "c": (1, 2), "d": (3,)}
    cases = [case(f"{name}{n}", prose(n), family=name) for name, some in tasks.items() for n in some]
    assert merged(cases) == {"b": "a", "c": "a"}


def test_variants_within_a_family_are_no_cause_for_a_warning():
    assert survey([case(str(n), f"What is {n} x 7?", family="times") for n in range(9)]).warnings == []


def test_an_empty_pack_has_every_split_and_no_prints():
    assert survey([]).merged == {"train": {}, "validation": {}, "holdout": {}}
    assert collisions(prints(), [("run", each) for each in prints(case("a", "text"))]) == []
    assert collisions(prints(case("a", "text")), []) == []


def test_no_case_is_kept():
    seen = []

    def stream():
        for n in range(20):
            each = case(str(n), prose(n))
            seen.append(weakref.ref(each))
            yield each
            assert sum(reference() is not None for reference in seen) <= 2

    assert len(next(survey(stream()).prints("holdout")).ids) == 20


def test_a_family_s_name_collides_but_a_task_is_reported_first(monkeypatch):
    monkeypatch.setattr(ledger, "_KNOWN_AT_ONCE", 1)
    known = [
        ("first", *prints(case("x", prose(1), family="Unit Fractions"))),
        ("second", *prints(case("y", prose(2)))),
    ]
    new = prints(*(case(str(n), prose(n), family="unit  fractions") for n in (2, 3)), case("4", prose(4)))
    assert collisions(new, iter(known)) == [
        Collision("2", "y", "second", "task"),
        Collision("3", "x", "first", "family"),
    ]


def test_every_one_of_thousands_of_copies_is_listed():
    body = prose(0).replace(".", "")
    new = [case(f"new{n}", f"{body} {prose(n, 1)[:13]}") for n in range(2500)]
    assert len(prints(*new)) == 2
    assert repeats(new, [case("old", body), case("other", prose(-1))]) == {each.id: "old" for each in new}


@pytest.mark.parametrize(
    "change", [{"keys": "not base64"}, {"sketches": "AAAA"}, {"ids": (), "families": ()}]
)
def test_unreadable_prints_are_damage_and_not_a_clean_ledger(change):
    (good,) = prints(case("a", prose(1)))
    with pytest.raises(Damaged):
        collisions([good], [("run", good.model_copy(update=change))])


def test_the_recipe_is_pinned_and_blind_to_row_order():
    # Stored fingerprints cannot be made again. If this fails, add a new format; do not change the digests.
    texts = [*DIFFERENT, *(text for pair in COPIES for text in pair), prose(0, 20).replace(".", "")]
    cases = [case(f"text-{n}", text) for n, text in enumerate(texts)]
    cases += [
        make(f"{place}-{text}", text, BOILERPLATE) for place, make in PLACES.items() for text in QUESTIONS
    ]
    (stored,) = prints(*cases)
    lists = sorted(
        (name, sorted(words)) for name, words in (vars(lexicon) | vars(given_names)).items() if name.isupper()
    )
    assert [stored] == prints(*reversed(cases))
    assert Prints.model_validate_json(canonical_bytes(stored)) == stored
    assert (digest_of(canonical_bytes(stored))[7:23], digest_of(repr(lists).encode())[7:23]) == {
        "prints/1": ("e0027c52df12253d", "488e073a56145596")
    }[stored.format]
