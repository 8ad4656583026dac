import click
import pytest

from tests.manual.command_reference import commands

SHEET = "id,family,split,input,description\n1,a,train,Öğrenciye doğru cevabı söyleme,İpucu verir\n"
INPUTS = {"file", "files", "source", "cases", "candidate", "labels", "answers", "instructions"}


def test_every_command_that_reads_a_file_takes_an_encoding():
    for words, command in commands():
        names = {each.name for each in command.params if not isinstance(each.type, click.types.IntParamType)}
        assert "encoding" in names or not names & INPUTS, words


@pytest.mark.parametrize("command", [["check", "t.csv"], ["convert", "t.csv", "out.jsonl", "--force"]])
def test_another_code_page_gets_a_warning_and_the_flag_reads_it(cli, file, command):
    clean = cli("pack", "check", file("clean.csv", SHEET))[1]["digest"]
    file("t.csv", SHEET.encode("cp1254"))
    assert "Windows-1252. If that is wrong, add --encoding" in cli("pack", *command)[1]["warnings"][0]
    named = cli("pack", *command, "--encoding", "cp1254")[1]
    assert named["digest"] == clean
    assert "--encoding" not in str(named)
