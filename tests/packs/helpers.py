import io
import json

import pytest
from PIL import Image

from evalfarm_core.errors import BadInput
from evalfarm_packs.importers.columns import chosen_columns
from evalfarm_packs.importers.importer import import_file
from evalfarm_packs.importers.sheet import SheetOptions
from evalfarm_packs.read import read_pack


def case(id="a", **changes):
    return {
        "id": id,
        "family": f"family-{id}",
        "split": "train",
        "messages": [{"role": "user", "content": "Is 1/8 more than 1/4?"}],
        "rubric": [{"id": "hint", "description": "Gives a hint."}],
    } | changes


def said(text):
    return [{"role": "user", "content": text}]


def json_lines(*cases):
    return "".join(json.dumps(each) + "\n" for each in cases)


def put(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(path):
    """The cases in the file's order, as JSON values."""
    with read_pack(path) as pack:
        return [json.loads(line) for line in pack.lines_as_given()]


def digest(path):
    with read_pack(path) as pack:
        return pack.digest


def refusal(path, kind=BadInput):
    with pytest.raises(kind) as caught:
        read_pack(path, name=path.name)
    return caught.value.message


def imported(path, rubric=(), **columns):
    """The cases, all that was listed as not carried over, and the result itself."""
    result = import_file(path, options=SheetOptions(chosen_columns(columns.items()), rubric))
    with result.pack as pack:
        cases = [json.loads(line) for line in pack.lines_as_given()]
    return cases, "\n".join(loss.what for loss in result.losses), result


def png(width=8):
    data = io.BytesIO()
    Image.new("RGB", (width, 8), "teal").save(data, "PNG")
    return data.getvalue()
