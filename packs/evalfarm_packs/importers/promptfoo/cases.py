"""Turns one of promptfoo's tests into cases. Where what the model was sent is not certain, there is none."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from itertools import product
from math import prod
from typing import Any

from evalfarm_core.io.validation_errors import label
from evalfarm_packs.importers.columns import Chosen
from evalfarm_packs.importers.fields import as_list, as_object, is_chat, messages_of, text_of, unpacked
from evalfarm_packs.importers.losses import Losses, Note, Unusable
from evalfarm_packs.importers.promptfoo import files
from evalfarm_packs.importers.promptfoo.assertions import Assertions
from evalfarm_packs.importers.promptfoo.config import Suite, Test, dereferenced
from evalfarm_packs.importers.promptfoo.prompts import Prompt, conversation
from evalfarm_packs.importers.promptfoo.templates import as_text, is_template, rendered, variables_in
from evalfarm_packs.importers.promptfoo.tools import tools_of

MAX_COMBINATIONS = 1000

_READ = {"description", "vars", "assert", "metadata", "options", "prompts"}
_OPTIONS = {"prefix", "suffix", "disableVarExpansion", "disableDefaultAsserts", "transform", "tools"}
_USUAL_INPUTS = {"input", "question", "query", "prompt", "message", "messages", "user_input", "user_message"}
_LOOKS_LIKE_AN_ANSWER = re.compile(r"(?i)expected|reference|ground.?truth|ideal|answer|target|label|gold")
_NOT_A_MESSAGE = re.compile(r"\s*(?:\w+://|data:[\w/+.-]+;base64,)\S*\s*")
_ONLY_A_VARIABLE = re.compile(r"\{\{\s*\w+\s*\}\}")
_NO_PROMPT = Prompt(unread="the file has none (import the configuration, if there is one).")


def promptfoo_cases(test: Test, columns: Chosen, losses: Losses) -> Iterator[dict[str, Any]]:
    """One case, or one for each combination where variables are lists."""
    suite, note = test.suite, partial(losses.note, test.place)
    fields = {name: value for layer in test.layers for name, value in layer.items()}
    options, metadata = (_merged(test, name) for name in ("options", "metadata"))
    losses.note_unread(test.place, fields, _READ)
    losses.note_unread(test.place, options, _OPTIONS)
    prompt = _prompt_for(fields, suite)
    _require_standalone(fields, options, metadata, prompt)
    if fields.get("description"):
        metadata["description"] = fields["description"]
    provider = fields.get("provider")
    settings = [
        options,
        prompt.config,
        *(each.get("config") for each in (provider, *suite.providers) if isinstance(each, dict)),
    ]
    tools = tools_of(settings, suite.folder, note)
    assertions = _assertions(test, options, note)
    for variables in _combinations(test, options):
        messages, sent = _conversation(prompt, variables, options, columns, note)
        rubric = Assertions(
            variables, tools, suite.folder, partial(dereferenced, suite=suite), note
        ).criteria(assertions)
        shared = {
            field.removeprefix("vars."): names[0]
            for field, names in columns.items()
            if field.startswith("vars.") and names
        }
        shared = {name: name for name in sent} | shared
        reference = variables.get(next(iter(columns.get("reference", ())), ""))
        # A variable that the prompt does not use may be the answer, so it stays out of the actor's reach.
        kept = {
            name: value
            for name, value in variables.items()
            if name not in shared.values() and not _is_image(value)
        }
        for name in variables.keys() - shared.values() - set(columns.get("reference", ())):
            if not re.search(rf"\{{\{{[^}}]*\b{re.escape(name)}\b", text_of(assertions)):
                note(f'The variable "{label(name)}" is only in metadata: no prompt is seen to use it.')
        yield {
            "messages": messages,
            "rubric": rubric,
            "vars": {
                name: as_text(variables[source])
                for name, source in shared.items()
                if source in variables and not _is_image(variables[source])
            },
            "tools": tools,
            "reference": None if reference is None else as_text(reference),
            "metadata": metadata | ({"vars": kept} if kept else {}),
        }


def _merged(test: Test, name: str) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in test.layers:
        given = layer.get(name)
        # `vars` may name its files with or without the prefix.
        for part in as_list(given) if name == "vars" else [given]:
            part = files.PREFIX + part.removeprefix(files.PREFIX) if isinstance(part, str) else part
            for each in as_list(dereferenced(part, test.suite)):
                merged |= as_object(each, name)
    return merged


def _prompt_for(fields: dict[str, Any], suite: Suite) -> Prompt:
    wanted = [text_of(each) for each in as_list(fields.get("prompts"))]
    if not wanted or len(suite.prompts) < 2:
        return suite.prompts[0] if suite.prompts else _NO_PROMPT
    for prompt in suite.prompts:
        if any(fnmatchcase(prompt.label, each) or prompt.label.startswith(f"{each}:") for each in wanted):
            return prompt
    raise Unusable("it names a prompt that the configuration does not have.")


def _require_standalone(
    fields: dict[str, Any], options: dict[str, Any], metadata: dict[str, Any], prompt: Prompt
) -> None:
    if "_conversation" in text_of(prompt.template) or "conversationId" in metadata:
        raise Unusable("it is one turn of a conversation. Write that as one case with a `script`.")
    if "simulated-user" in text_of(fields.get("provider")):
        raise Unusable("it is played by a simulated user. Write it as a case with a `persona`.")
    if options.get("transformVars"):
        raise Unusable("a script changes its variables.")


def _assertions(test: Test, options: dict[str, Any], note: Note) -> list[Any]:
    layers = test.layers[-1:] if options.get("disableDefaultAsserts") else test.layers
    assertions = [each for layer in layers for each in as_list(layer.get("assert"))]
    if assertions and any(each.get("transform") for each in (options, *test.suite.providers[:1])):
        note("An assertion on a transformed reply was left out.")
        return []
    return assertions


def _combinations(test: Test, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """As in promptfoo, a list of texts, or a glob, gives one test for each of its items."""
    folder, choices = test.suite.folder, {}
    for name, value in _merged(test, "vars").items():
        try:
            if files.is_reference(value):
                choices[name] = [files.content_of(path) for path in files.matching(value, folder)]
            elif (
                isinstance(value, list)
                and value
                and isinstance(value[0], str)
                and not options.get("disableVarExpansion")
            ):
                choices[name] = [files.resolved(item, folder) for item in value]
            else:
                choices[name] = [value]
        except Unusable as error:
            raise Unusable(f'the variable "{label(name)}" cannot be read: {error.args[0]}') from None
    if prod(map(len, choices.values())) > MAX_COMBINATIONS:
        raise Unusable(f"its variables make over {MAX_COMBINATIONS:,} combinations.")
    for combination in product(*choices.values()):
        yield _composed(dict(zip(choices, combination, strict=True)))


def _composed(variables: dict[str, Any]) -> dict[str, Any]:
    """A variable may refer to others."""
    for _ in range(5):
        if not any(map(is_template, variables.values())):
            return variables
        variables = {
            name: rendered(value, variables) if is_template(value) else value
            for name, value in variables.items()
        }
    raise Unusable("its variables refer to one another without end.")


def _is_image(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("data:image/")


def _conversation(
    prompt: Prompt, variables: dict[str, Any], options: dict[str, Any], columns: Chosen, note: Note
) -> tuple[list[dict[str, Any]], list[str]]:
    """The messages, and the variables that the model was sent."""
    around = (as_text(options.get("prefix")), as_text(options.get("suffix")))
    if chosen := columns.get("input"):
        if chosen[0] not in variables:
            raise Unusable(f'it has no variable "{label(chosen[0])}". Correct --column.')
        name = chosen[0]
        sent = [each for each in variables if each == name or each in variables_in(prompt.template)]
        if prompt.template:
            note("The prompt was left out. It belongs in your instructions, where `vars` fill it in.")
    elif prompt.unread:
        name = _only_input(variables, prompt)
        sent = [name]
        note(f'The variable "{label(name)}" is the message. The prompt was not read: {prompt.unread}')
    else:
        sent = [name for name in variables if name in variables_in(prompt.template)]
        if not _surrounds_one_message(prompt.template, sent, variables):
            if not _ONLY_A_VARIABLE.fullmatch(text_of(prompt.template).strip()):
                note("The prompt is part of the case. Move any instructions in it to your instructions.")
            return conversation(prompt, variables, *around), sent
        name = sent[0]
        note("The prompt around the variable was left out. It belongs in your instructions.")
    if is_chat(unpacked(variables[name])):
        return messages_of(variables[name]), sent
    return messages_of(as_text(variables[name]).join(around)), sent


def _surrounds_one_message(template: Any, sent: list[str], variables: dict[str, Any]) -> bool:
    """Whether the prompt is plain instructions around one variable that can stand as the user's message."""
    if not isinstance(template, str) or len(sent) != 1 or not _can_be_a_message(variables[sent[0]]):
        return False
    rest, count = _ONLY_A_VARIABLE.subn("", template)
    return (
        count == 1
        and bool(rest.strip())
        and not is_template(rest)
        and "role" not in re.findall(r"\w+", rest[:40])
    )


def _can_be_a_message(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and not _NOT_A_MESSAGE.fullmatch(value)


def _only_input(variables: dict[str, Any], prompt: Prompt) -> str:
    """Without the prompt, only a variable that is alone, or named as an input, is sure to be the message."""
    names = (
        list(variables)
        if len(variables) == 1
        else [name for name in variables if name.lower() in _USUAL_INPUTS]
    )
    if len(names) == 1 and not _LOOKS_LIKE_AN_ANSWER.search(names[0]):
        value = variables[names[0]]
        if (_can_be_a_message(value) or is_chat(value)) and not any(map(_is_image, variables.values())):
            return names[0]
    raise Unusable(
        f"its prompt was not read: {prompt.unread} "
        "Name the variable that is the message with --column input=NAME."
    )
