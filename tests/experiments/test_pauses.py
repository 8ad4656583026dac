"""A run that cannot go on pauses, says why, keeps what it paid for, and can be resumed."""

import re
import signal
import threading

import pytest

from evalfarm_simulator import Reply
from tests.support.packs import BETTER, make_cases
from tests.support.servers import wait_until
from tests.support.workspace import kill

PRICED = "max_tokens = 1000\ninput_price_per_million = 2\noutput_price_per_million = 10"


def bench(workspace, *more, families=30, exit=0):
    pack = workspace.pack(make_cases(["train"], families=families))
    return workspace.json("teaching-bench", "--cases", pack, *more, exit=exit)


def hold_after(workspace, calls):
    """Keep every reply after that many waiting, until the event is set."""
    release = threading.Event()
    workspace.simulator.behaviour.intercept = lambda _: (
        Reply(until=release) if workspace.calls >= calls else None
    )
    return release


def test_spent_quota_pauses_keeps_the_replies_and_resumes(workspace):
    workspace.init()
    broke = Reply.error(429, "insufficient_quota", "You exceeded your current quota.")
    workspace.simulator.behaviour.intercept = lambda _: broke if workspace.calls >= 20 else None

    run = bench(workspace, exit=5)

    assert (run["status"], run["error"]["code"], run["usage"]["calls"]) == ("paused", "quota_exhausted", 20)
    workspace.simulator.behaviour.intercept = None
    assert workspace.json("runs", "resume", run["id"])["splits"]["train"]["score"] == 0.75
    assert workspace.calls == 60


@pytest.mark.parametrize(("status", "code"), [(404, "unknown_model"), (401, "bad_credentials")])
def test_a_judge_that_cannot_be_used_pauses_before_the_budget_and_the_holdout_are_spent(
    workspace, status, code
):
    workspace.init()
    workspace.simulator.behaviour.intercept = lambda call: (
        Reply.error(status) if call.role == "judge" else None
    )

    run = workspace.experiment("promote", make_cases(families=100), exit=5)

    assert run["error"]["code"] == code
    assert workspace.calls <= 16
    assert workspace.json("holdout", "status")["consumed"] == []


def test_a_provider_that_is_down_pauses_the_run_and_costs_no_attempts(workspace):
    workspace.configure("[run]\nmax_attempts = 1\noutage_seconds = 0.5\n")
    workspace.init()
    workspace.simulator.behaviour.intercept = lambda _: Reply.error(500)

    run = bench(workspace, exit=5)

    assert run["error"]["code"] == "provider_unavailable"
    workspace.simulator.behaviour.intercept = None
    assert workspace.json("runs", "resume", run["id"])["splits"]["train"]["missing"] == 0


def test_a_refused_account_is_paused_in_the_providers_words_and_the_printed_command_resumes_it(workspace):
    workspace.configure("[run]\nmax_attempts = 1\noutage_seconds = 1\n")
    project = ("--project", "algebra")
    workspace.json("revision", "init", workspace.write("base.md", BETTER), *project)
    frozen = Reply.error(422, "tenant_state", "Ledger 7 is frozen.")
    workspace.simulator.behaviour.intercept = lambda _: frozen

    out = workspace.run("teaching-bench", "--cases", workspace.pack(), *project).out

    assert "Ledger 7 is frozen." in " ".join(out.split())
    workspace.simulator.behaviour.intercept = None
    [command] = re.findall(r"To go on: evalfarm (.*)", out)
    assert workspace.json(*command.split())["status"] == "completed"


def test_a_firewall_that_blocks_one_case_pauses_nothing(workspace):
    workspace.configure("[run]\nretry_seconds = 0.5\n")
    workspace.init()
    cases = make_cases(["train"], families=5)
    blocked = cases[3]["messages"][0]["content"]
    workspace.simulator.behaviour.intercept = lambda call: (
        Reply.raw("<p>Blocked.", 403) if blocked in call.text else None
    )

    run = workspace.json("teaching-bench", "--cases", workspace.pack(cases), exit=3)

    assert [each["case_id"] for each in run["splits"]["train"]["missing_episodes"]] == [cases[3]["id"]]


def test_usage_shows_a_call_that_may_have_been_billed(workspace):
    workspace.configure(role_extra=PRICED)
    workspace.init()
    replies = iter([Reply.error(504)])
    workspace.simulator.behaviour.intercept = lambda _: next(replies, None)

    run = bench(workspace, families=3)

    assert (run["usage"]["unsure_calls"], run["usage"]["unsure_cost"] > 0.01) == (1, True)
    assert "1 unanswered call may have" in " ".join(workspace.run("runs", "show", run["id"]).out.split())


def test_a_cap_on_calls_holds_across_stages_and_can_be_raised(workspace):
    workspace.init()

    run = workspace.experiment("promote", None, BETTER, "--max-calls", 30, exit=5)

    assert (run["error"]["code"], workspace.calls) == ("max_calls", 30)
    assert workspace.json("runs", "resume", run["id"], exit=5)["usage"]["calls"] == 30
    assert workspace.json("runs", "resume", run["id"], "--max-calls", 48)["activated"]


def test_a_cap_on_cost_pauses_at_or_under_it_and_cost_is_told_by_role(workspace):
    workspace.configure(role_extra=PRICED)
    workspace.init()

    run = bench(workspace, "--max-cost", 0.05, exit=5)

    books = workspace.simulator.books
    assert run["error"]["code"] == "max_cost"
    assert 0.03 < run["usage"]["cost"] <= 0.05
    for role, spend in run["usage"]["by_role"].items():
        assert spend["cost"] == pytest.approx(
            (2 * books.input_tokens[role] + 10 * books.output_tokens[role]) / 1e6
        )


@pytest.mark.parametrize(
    ("role_extra", "named"),
    [("max_tokens = 100", "input_price_per_million"), (PRICED.partition("\n")[2], "max_tokens")],
)
def test_a_cap_on_cost_that_could_not_be_kept_is_refused(workspace, role_extra, named):
    workspace.configure(role_extra=role_extra)
    workspace.init()

    assert named in bench(workspace, "--max-cost", 5, exit=2)["error"]["message"]
    assert (workspace.json("runs", "list"), workspace.calls) == ([], 0)


def test_ctrl_c_pauses_keeps_the_calls_in_flight_and_prints_how_to_resume(workspace):
    workspace.init()
    release = hold_after(workspace, 10)
    process = workspace.spawn("teaching-bench", "--cases", workspace.pack(make_cases(["train"], families=40)))
    wait_until(lambda: workspace.calls > 10, "a call in flight")

    process.send_signal(signal.SIGINT)
    wait_until(lambda: workspace.json("runs", "list")[0]["status"] == "paused", "the pause")
    release.set()
    out, _ = process.communicate(timeout=60)

    [run] = workspace.json("runs", "list")
    assert process.returncode == 5
    assert f"evalfarm runs resume {run['id']}" in out
    assert workspace.json("runs", "resume", run["id"])["status"] == "completed"
    assert workspace.calls == 80


def test_after_kill_9_in_the_holdout_it_stays_consumed_and_the_same_run_finishes_once(workspace):
    workspace.init()
    release = hold_after(workspace, 30)
    files = ("--cases", workspace.pack(), "--candidate", workspace.write("new.md", BETTER))
    process = workspace.spawn("promote", *files)
    wait_until(lambda: workspace.calls > 30, "the holdout")
    kill(process)
    release.set()

    [run] = workspace.json("runs", "list")
    assert (
        workspace.experiment("promote", None, BETTER + " More.", exit=4)["error"]["code"]
        == "holdout_consumed"
    )
    assert workspace.json("runs", "resume", run["id"])["status"] == "accepted"
    paid = workspace.calls
    assert workspace.json("runs", "resume", run["id"])["status"] == "accepted"
    assert (workspace.generation, workspace.calls) == (1, paid)
    assert paid <= 48 + 12


def test_an_embedded_command_spends_only_on_the_run_that_it_names(workspace):
    workspace.init()
    left = bench(workspace, "--detach")

    bench(workspace, families=3)

    assert workspace.calls == 6
    assert workspace.json("runs", "cancel", left["id"])["status"] == "cancelled"
    assert workspace.json("runs", "resume", left["id"], exit=5)["status"] == "cancelled"
    assert workspace.json("runs", "pause", left["id"], exit=2)["error"]["code"] == "already_ended"
    assert workspace.calls == 6


def test_two_commands_in_one_folder_both_finish_and_no_result_crosses_over(workspace):
    workspace.init()
    easy = make_cases(["train"], families=10)
    hard = [
        {**other, "id": case["id"], "rubric": [{"id": "hint", "description": "Asks the learner a question."}]}
        for case, other in zip(easy, make_cases(["train"], families=10, seed=1), strict=True)
    ]
    packs = [workspace.pack(easy, "easy.jsonl"), workspace.pack(hard, "hard.jsonl")]

    processes = [workspace.spawn("teaching-bench", "--cases", pack, "--json") for pack in packs]

    assert [workspace.finish(process)["splits"]["train"]["score"] for process in processes] == [0.75, 0]
    assert workspace.calls == 40
