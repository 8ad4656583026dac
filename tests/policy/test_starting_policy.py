import json
import tomllib

import pytest

from tests.support.packs import make_cases

CHECKED = {"id": "short", "description": "Says hello.", "check": {"type": "contains", "text": "hello"}}


@pytest.mark.parametrize(
    ("pack", "policy"),
    [
        (None, "sequential"),
        ("".join(json.dumps({**case, "rubric": [CHECKED]}) + "\n" for case in make_cases()), "strict"),
        ("not a pack yet", "strict"),
    ],
    ids=["the example", "graded by checks", "unfinished"],
)
def test_a_new_project_starts_on_the_policy_that_suits_its_pack(workspace, pack, policy):
    folder = workspace.folder / "new"
    folder.mkdir()
    if pack:
        (folder / "pack.jsonl").write_text(pack, encoding="utf-8")
    workspace.json("init", folder)
    assert tomllib.loads((folder / "evalfarm.toml").read_text(encoding="utf-8"))["gate"]["policy"] == policy
