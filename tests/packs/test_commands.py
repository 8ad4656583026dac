import tomllib

import pytest

from evalfarm.main import run
from evalfarm_core.settings.schema import PLACEHOLDER_MODEL, Settings
from evalfarm_packs.formats.names import FORMATS
from tests.packs.helpers import digest, json_lines, read
from tests.support.packs import make_cases


def unsplit(cases):
    return [{name: value for name, value in case.items() if name != "split"} for case in cases]


def splits_of(path):
    return {case["id"]: case["split"] for case in read(path)}


def test_check_counts_cases_and_families_without_settings(cli, file):
    path = file("p.jsonl", json_lines(*make_cases(per_family=2)))
    counts = {"cases": 12, "families": 6, "independent_families": 6}
    assert cli("pack", "check", path) == (
        0,
        {
            "digest": digest(path),
            "cases": 36,
            "families": 18,
            "splits": {"train": counts, "validation": counts, "holdout": counts},
            "entry_paths": {"fresh": 36, "resume": 0, "handoff": 0, "retry": 0},
            "warnings": [],
        },
    )


def test_check_warns_of_a_pack_that_cannot_pass(cli, file):
    cases = make_cases(["train", "validation"])
    cases[-1]["messages"] = cases[-2]["messages"]
    cases[0]["family"] = cases[1]["family"].upper()
    code, summary = cli("pack", "check", file("p.jsonl", json_lines(*cases)))
    assert code == 0
    for warning, words in zip(
        summary["warnings"],
        ["5 of the 6", "no holdout cases", "count as one", "spell them alike"],
        strict=True,
    ):
        assert words in warning


@pytest.mark.parametrize(
    ("reference", "warned"), [("\frac{1}{2}", True), ("isnâ€™t", True), ("\\frac{1}{2} isn’t âge", False)]
)
def test_check_warns_of_text_that_was_garbled_before_it_was_read(cli, file, reference, warned):
    cases = make_cases()
    cases[3]["reference"] = reference
    warnings = cli("pack", "check", file("p.jsonl", json_lines(*cases)))[1]["warnings"]
    assert [cases[3]["id"] in warning for warning in warnings] == [True] * warned


def test_check_refuses_a_task_that_is_in_two_splits(cli, file):
    cases = make_cases()
    cases[-1]["messages"] = cases[0]["messages"]
    code, document = cli("pack", "check", file("p.jsonl", json_lines(*cases)))
    assert (code, document["error"]["code"]) == (2, "bad_input")
    assert cases[-1]["id"] in document["error"]["message"]


def test_check_shows_names_as_text(file, capsys):
    cases = make_cases("train", families=2)
    cases[0]["family"], cases[1]["family"] = "\x1b[2J[red]A", "\x1b[2J[red]a"
    assert run(["pack", "check", str(file("p.jsonl", json_lines(*cases)))]) == 0
    assert '"\\x1b[2J[red]A"' in capsys.readouterr().out


def test_convert_replaces_a_file_only_when_forced(cli, file):
    source, target = file("p.jsonl", json_lines(*make_cases())), file("p.csv", "mine")
    assert cli("pack", "convert", source, target)[0] == 2
    assert target.read_text() == "mine"
    assert cli("pack", "convert", source, target, "--force")[1]["digest"] == digest(source)
    assert read(target) == read(source)
    assert ".xlsx" in cli("pack", "convert", source, "p.doc")[1]["error"]["message"]


def test_split_deals_whole_families_by_the_seed_alone(cli, file, tmp_path):
    cases = unsplit(make_cases("train", families=20, per_family=2))
    forwards, backwards = file("f.jsonl", json_lines(*cases)), file("b.jsonl", json_lines(*cases[::-1]))
    _, summary = cli("pack", "split", forwards, "1.csv", "--seed", 1, "--shares", "40/30/30")
    assert [counts["families"] for counts in summary["splits"].values()] == [8, 6, 6]
    assert summary["warnings"] == []
    cli("pack", "split", backwards, "2.yaml", "--seed", 1, "--shares", "0.4,0.3,0.3")
    cli("pack", "split", forwards, "3.json", "--seed", 2, "--shares", "40/30/30")
    assert splits_of(tmp_path / "1.csv") == splits_of(tmp_path / "2.yaml") != splits_of(tmp_path / "3.json")
    assert unsplit(read(tmp_path / "1.csv")) == cases


@pytest.mark.parametrize("seed", range(4))
def test_split_keeps_copies_of_a_task_together(cli, file, tmp_path, seed):
    cases = unsplit(make_cases("train", families=9))
    cases[0]["messages"] = cases[1]["messages"] = cases[2]["messages"]
    assert cli("pack", "split", file("p.jsonl", json_lines(*cases)), "out.jsonl", "--seed", seed)[0] == 0
    assert len({case["split"] for case in read(tmp_path / "out.jsonl")[:3]}) == 1


def test_split_warns_of_moving_used_families_unless_they_are_kept(cli, file, tmp_path):
    source = file("p.jsonl", json_lines(*make_cases("train"), *unsplit(make_cases("holdout", families=12))))
    assert "moved into the holdout" in cli("pack", "split", source, "all.jsonl")[1]["warnings"][0]
    assert cli("pack", "split", source, "kept.jsonl", "--keep")[1]["warnings"] == []
    assert [case["split"] == "train" for case in read(tmp_path / "kept.jsonl")] == [True] * 6 + [False] * 12


@pytest.mark.parametrize("shares", ["1/1", "0/0/0", "-1/1/1", "a/b/c"])
def test_split_needs_three_shares(cli, shares):
    assert (
        "three numbers" in cli("pack", "split", "a.csv", "b.csv", "--shares", shares)[1]["error"]["message"]
    )


def test_import_writes_a_pack_that_can_pass_and_says_what_was_lost(cli, file):
    rows = [{"input": case["messages"], "target": "4", "setup": "ls"} for case in make_cases()]
    code, summary = cli("pack", "import", file("samples.jsonl", json_lines(*rows)), "p.xlsx")
    assert (code, summary["from"], summary["cases"], summary["warnings"]) == (0, "inspect", 18, [])
    assert summary["not_carried"][0]["count"] == 18
    assert cli("pack", "check", "p.xlsx")[1]["digest"] == summary["digest"]


@pytest.mark.parametrize("options", [*(["--format", kind] for kind in FORMATS), ["--example", "socratic"]])
def test_init_writes_a_pack_that_can_pass(cli, tmp_path, options):
    code, document = cli("init", "new folder", *options)
    assert (code, document["next"][0]) == (0, "cd 'new folder'")
    assert "public" in document["warnings"][0]
    (path,) = (tmp_path / "new folder").glob("pack.*")
    assert cli("pack", "check", path)[1]["warnings"] == []


def test_the_starter_settings_are_valid_with_every_comment_taken_up(cli, tmp_path):
    cli("init")
    text = (tmp_path / "evalfarm.toml").read_text()
    assert Settings.model_validate(tomllib.loads(text)).actor.model == PLACEHOLDER_MODEL
    lines = [
        line[2:] if line.startswith("# [") or (line[:2] == "# " and " = " in line) else line
        for line in text.split("\n")
    ]
    assert Settings.model_validate(tomllib.loads("\n".join(lines))).judge.input_price_per_million == 1


def test_init_never_overwrites_and_keeps_the_state_out_of_git(cli, file):
    instructions, ignore = file("instructions.md", "Mine."), file(".gitignore", "*.log")
    assert cli("init")[1]["kept"] == ["instructions.md"]
    assert cli("init")[1]["written"] == []
    assert (instructions.read_text(), ignore.read_text()) == ("Mine.", "*.log\n.evalfarm/\n")
