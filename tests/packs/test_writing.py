import csv

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from evalfarm_core.errors import BadInput
from evalfarm_core.io.new_files import new_file
from evalfarm_core.model.cases import Case
from evalfarm_packs.formats.names import FORMATS
from evalfarm_packs.pack import pack_of
from evalfarm_packs.read import read_pack
from evalfarm_packs.write import write_pack
from tests.packs.helpers import case, digest, json_lines, png, said

AWKWARD = [
    *(
        "=1+1",
        "+1",
        "-1",
        "@A1",
        "\t=A1",
        "'=x",
        "#N/A",
        'json:"x"',
        "007",
        "1.0",
        "1.10",
        "1e+5",
        "1/2",
        "a #3",
    ),
    *(
        "no",
        "null",
        "TRUE",
        "~",
        "<<",
        "2025-03-04",
        "id",
        " pad ",
        "a\r\nb",
        "a\rb",
        "end\n\n",
        "\n a",
        "a\n...",
    ),
    *(
        "\0",
        "\x1b[31m",
        "\x85",
        "a \u2028 b",
        "\ufeff",
        "\uffff",
        "_x000D_",
        "_x005F_",
        "e\u0301",
        '",;',
        "😀",
    ),
]
TEXT = st.lists(st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8"), max_size=4), max_size=3).map(
    "".join
)
FILLED = TEXT.filter(str.strip)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)


def everywhere(name, text, value=None):
    check = {"type": "contains", "text": text}
    return Case(
        **case(name, messages=said(f"{text}?" if text.isspace() else text), domain=text, reference=text)
        | {"rubric": [{"id": text[:99], "description": text, "check": check}], "metadata": {text: value}}
    )


def written(cases, path):
    with pack_of(cases) as pack:
        write_pack(pack, path, force=True)
    with read_pack(path) as pack:
        return list(pack.cases_as_given())


@pytest.mark.parametrize("kind", FORMATS)
def test_every_field_and_awkward_text_survives(tmp_path, kind):
    turns = [
        {"role": "system", "content": ""},
        {"role": "assistant", "content": "Hi", "retry": True},
        *said("?"),
    ]
    schema = {"type": "json_schema", "schema": {"type": "number", "minimum": 1e-07}}
    rubric = [
        {"id": "z", "description": "d", "check": schema},
        {"id": "a", "description": "d", "critical": True},
    ]
    cases = [
        Case(**case("turns", messages=turns, rubric=rubric, reference="")),
        Case(
            **case("script", script=["7", {"say": "{saved_state}", "new_conversation": True, "system": "s"}])
        ),
        Case(**case("persona", persona="A shy pupil", max_turns=3)),
        Case(**case("long", messages=said("=😀 \r\x01" * 20_000), metadata={"a": "b c" * 30_000})),
        *(everywhere(str(number), text) for number, text in enumerate(AWKWARD)),
    ]
    assert written(cases, tmp_path / f"p.{kind}") == cases


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=40)
@given(name=FILLED, text=FILLED, value=VALUES)
def test_any_case_survives(tmp_path_factory, kind, name, text, value):
    cases = [everywhere(name, text, value)]
    assert written(cases, tmp_path_factory.getbasetemp() / f"any.{kind}") == cases


def test_no_cell_is_a_formula_or_too_long_for_a_spreadsheet(tmp_path):
    cases = [everywhere(str(number), text) for number, text in enumerate([*AWKWARD, "=😀" * 30_000])]
    written(cases, tmp_path / "p.csv")
    written(cases, tmp_path / "p.xlsx")
    with (tmp_path / "p.csv").open(encoding="utf-8-sig", newline="") as file:
        texts = [cell for row in csv.reader(file) for cell in row]
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "p.xlsx").active for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"}
    for text in texts + [cell.value for cell in cells]:
        assert not text.startswith(("=", "+", "-", "@", "\t", "\r"))
        assert len(text.encode("utf-16-le")) <= 2 * 32_767


def test_other_programs_read_the_yaml_alike(tmp_path):
    written([everywhere(str(number), text) for number, text in enumerate(AWKWARD)], tmp_path / "p.yaml")
    assert [each["reference"] for each in yaml.safe_load((tmp_path / "p.yaml").read_bytes())] == AWKWARD


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, file):
    path = file("p.csv", "old")

    def fill_the_disk():
        with new_file(path, force=True) as draft:
            draft.write_text("half")
            raise OSError(28, "No space left on device")

    with pytest.raises(BadInput, match="No space left"):
        fill_the_disk()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_file_that_appears_during_the_write_is_not_replaced(tmp_path):
    path = tmp_path / "p.csv"
    with pytest.raises(BadInput, match="already exists"), new_file(path):
        path.write_text("theirs")
    assert path.read_text() == "theirs"


@pytest.mark.parametrize("kind", FORMATS)
def test_weights_vars_tools_and_images_survive_every_format(cli, file, tmp_path, kind):
    file("a.png", png(8)), file("b.png", png(9))
    text, a, b = (
        {"type": "text", "text": "Is it broken?"},
        *({"type": "image", "path": f"{n}.png"} for n in "ab"),
    )
    call = {"type": "tool_call", "name": "refund", "schema": {"required": ["amount"]}}
    rubric = [
        {"id": str(weight), "description": "d", "weight": weight, "check": call}
        for weight in (3, 0.25, 1e-05)
    ]
    tool = {
        "name": "refund",
        "results": [{"when": {"required": ["amount"]}, "result": {"paid": 1.5}}],
        "result": "no",
    }
    cases = [
        case(
            "1",
            messages=said([text, a, b]),
            rubric=rubric,
            tools=[tool],
            max_tool_steps=3,
            vars={"who": "007", "none": ""},
        ),
        case("2", messages=said([b, text, a, text])),
        case("3", messages=said([a])),
    ]
    source = file("p.jsonl", json_lines(*cases))
    assert cli("pack", "convert", source, f"out/p.{kind}")[0] == 0
    assert digest((tmp_path / "out").rename(tmp_path / "moved") / f"p.{kind}") == digest(source)


def test_a_sheet_gives_weights_vars_and_images_in_plain_cells(file):
    file("a.png", png())
    sheet = "id;family;split;input;Image;vars.who;description;Weight\na;family-a;train;Why?;a.png;Ada;d;1,5\n"
    parts = [{"type": "text", "text": "Why?"}, {"type": "image", "path": "a.png"}]
    same = case(
        messages=said(parts), vars={"who": "Ada"}, rubric=[{"id": "c1", "description": "d", "weight": 1.5}]
    )
    assert digest(file("p.csv", sheet)) == digest(file("p.jsonl", json_lines(same)))
