from fractions import Fraction

import pytest

from evalfarm_core.checks.numbers import final_answer, numbers_in, read_number, readings

SPELLINGS = {
    "3/8": [
        "3/8",
        " 3 / 8 ",
        "6/16",
        "0.375",
        "0,375",
        ".375",
        ",375",
        "⅜",
        "³⁄₈",
        "37.5%",
        "37,5 %",
        "3.75e-1",
        r"$\frac{3}{8}$",
        "= 3/8.",
    ],
    "3/2": ["1 1/2", "1½", "1 ½", "1-1/2", "1 and 1/2", "1,5", "1.500", "１.５", "١٫٥"],
    "-3/2": ["-1 1/2", "−1.5", "–1½", "3/-2", "-$1.50"],
    "1000": [
        "1,000",
        "1 000",
        "1\u202f000",
        "1'000",
        "1.000,0",
        "1,000.00",
        "1e3",
        "10³",
        "1 × 10^3",
        "$1,000",
        "+1000",
    ],
    "1234567": ["1,234,567", "1.234.567", "12,34,567"],
}


@pytest.mark.parametrize(
    ("value", "text"), [(value, text) for value, texts in SPELLINGS.items() for text in texts]
)
def test_reads_a_number_as_people_write_it(value, text):
    assert read_number(text) == Fraction(value)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "-",
        ".",
        "1/0",
        "1 1/0",
        "1 2",
        "1,2,3",
        "1/2/3",
        "3 or 4",
        "--1",
        "nan",
        "inf",
        "1_000",
        "1e999999999",
        "9" * 5000,
        "2²",
    ],
    ids=lambda text: text[:12],
)
def test_what_is_not_one_number_is_none(text):
    assert read_number(text) is None


def test_a_lone_mark_before_three_digits_has_two_readings():
    assert readings("1,375") == readings("1.375") == {Fraction(1375), Fraction(11, 8)}
    assert readings("0,375") == {Fraction(3, 8)}
    assert readings("1,000.5") == {Fraction(2001, 2)}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Add 1/4 and 1/8 to get 3/8.", "3/8"),
        ("The answer is 12, since 3 rows hold 4 each.", "12"),
        ("The answer is 3 × 4 = 12.", "12"),
        ("**Answer:** -7\nThat took 2 steps.", "-7"),
        (r"So $\boxed{\frac{3}{8}}$ of the 2 pizzas.", "3/8"),
        ("It costs $1,200.", "1200"),
        ("See pages 3-5", "5"),
        ("That makes 1 1/2 cups of H2O", "3/2"),
        ("The area is 12 cm²", "12"),
    ],
)
def test_finds_the_answer_in_prose(text, value):
    assert read_number(final_answer(text)) == Fraction(value)


@pytest.mark.parametrize(
    ("text", "found", "answer"),
    [
        ("所以答案是42。再试试7吧", ["42", "7"], "42"),
        ("温度是-5度，不是5度", ["-5", "5"], "5"),
        ("可能是42，43或1，200", ["42", "43", "1,200"], "1,200"),
        ("答えは３/４です、2ではない", ["3/4", "2"], "3/4"),
        ("정답은42입니다. 7은 아닙니다", ["42", "7"], "42"),
        ("คำตอบคือ๔๒ ไม่ใช่7", ["๔๒", "7"], "๔๒"),
        ("对.42是答案", ["42"], "42"),
        ("الجواب هو 6 و42", ["6", "42"], "42"),
        ("שווה ל-42", ["42"], "42"),
        ("水是H2O和x2", [], None),
    ],
)
def test_numbers_are_found_in_scripts_without_spaces(text, found, answer):
    assert (numbers_in(text), final_answer(text)) == (found, answer)
