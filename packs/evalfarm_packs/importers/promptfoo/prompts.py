"""Reads a configuration's prompts, and fills one in to give a conversation."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalfarm_core.io.text import read_text
from evalfarm_packs.formats import read_rows
from evalfarm_packs.formats.json_rows import parse_json
from evalfarm_packs.formats.yaml_rows import parse_yaml
from evalfarm_packs.importers.fields import as_list, is_chat, messages_of, unpacked
from evalfarm_packs.importers.losses import Unusable
from evalfarm_packs.importers.promptfoo import files
from evalfarm_packs.importers.promptfoo.templates import rendered

_TEXT = (".txt", ".md", ".j2", ".njk", *files.STRUCTURED)
_ELSEWHERE = re.compile(r"file://.*|exec:.*|(?!https?:)\w+://\S+|[\w./*-]+\.[A-Za-z]\w{1,4}(?::[\w.]+)?")
_SEPARATOR = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)
_LOOKS_LIKE_A_CHAT = re.compile(r'\s*(?:[\[{].*"role"\s*:|- role:)', re.DOTALL)


@dataclass(frozen=True)
class Prompt:
    template: Any = None
    """Text, or chat messages with templates in them."""
    label: str = ""
    unread: str = ""
    """Why there is no template."""
    config: Any = None


def prompts_of(given: Any, folder: Path, depth: int = 0) -> Iterator[Prompt]:
    if isinstance(given, dict) and not given.keys() & {"raw", "id"}:
        given = [{"id": source, "label": label} for source, label in given.items()]
    for entry in [given] if is_chat(given) else as_list(given):
        named = entry if isinstance(entry, dict) else {"raw": entry}
        source, label = named.get("raw") or named.get("id"), str(named.get("label") or named.get("id") or "")
        try:
            if is_chat(source) or (isinstance(source, str) and not _ELSEWHERE.fullmatch(source)):
                yield Prompt(_structured(source), label, config=named.get("config"))
            elif not isinstance(source, str) or depth > 1:
                raise Unusable("it is neither text nor chat messages.")
            else:
                for path in files.matching(source, folder):
                    for prompt in _in_file(path, folder, depth):
                        config = prompt.config or named.get("config")
                        yield Prompt(prompt.template, prompt.label or label, prompt.unread, config)
        except Unusable as error:
            yield Prompt(label=label, unread=error.args[0])


def _in_file(path: Path, folder: Path, depth: int) -> Iterator[Prompt]:
    suffix = path.suffix.lower()
    if suffix == ".csv":
        rows = read_rows(path, required=["prompt"], known=["label"])
        yield from (Prompt(row.values.get("prompt", ""), row.values.get("label", "")) for row in rows)
    elif suffix == ".jsonl":
        yield from (Prompt(_structured(line)) for line in read_text(path).split("\n") if line.strip())
    elif suffix not in _TEXT:
        raise Unusable(f"it is in a {suffix} file, which is not read.")
    elif suffix == ".txt":
        yield from (
            Prompt(_structured(part.strip())) for part in _SEPARATOR.split(read_text(path)) if part.strip()
        )
    else:
        template: Any = read_text(path).strip()
        if suffix in (".yaml", ".yml"):
            with suppress(ValueError):  # It may be YAML only once it is filled in.
                template = parse_yaml(template)
        if isinstance(template, list) and not is_chat(template):
            yield from prompts_of(template, folder, depth + 1)
        else:
            yield Prompt(_structured(template))


def _structured(template: Any) -> Any:
    """A chat that is valid JSON is filled in text by text, so that a quote in a variable cannot break it."""
    return chat if is_chat(chat := unpacked(template)) else template


def conversation(
    prompt: Prompt, variables: Mapping[str, Any], prefix: str, suffix: str
) -> list[dict[str, Any]]:
    filled = rendered(prompt.template, variables)
    if isinstance(filled, str):
        filled = prefix + filled + suffix
        if _LOOKS_LIKE_A_CHAT.match(filled):
            try:
                filled = (parse_yaml if filled.lstrip().startswith("-") else parse_json)(filled)
            except ValueError:
                raise Unusable("its prompt does not give valid chat messages once it is filled in.") from None
    elif prefix or suffix:
        raise Unusable("it puts a prefix or suffix around chat messages.")
    if not isinstance(filled, str) and not is_chat(filled):
        raise Unusable("its prompt is neither text nor a list of chat messages.")
    return messages_of(filled)
