import pytest
from pydantic import ValidationError

from evalfarm_core.io.validation_errors import explain
from evalfarm_core.model.cases import Case
from evalfarm_core.settings.schema import Settings
from tests.packs.helpers import case


def explained(model, values):
    with pytest.raises(ValidationError) as caught:
        model.model_validate(values)
    return explain(caught.value, model)


def test_an_unknown_field_suggests_a_field_of_its_own_object():
    rubric = [{"id": "a", "description": "d", "critcal": True}]
    assert explained(Case, case(rubric=rubric)) == [
        'rubric[0].critcal: is not a known field. Did you mean "critical"?'
    ]


def test_the_path_goes_through_named_sections():
    values = {"providers": {"main": {"base_url": "http://localhost", "api_key_en": "K"}}}
    assert explained(Settings, values) == [
        'providers.main.api_key_en: is not a known field. Did you mean "api_key_env"?'
    ]


def test_the_branch_of_a_union_is_no_part_of_the_path():
    rubric = [{"id": "a", "description": "d", "check": {"type": "contains", "text": ""}}]
    assert explained(Case, case(rubric=rubric)) == ["rubric[0].check.text: is empty. Fill it in."]


def test_a_wrong_choice_lists_the_right_ones():
    assert explained(Case, case(split="validaton")) == [
        'split: must be "train", "validation" or "holdout", not "validaton". Did you mean "validation"?'
    ]


def test_text_in_the_wrong_place_is_not_quoted():
    secret = "The sealed question is about seventeen apples"
    lines = explained(Case, case(split=secret, messages=secret, max_turns=secret, **{secret: 1}))
    assert len(lines) == 4
    assert "apples" not in "".join(lines)
