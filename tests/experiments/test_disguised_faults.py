"""A provider's faults that look like the actor's own behaviour, with real workers."""

import pytest

from evalfarm_simulator import Reply
from tests.support.packs import BETTER, make_cases, text_of
from tests.support.scripted import completion

CASES = make_cases()
HOLDOUT = [text_of(case) for case in CASES if case["split"] == "holdout"]
QUICK = "[run]\noutage_seconds = 1\nretry_seconds = 0.2\n"
BLOCKED = Reply.error(400, "cyber_policy", "Your access is limited for now.")
HOLLOW = Reply.raw(completion("", model="", usage=None))


def is_of_the_holdout(call):
    return any(text in call.text for text in HOLDOUT)


@pytest.mark.parametrize(
    ("reply", "words", "flags"),
    [(BLOCKED, "Your access is limited", []), (HOLLOW, "read no tokens", []), (BLOCKED, "", ["--batch"])],
    ids=["filtered", "empty", "by batch"],
)
def test_silence_on_every_call_pauses_a_holdout_and_is_not_scored(workspace, reply, words, flags):
    workspace.configure(QUICK, provider_extra="batch_poll_seconds = 0.05")
    workspace.init()
    began = []

    def outage(call):
        began.extend([call] * is_of_the_holdout(call))
        return reply if began else None

    workspace.simulator.behaviour.intercept = outage
    run = workspace.experiment("promote", CASES, BETTER, *flags, exit=5)
    assert (run["error"]["code"], run["progress"]["missing"]) == ("provider_unavailable", 0)
    assert words in run["error"]["message"]

    workspace.simulator.behaviour.intercept = None
    assert workspace.json("runs", "resume", run["id"])["activated"]
    assert workspace.json("verify")["ok"]


@pytest.mark.parametrize("flags", [[], ["--batch"]])
@pytest.mark.parametrize("reply", [BLOCKED, HOLLOW], ids=["filtered", "empty"])
def test_silence_on_one_case_is_its_result_and_is_asked_for_once(workspace, reply, flags):
    workspace.configure(QUICK, provider_extra="batch_poll_seconds = 0.05")
    workspace.init()
    cases, asked = make_cases(["train"], 3), []

    def silence(call):
        return asked.append(call) or reply if text_of(cases[0]) in call.text else None

    workspace.simulator.behaviour.intercept = silence
    run = workspace.json("teaching-bench", "--cases", workspace.pack(cases), *flags)
    assert (run["status"], len(asked)) == ("completed", 1)
    assert workspace.json("verify")["ok"]


@pytest.mark.parametrize(
    "reply",
    [
        Reply.error(503, "content_filter", "The filter is unavailable."),
        Reply.raw(completion("What do", finish=None, model="")),
    ],
    ids=["a filter that is down", "a reply that was broken off"],
)
def test_a_server_s_failure_is_asked_again(workspace, reply):
    workspace.init()
    once = [reply]
    workspace.simulator.behaviour.intercept = lambda call: (
        once.pop() if once and call.role == "actor" and is_of_the_holdout(call) else None
    )
    run = workspace.experiment("promote", CASES, BETTER)
    assert (once, run["splits"]["holdout"]["mean_delta"]) == ([], 0.25)


@pytest.mark.parametrize(("split", "is_shown"), [("validation", True), ("holdout", False)])
def test_when_only_probes_pass_the_pause_quotes_a_job_unless_it_is_sealed(workspace, split, is_shown):
    workspace.configure(QUICK)
    workspace.init()
    texts = [text_of(case) for case in CASES if case["split"] == split]
    workspace.simulator.behaviour.intercept = lambda call: (
        Reply.error(403, message="Ledger 7 is frozen.") if any(text in call.text for text in texts) else None
    )
    error = workspace.experiment("promote", CASES, BETTER, exit=5)["error"]
    assert (error["code"], "the key and the model work" in error["message"]) == ("provider_unavailable", True)
    assert ("Ledger 7 is frozen." in error["message"]) == is_shown
