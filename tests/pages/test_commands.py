"""Every command that a page prints is run as it is printed."""

import html
import re
import shlex
import shutil
from types import SimpleNamespace

from evalfarm_core.api import phrases
from evalfarm_gate.pages.commands import with_whole_commands
from evalfarm_gate.pages.links import Links
from tests.manual.command_reference import commands
from tests.pages.physics import PHYSICS
from tests.pages.support import HOME, visitor
from tests.support.packs import BASE, make_cases


def commands_on(page):
    found = re.findall(r'(?s)<code class="command">(.*?)</code>', page.text)
    printed = [html.unescape(re.sub("</?var>", "", each)) for each in found]
    text = re.sub(r"(?s)<style>.*?</style>|<title>.*?</title>|<[^>]+>", "\n", page.text)
    assert len(re.findall(r"evalfarm [a-z]", text)) == len(printed), f"{page.url} has a command in its prose"
    return printed


def run(workspace, command):
    """FILE and PACK stand for the reader's own files, and nothing else may need filling in."""
    own = {"FILE": workspace.write("own.md", BASE), "PACK": workspace.pack(make_cases(seed=20), "own.jsonl")}
    return workspace.run(*(own.get(word, word) for word in shlex.split(command)[1:]))


def test_the_commands_on_every_page_of_a_farm_work(farm, client, everything, workspace):
    errors = [f"{PHYSICS}/runs/nothing", f"{HOME}/runs/{farm.runs['improved']}/holdout/episodes"]
    pages = [page for address, page in everything.items() if "export" not in address.path]
    pages += [*map(client.get, errors), visitor(farm.gate, None).get("/")]
    printed = list(dict.fromkeys(command for page in pages for command in commands_on(page)))
    # No run here leaves a summed loss, so its warning is printed as the pointer's page prints it.
    warning = Links("default").say(phrases.summed_change(-0.1, 0, 0.05))
    printed += commands_on(SimpleNamespace(text=warning, url="the warning"))
    shutil.copytree(farm.workspace.folder, workspace.folder, dirs_exist_ok=True)

    # A promotion would leave the other runs behind the pointer, so it goes last.
    for command in sorted(printed, key=lambda command: " promote " in command):
        result = run(workspace, command)
        assert result.code in (0, 1), f"{command}\n{result.out}{result.err}"

    verbs = {" ".join(command.split()[1:3]) for command in printed}
    assert verbs >= {"runs resume", "runs list", "promote --from", "holdout unseal", "token create"}
    assert f"evalfarm runs resume {farm.physics['capped']} --max-calls 8 --project physics" in printed


def test_the_hints_of_an_empty_project_work_in_their_order(workspace):
    client = visitor(workspace.serve(working=False))
    for section, count in {"runs": 2, "trend": 2, "pointer": 1, "holdouts": 1, "knowledge": 2}.items():
        printed = commands_on(client.get(f"/projects/{section}/{section}"))
        assert [run(workspace, command).code for command in printed] == [0] * count, printed
        assert commands_on(client.get(f"/projects/{section}/{section}")) == []


def test_a_command_gets_the_project_once_and_only_if_it_takes_one():
    for words, command in commands():
        line = " ".join(["evalfarm", *words])
        takes = any("--project" in option.opts for option in command.params)
        whole = f"Try: `{line} --project a`" if takes else f"Try: `{line}`"
        assert with_whole_commands(f"Try: {line}", "a", {}) == with_whole_commands(whole, "a", {}) == whole
