"""The manual names what exists, and nothing else."""

import re

import pytest

from evalfarm_core.settings import schema
from tests.manual import command_reference
from tests.manual.pages import PAGES, read

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_command_reference_is_current():
    assert read("docs/commands.md") == command_reference.page()


def test_the_settings_reference_has_every_key_and_no_other():
    sections = ("Farm", "Provider", "Judge", "Run", "Gate")
    keys = {key for name in sections for key in getattr(schema, f"{name}Settings").model_fields}
    first_cells = re.findall(r"^\| (`[a-z].*?) \|", read("docs/settings.md"), re.MULTILINE)

    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == keys


@each_page
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_every_command_and_option_that_is_mentioned_exists(page):
    known = dict(command_reference.commands())
    text = page.read_text(encoding="utf-8")
    code = [*re.findall(r"```(?:sh|console)\n(.*?)```", text, re.DOTALL), *re.findall(r"`([^`\n]+)`", text)]
    for mention in re.findall(r"(?:^|\$ |&& )evalfarm ([a-z][^\n#|&>]*)", "\n".join(code), re.MULTILINE):
        words = mention.split()
        command = known.get(tuple(words[:2])) or known.get(tuple(words[:1]))
        assert command, mention
        options = {
            "--help",
            *(name for each in command.params for name in (*each.opts, *each.secondary_opts)),
        }
        assert {word for word in words if word.startswith("--")} <= options, mention


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/(\w+\.md)\)", read("README.md")))

    assert listed == {page.name for page in PAGES if page.parent.name == "docs"}
