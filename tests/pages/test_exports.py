import csv
import io
import json
import tracemalloc

import pytest

from evalfarm_gate.exports.spreadsheet import cell
from evalfarm_simulator import Reply
from tests.pages.support import API, HOSTILE, SHOWN
from tests.support.packs import BETTER, make_cases


@pytest.fixture
def export(farm, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    farm.gate.aim(monkeypatch)
    return lambda name, *words: farm.workspace.run("runs", "export", farm.runs.get(name, name), *words)


def lines_of(result):
    assert result.code == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


def rows_of(result):
    assert result.out.startswith("\ufeff"), result.err
    return list(csv.DictReader(io.StringIO(result.out[1:], newline="")))


def test_json_lines_give_the_run_and_then_episodes_that_add_up_to_its_scores(export):
    run, *episodes = lines_of(export("rejected"))
    assert (run["record"], run["evidence"], run["human_learning"]) == ("run", "synthetic", "unmeasured")
    for arm in ("incumbent", "candidate"):
        scores = [each["score"] for each in episodes if each["arm"] == arm]
        assert (len(scores), sum(scores) / 12) == (12, run["splits"]["validation"][f"{arm}_score"])


@pytest.mark.parametrize("form", ["html", "jsonl", "csv"])
def test_every_kind_of_run_exports_and_names_what_its_evidence_measures(farm, export, form):
    for name, run in farm.runs.items():
        assert farm.gate.get(f"{API}/runs/{run}").json()["measures"] in export(name, "--format", form).out


def test_a_sealed_holdout_is_exported_as_aggregates(export):
    run, *episodes = lines_of(export("improved"))
    assert run["splits"]["holdout"]["wins"] == 6
    assert {each["split"] for each in episodes} == {"train", "validation"}
    holdout = [row for row in rows_of(export("improved", "--format", "csv")) if row["split"] == "holdout"]
    assert [(row["record"], row["wins"]) for row in holdout] == [("split", "6"), ("arm", ""), ("arm", "")]


def test_an_invalid_run_exports_its_missing_episodes_without_a_score(export):
    _, *episodes = lines_of(export("invalid"))
    assert len(episodes) == 12
    assert [each["score"] for each in episodes if each["missing"]] == [None, None]


def test_a_paused_run_exports_what_it_has_judged_as_provisional(export):
    run, *episodes = lines_of(export("paused"))
    assert len(episodes) == run["progress"]["finished"] > 0
    assert all(each["provisional"] and each["reply"] and each["marks"] for each in episodes)


def test_hostile_text_is_exact_in_json_lines_and_inert_in_csv(export):
    assert lines_of(export("hostile"))[1]["reply"] == HOSTILE
    row = rows_of(export("hostile", "--format", "csv"))[-1]
    assert row["case_id"] == row["family"] == row["reply"] == "'" + SHOWN


@pytest.mark.parametrize("text", ["=A1", "+1", "-x", "@SUM(A1)", " \n=A1", "\tx", "＝1", "1/2", "007"])
def test_a_cell_that_a_spreadsheet_would_act_on_is_marked_as_text(text):
    assert cell(text) == "'" + text


def test_a_cell_is_left_alone_unless_it_must_change():
    plain = ["12", "a = b", "for (i = n; i>0; --i)", "a;=B1\n- an item"]
    assert [cell(text) for text in plain] == plain
    long = cell("😀" * 20_000)
    assert 32_700 < len(long.encode("utf-16-le")) // 2 <= 32_767
    assert "cut here" in long


def test_the_format_follows_the_files_ending_and_no_file_is_replaced_unasked(export, tmp_path):
    told = json.loads(export("rejected", "--output", "run.HTML", "--json").out)
    written = (tmp_path / "run.HTML").read_bytes()
    assert (told["format"], told["bytes"], written[:15]) == ("html", len(written), b"<!doctype html>")
    assert export("sweep", "--output", "run.HTML").code == 2
    assert (tmp_path / "run.HTML").read_bytes() == written
    assert export("sweep", "--output", "run.HTML", "--force").code == 0
    assert "Add --format" in export("rejected", "--output", "run.xlsx").err
    assert export("no-such-run", "--output", "other.csv").code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["run.HTML"]


def test_with_json_and_no_file_the_export_is_inside_the_one_document(export):
    plain = export("hostile", "--format", "csv").out
    assert json.loads(export("hostile", "--format", "csv", "--json").out)["content"] == plain


def test_a_download_that_breaks_leaves_no_file_and_prints_no_part(workspace):
    workspace.init()
    run = workspace.experiment("compare")["id"]
    for segment in (workspace.folder / ".evalfarm").rglob("segments/*/*"):
        segment.write_bytes(b"{}")
    before = set(workspace.folder.iterdir())
    assert "broke off" in workspace.json("runs", "export", run, "-o", "run.csv", exit=5)["error"]["message"]
    assert set(workspace.folder.iterdir()) == before
    assert workspace.run("runs", "export", run)[:2] == (5, "")


def test_memory_does_not_grow_with_the_bytes_of_the_replies(workspace):
    cases = make_cases("validation", families=6, per_family=20)
    for case in cases:
        case["rubric"] = [{"id": "asks", "description": "Asks.", "check": {"type": "contains", "text": "?"}}]
    workspace.simulator.behaviour.intercept = lambda call: Reply.text("x" * 200_000)
    workspace.init()
    run = workspace.experiment("compare", cases, BETTER, exit=1)["id"]
    replies = 2 * len(cases) * 200_000
    for name in ("run.jsonl", "run.html", "run.csv"):
        tracemalloc.start()
        try:
            written = workspace.json("runs", "export", run, "--output", name)["bytes"]
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        # Gate and client are both in this process.
        assert peak < replies / 2, name
        assert written > replies / 4


@pytest.mark.parametrize("flipped", [False, True])
def test_episodes_come_in_pages_of_any_size(farm, export, flipped):
    path, found, cursor = f"{API}/runs/{farm.runs['rejected']}/splits/validation/episodes", [], "0"
    while cursor:
        page = farm.gate.get(path, params={"limit": 5, "cursor": cursor, "flipped": flipped}).json()
        found, cursor = found + page["items"], page["next"]
    exported = [each for each in lines_of(export("rejected"))[1:] if each["flipped"] or not flipped]
    assert len(found) == (22 if flipped else 24)
    assert found == [{name: each[name] for name in found[0]} for each in exported]


def test_all_the_families_of_a_split_come_worst_first(farm):
    path = f"{API}/runs/{farm.runs['rejected']}/splits/validation/families"
    first = farm.gate.get(path, params={"limit": 11}).json()
    last = farm.gate.get(path, params={"cursor": first["next"]}).json()
    assert [each["delta"] for each in first["items"] + last["items"]] == [-0.25, 0] + [0.25] * 10
    assert last["next"] is None
    assert farm.gate.get(path, params={"cursor": "-1"}).status_code == 400
    assert farm.gate.get(f"{API}/runs/{farm.runs['sweep']}/splits/train/families").status_code == 404
