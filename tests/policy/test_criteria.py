import pytest

from evalfarm_core.model.cases import Case
from evalfarm_gate.scoring.criteria import CriterionCounts, most_failed, same_criteria, titled
from evalfarm_gate.scoring.reports import Side
from tests.support.packs import make_cases


def rows(name, descriptions):
    """Only the last case fails its one criterion."""
    counts, (case,) = CriterionCounts(1), make_cases("train", 1)
    for number, description in enumerate(descriptions, start=1):
        worded = Case.model_validate({**case, "rubric": [{"id": name, "description": description}]})
        counts.add(worded, [Side(None, (name,) * (number == len(descriptions)))])
    return [(row.description, row.judged, row.passed[0], row.wordings) for row in most_failed([counts])]


@pytest.mark.parametrize("name", ["c4", "criterion-4"])
def test_numbered_criteria_are_added_up_only_if_they_say_the_same(name):
    assert rows(name, [*"AABCDEFG"])[:2] == [("G", 1, 0, 1), ("A", 2, 2, 1)]


def test_a_named_criterion_that_each_case_words_for_itself_is_one_row():
    assert rows("correct", [f"Says {number}." for number in range(8)]) == [("", 8, 7, 8)]


def test_a_calibration_names_a_criterion_by_its_description_only_where_its_id_is_not_enough():
    groups = same_criteria([("c1", "Is kind."), ("c1", "Is short."), ("c2", "Hints.")])
    assert list(titled(groups)) == ["c1: Is kind.", "c1: Is short.", "c2"]
