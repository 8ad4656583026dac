"""The client of release 0.1.0 can read every run and plan, whatever features they use.

`client-0.1.0.json` is the JSON Schema of what that client accepts. Never edit it.
"""

import json
from pathlib import Path

import httpx
import jsonschema
import pytest

from evalfarm_core.api.runs import RunDocument
from evalfarm_gate.api.first_client import translated
from tests.support.packs import BASE, BETTER, make_cases
from tests.support.workspace import ADMIN_TOKEN, bearer

ACCEPTED = json.loads(Path(__file__).with_name("client-0.1.0.json").read_text(encoding="utf-8"))


def read(document, name="RunDocument"):
    jsonschema.validate(document, {**ACCEPTED, "$ref": f"#/$defs/{name}"})
    return document


def test_it_submits_follows_plans_and_lists_on_a_farm_that_uses_newer_features(workspace):
    workspace.configure('[gate]\npolicy = "sequential"\n')
    workspace.init()
    compared = workspace.experiment("compare", make_cases(["validation"]))
    workspace.json("runs", "rejudge", compared["id"])
    workspace.json("try", workspace.pack(make_cases(["train"], seed=1)), "--instructions", "base.md")
    gate = workspace.serve(working=False)
    asked = {"kind": "compare", "pack": compared["pack"], "instructions": BETTER}

    project = f"{gate.url}/v1/projects/default"

    with httpx.Client(base_url=project, headers=bearer(ADMIN_TOKEN), timeout=60) as old:
        started = read(old.post("/runs", json=asked).json())
        read(old.get(f"/runs/{started['id']}").json())
        read(old.post(f"/runs/{started['id']}/pause").json())
        read(old.post("/plan", json=asked).json(), "PlanDocument")
        listed = [read(run) for run in old.get("/runs").json()["items"]]
        assert read(old.get("/revisions/active").json(), "RevisionDocument")["base"] == BASE
        assert old.get("/runs/unknown").json()["error"]["code"] == "not_found"

    true = gate.get("/v1/projects/default/runs").json()["items"]
    assert [run["kind"] for run in true] == ["compare", "try", "rejudge", "compare"]
    assert [run["kind"] for run in listed] == ["compare", "teaching-bench", "compare", "compare"]
    assert 'Its policy is "sequential"' in started["notes"][-1]
    with pytest.raises(jsonschema.ValidationError):
        read(true[0])


def test_every_word_that_a_run_can_hold_is_known_to_it_or_translated():
    """A new word in one of these fields needs a line in `first_client`."""
    schema = RunDocument.model_json_schema(mode="serialization")
    now = {**schema["$defs"], "RunDocument": schema}
    added = {
        (name, field)
        for name, old in ACCEPTED["$defs"].items()
        for field, accepted in old.get("properties", {}).items()
        if name in now and words(now[name]["properties"][field]) - words(accepted)
    }

    assert added <= {
        ("RunDocument", "kind"),
        ("RunDocument", "policy"),
        ("ArmReport", "flags"),
        ("ProgressDocument", "stage"),
        ("PoolUse", "source"),
    }
    assert ("RunDocument", "kind") in added


def words(schema):
    if isinstance(schema, list):
        return {word for each in schema for word in words(each)}
    if isinstance(schema, dict):
        return {*schema.get("enum", ()), *words(list(schema.values()))}
    return set()


def test_unknown_flags_and_stages_are_left_out():
    split = {"arms": [{"flags": {"prompt_cut": 1, "empty": 2}}]}
    progress = {"stage": "later", "pools": [{"source": "guessed"}]}
    run = {"kind": "sweep", "policy": "strict", "notes": [], "splits": {"train": split}, "progress": progress}

    found = translated(run)

    assert found["splits"]["train"]["arms"] == [{"flags": {"empty": 2}}]
    assert (found["progress"], found["notes"]) == ({"stage": None, "pools": [{"source": "learned"}]}, [])
