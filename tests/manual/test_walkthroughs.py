"""The manual's commands, run as a reader would run them."""

import json
import re
import shlex
import subprocess
from xml.etree import ElementTree

import kubernetes_validate
import pytest
import yaml

from tests.manual.pages import ROOT, bash, read, shell_blocks
from tests.support.packs import BETTER
from tests.support.servers import require


def test_the_tutorial_runs_from_an_empty_folder(tmp_path, simulator):
    script = "".join(shell_blocks("docs/tutorial.md")).replace("http://127.0.0.1:8123/v1", simulator.url)

    out = bash(script, tmp_path)

    assert "became generation 1" in out
    assert "is active, as generation 2" in out
    assert out.rstrip().endswith("4 runs, 4 verdicts, 3 generations.")


def test_the_demo_rejects_one_candidate_promotes_one_and_improves_on_it(workspace, monkeypatch):
    monkeypatch.setenv("EVALFARM_STORE", str(workspace.folder / "the-users-own"))

    result = workspace.run("demo", "--json")

    demo = json.loads(result.out)
    outcomes = [(run["kind"], run["status"], run["execution"]) for run in demo["runs"]]
    assert outcomes == [
        ("compare", "accepted", "simulated"),
        ("promote", "rejected", "simulated"),
        ("promote", "accepted", "simulated"),
        ("auto-improve", "accepted", "simulated"),
    ]
    assert (result.code, demo["generation"], demo["verified"]) == (0, 2, True)
    assert "The provider in this demo is simulated" in result.err
    assert [path.name for path in workspace.folder.iterdir()] == ["evalfarm.toml"]


@pytest.fixture
def ci(workspace):
    """The variables of a CI job, after an admin has followed the set-up in docs/ci.md."""
    workspace.init()
    workspace.pack()
    gate = workspace.serve()
    made = bash(shell_blocks("docs/ci.md")[0], workspace.folder, **gate.environment())
    run_token, promote_token = re.findall(r"^ef_\w+", made, re.MULTILINE)
    return {
        "EVALFARM_URL": gate.url,
        "EVALFARM_RUN_TOKEN": run_token,
        "EVALFARM_PROMOTE_TOKEN": promote_token,
    }


BRANCH = "fix/$(hints)=short"


def github_job(name, variables):
    steps = yaml.safe_load(read("docs/examples/github-actions.yml"))["jobs"][name]["steps"]
    [step] = [step for step in steps if step.get("run", "").startswith("evalfarm")]
    secret = re.fullmatch(r"\$\{\{ secrets\.(\w+) \}\}", step["env"]["EVALFARM_TOKEN"])[1]
    given = {"EVALFARM_TOKEN": variables[secret], "GITHUB_RUN_ID": name, "GITHUB_STEP_SUMMARY": "evalfarm.md"}
    given |= dict.fromkeys(("COMMIT", "GITHUB_SHA"), "9f2c") | {"NUMBER": "42"}
    return step["run"], given | dict.fromkeys(("GITHUB_HEAD_REF", "GITHUB_REF_NAME"), BRANCH)


def gitlab_job(name, variables):
    return "\n".join(yaml.safe_load(read("docs/examples/gitlab-ci.yml"))[name]["script"]), {
        "CI_PIPELINE_ID": name,
        "CI_COMMIT_SHA": "9f2c",
        "CI_COMMIT_REF_NAME": BRANCH,
        "CI_MERGE_REQUEST_IID": "42",
    }


@pytest.mark.parametrize("job", [github_job, gitlab_job])
def test_the_ci_examples_compare_then_promote_and_survive_a_retry(workspace, ci, job):
    checkout = workspace.folder / "checkout"
    checkout.mkdir()
    (checkout / "instructions.md").write_text(BETTER)

    for name in ("compare", "promote", "promote"):
        script, variables = job(name, ci)
        bash(script, checkout, **ci, **variables)

        assert ElementTree.parse(checkout / "evalfarm.xml").getroot().get("failures") == "0"
        assert f"evalfarm {name}: accepted" in (checkout / "evalfarm.md").read_text(encoding="utf-8")
    labels = {"commit": "9f2c", "branch": BRANCH}
    assert [run["labels"] for run in workspace.json("runs", "list")] == [labels, {**labels, "pr": "42"}]
    assert workspace.json("revision", "list")[0]["by"].startswith("releases")


def test_each_nightly_example_adds_a_bench_and_tests_for_drift(workspace, ci):
    steps = yaml.safe_load(read("docs/examples/github-nightly.yml"))["jobs"]["nightly"]["steps"]
    cron_job = yaml.safe_load(read("docs/examples/kubernetes-nightly.yaml"))
    kubernetes_validate.validate(cron_job, "1.34", strict=True)
    pod = cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    commands = [shlex.join(["evalfarm", *each["args"]]) for each in pod["initContainers"] + pod["containers"]]
    variables = {"EVALFARM_TOKEN": ci["EVALFARM_RUN_TOKEN"], "GITHUB_RUN_ID": "1", "CI_PIPELINE_ID": "2"}

    for script in (steps[1]["run"], gitlab_job("nightly", ci)[0], "\n".join(commands)):
        out = bash(script, workspace.folder, **ci, **variables)

    assert re.search("No drift beyond noise.* 2 earlier benches", out)
    assert ElementTree.parse(workspace.folder / "trend.svg").findall("{*}circle")


@pytest.mark.parametrize("example", ["github-actions.yml", "github-nightly.yml"])
def test_the_github_example_passes_actionlint(example):
    linted = subprocess.run([require("actionlint"), ROOT / "docs/examples" / example], capture_output=True)

    assert linted.returncode == 0, linted.stdout


def test_the_api_example_starts_a_run(workspace, ci):
    require("curl")
    script = shell_blocks("docs/api.md")[0]

    out = bash(script, workspace.folder, **ci, EVALFARM_TOKEN=ci["EVALFARM_RUN_TOKEN"])

    submitted, end = json.JSONDecoder().raw_decode(out)
    assert json.loads(out[end:])["items"][0]["id"] == submitted["id"]
    assert workspace.json("runs", "watch", submitted["id"])["status"] == "completed"
