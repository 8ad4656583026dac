import click

from tests.manual.command_reference import commands
from tests.support.packs import SAME


def test_no_command_drops_one_of_two_values(cli):
    tried = 0
    for words, command in commands():
        for option in command.params:
            if isinstance(option, click.Option) and not (option.is_flag or option.multiple or option.hidden):
                code, said = cli(*words, option.opts[0], "1", f"{option.opts[-1]}=2")
                assert code == 2
                assert said["error"]["message"].startswith(f"{option.opts[0]} takes one value")
                tried += 1
    assert tried > 100


def test_a_flag_before_and_after_the_commands_name_is_given_twice(cli):
    code, said = cli("--project", "a", "runs", "list", "--project", "b")
    assert (code, said["error"]["message"].split(",")[0]) == (2, "--project takes one value")


def test_a_value_that_looks_like_the_flag_is_no_repeat(cli):
    assert "no encoding" in cli("pack", "check", "p.csv", "--encoding", "--encoding")[1]["error"]["message"]


def test_detach_exits_0_even_if_its_key_finds_a_rejected_run(workspace):
    workspace.init()
    first = workspace.experiment("compare", None, SAME, "--key", "k", exit=1)
    again = workspace.experiment("compare", None, SAME, "--key", "k", "--detach", exit=0)
    assert (again["id"], again["status"]) == (first["id"], "rejected")
