"""A Python function as the actor, in real child processes."""

import asyncio
import os

import pytest

from evalfarm_core.prompts.requests import Line, Request
from evalfarm_core.settings.schema import Settings
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.calls import Call
from evalfarm_worker.providers.client import ModelClient, Receipt
from tests.support.packs import make_cases
from tests.worker.test_providers import call

APP = """
import asyncio, os, pathlib, sys, threading

def misbehave(said):
    print("Noise on standard output")
    if said == "raise":
        raise KeyError("lesson")
    if said == "exit":
        sys.exit(3)
    if said == "crash":
        os._exit(1)
    if said == "hang":
        pathlib.Path("hung").write_text(str(os.getpid()))
        threading.Event().wait()

def plain(turn):
    said = turn["messages"][-1]["content"]
    misbehave(said)
    return {"object": object(), "nothing": None}.get(said, f"{turn['instructions']} {said}")

async def awaited(turn):
    await asyncio.sleep(0.05 if turn["messages"][-1]["content"] in ("before", "after") else 0)
    return {"reply": plain(turn), "model": str(id(asyncio.get_running_loop()))}
"""


def settings_in(folder, function, timeout=60, **provider):
    (folder / "app.py").write_text(APP)
    providers = {"app": {"api": "python", "function": function, **provider}}
    actor = {"provider": "app", "timeout": timeout}
    return Settings.model_validate({"providers": providers, "actor": actor}).in_folder(folder)


def together(settings, *said, hasty=None):
    """Each call's reply or failure, all through one client at once. `hasty` settings serve "hang"."""

    async def one(client, text):
        asked = Call(settings.model("actor"), Request("Echo", (Line("user", text),)))
        try:
            return await client.call(asked, "actor", hasty if text == "hang" else settings, Receipt())
        except NoResult as failure:
            return failure

    async def every():
        client = ModelClient()
        try:
            await one(client, "start")
            return await asyncio.gather(*(one(client, text) for text in said))
        finally:
            await client.close()

    return asyncio.run(every())


@pytest.mark.parametrize("function", ["app:plain", "app:awaited"])
@pytest.mark.parametrize(
    ("said", "code", "detail"),
    [
        ("raise", "function_failed", "KeyError: 'lesson' (at app.py:"),
        ("exit", "function_failed", "SystemExit: 3"),
        ("crash", "function_failed", "process ended"),
        ("object", "function_failed", "must return text"),
        ("nothing", "function_failed", 'It must return text or {"reply": text}'),
        ("hang", "timeout", ""),
    ],
)
def test_a_function_that_goes_wrong_harms_only_its_own_call(tmp_path, function, said, code, detail):
    settings, hasty = settings_in(tmp_path, function), settings_in(tmp_path, function, timeout=1)
    before, failure, after = together(settings, "before", said, "after", hasty=hasty)
    assert (before.text, failure.code, after.text) == ("Echo before", code, "Echo after")
    assert detail in failure.detail
    if said == "hang":
        with pytest.raises(ProcessLookupError):
            os.kill(int((tmp_path / "hung").read_text()), 0)


def test_async_calls_share_one_event_loop(tmp_path):
    assert len({reply.served_model for reply in together(settings_in(tmp_path, "app:awaited"), *"abc")}) == 1


@pytest.mark.parametrize(
    ("function", "why"), [("missing:reply", "No module named"), ("app:absent", "absent")]
)
def test_a_function_that_cannot_be_loaded_blocks_and_says_why(tmp_path, function, why):
    failure, _ = call(settings_in(tmp_path, function), role="actor")
    assert (failure.outcome, failure.code, why in failure.detail) == ("blocked", "bad_function", True)


@pytest.mark.parametrize("frozen", [{"function": "os:abort"}, {"function": "app:plain", "version": "old"}])
def test_a_worker_runs_only_what_its_own_settings_name(tmp_path, frozen):
    model = settings_in(tmp_path, **frozen).model("actor")
    failure, _ = call(settings_in(tmp_path, "app:plain"), role="actor", model=model)
    assert (failure.code, "no longer names" in failure.detail) == ("bad_function", True)


def test_a_run_pauses_on_a_broken_module_and_finishes_once_it_is_mended(workspace):
    simulated = 'provider = "simulated"\nmodel = "evalfarm-simulated-actor"'
    settings = workspace.simulator.settings_toml().replace(simulated, 'provider = "app"')
    workspace.write("evalfarm.toml", settings + '[providers.app]\napi = "python"\nfunction = "app:reply"\n')
    workspace.write("app.py", "import no_such_library\n")
    workspace.init()
    paused = workspace.json("teaching-bench", "--cases", workspace.pack(make_cases("train")), exit=5)
    assert "'no_such_library' (at app.py:1)" in paused["error"]["message"]
    assert "base_url" not in paused["error"]["message"]
    workspace.write(
        "app.py", "def reply(turn):\n    print('Noise')\n    return 'Here is a hint. What next?'\n"
    )
    run = workspace.json("runs", "resume", paused["id"])
    assert (run["splits"]["train"]["score"], workspace.simulator.books.answered["actor"]) == (0.75, 0)


def test_a_function_that_returns_a_chat_message_is_told_so_with_no_word_of_servers(workspace):
    simulated = 'provider = "simulated"\nmodel = "evalfarm-simulated-actor"'
    settings = workspace.simulator.settings_toml().replace(simulated, 'provider = "app"')
    more = '[providers.app]\napi = "python"\nfunction = "app:reply"\n[run]\noutage_seconds = 1\n'
    workspace.write("evalfarm.toml", settings + more)
    workspace.write("app.py", "def reply(turn):\n    return {'role': 'assistant', 'content': 'Hello.'}\n")
    workspace.init()
    paused = workspace.json("teaching-bench", "--cases", workspace.pack(make_cases("train")), exit=5)
    message = paused["error"]["message"]
    assert all(words in message for words in ('a dict with no "reply"', "Correct the function"))
    assert not any(word in message for word in ("HTTP", "base_url", "provider"))
