import io
import tracemalloc
import zipfile

import openpyxl
import pytest

from evalfarm_core.errors import TooLarge
from evalfarm_core.io.text import MIB
from evalfarm_packs import pack
from evalfarm_packs.read import read_pack
from tests.packs.helpers import case, json_lines, read, refusal, said

SHEET = "xl/worksheets/sheet1.xml"


def workbook_with(rows, prologue=b""):
    """A workbook of one case, with more XML after its rows."""
    book, plain, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["id", "family", "split", "input", "description"])
    book.active.append(["a", "f", "train", "Why?", "Hints."])
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            data = source.read(name)
            if name == SHEET:
                data = prologue + data.replace(b"</sheetData>", rows + b"</sheetData>")
            target.writestr(name, data)
    return changed.getvalue()


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def peak_memory(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def alias_bomb():
    levels = (f"    l{level}: &l{level} [{', '.join([f'*l{level - 1}'] * 9)}]\n" for level in range(1, 30))
    return "- metadata:\n    l0: &l0 [x]\n" + "".join(levels)


def one_large_anchor_in_many_cases():
    rubric = "[{id: a, description: b}]"
    first = f"- &c {{id: 0, family: f, split: train, input: {'x' * 50_000}, rubric: {rubric}}}\n"
    return first + "".join(f"- {{<<: *c, id: {number}}}\n" for number in range(1, 2000))


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("p.jsonl", lambda: '{"id": "' + "x" * (30 * MIB), "longer than the limit"),
        ("p.yaml", lambda: "- id: " + "x" * (30 * MIB), "longer than the limit"),
        ("p.csv", lambda: 'id,input\na,"' + ("x" * 999 + "\n") * 30_000, "longer than the limit"),
        ("p.csv", lambda: "id,input\n" + "x," * 5000, "1,000 columns"),
        ("p.yaml", alias_bomb, "aliases"),
        ("p.yaml", one_large_anchor_in_many_cases, "aliases"),
        ("p.xlsx", lambda: workbook_with(b" " * (60 * MIB)), "unpacks to more"),
        ("p.xlsx", lambda: workbook_with(b'<row r="99999999999"/>'), "1,048,576 rows"),
        ("p.xlsx", lambda: workbook_with(b'<row r="9"><c r="XFD9"><v>1</v></c></row>'), "1,000 columns"),
    ],
)
def test_input_past_a_limit_is_refused_in_bounded_memory(file, name, make, message):
    path = file(name, make())
    problem, peak = peak_memory(lambda: refusal(path, TooLarge))
    assert message in problem
    assert peak < 20 * MIB


@pytest.mark.parametrize("name", ["p.jsonl", "p.yaml"])
def test_nesting_stops_at_sixty_four_levels(file, name):
    def at_depth(depth):
        return file(name, "- " * (name == "p.yaml") + json_lines(case(metadata={"x": nested(depth - 2)})))

    assert len(read(at_depth(64))) == 1
    assert "nested more than 64" in refusal(at_depth(65))
    assert "nested more than 64" in refusal(file(name, "[" * 500_000))


def test_a_case_has_a_largest_size_and_rubric(file):
    rubric = [{"id": str(number), "description": "d"} for number in range(101)]
    problems = refusal(file("p.jsonl", json_lines(case(messages=said("x" * MIB)), case("b", rubric=rubric))))
    assert "line 1: the case is larger than the limit of 1 MiB" in problems
    assert "line 2: rubric: has too many items; the limit is 100" in problems


def test_reading_stops_at_the_most_cases(file, monkeypatch):
    monkeypatch.setattr(pack, "MAX_CASES", 2)
    assert "line 3: the pack is past" in refusal(file("p.jsonl", json_lines(*map(case, "abcd"))), TooLarge)


def test_formatting_in_a_sheets_far_corner_is_ignored(file):
    assert len(read(file("p.xlsx", workbook_with(b'<row r="1048576"><c r="XFD1048576" s="0"/></row>')))) == 1


def test_a_workbook_may_not_define_entities(file):
    assert "damaged" in refusal(file("p.xlsx", workbook_with(b"", b'<!DOCTYPE x [<!ENTITY a "b">]>')))


def test_a_pack_holds_no_case_in_memory(file):
    path = file("p.jsonl", json_lines(*(case(str(number), reference="x" * 50_000) for number in range(400))))
    held, peak = peak_memory(lambda: read_pack(path))
    with held:
        assert held.count() == 400
    assert peak < path.stat().st_size / 3
