"""Inspect samples: `input`, `target`, and optionally `id`, `choices` and `metadata`."""

from __future__ import annotations

from string import ascii_uppercase
from typing import Any

from evalfarm_packs.formats import Row
from evalfarm_packs.importers.fields import as_list, as_object, messages_of, reference_of, text_of, unpacked
from evalfarm_packs.importers.losses import Losses, Unusable

_READ = {"id", "input", "target", "choices", "metadata"}
_CRITERION = {"id": "matches-target", "description": "Agrees with the reference, or meets what it asks for."}


def inspect_case(row: Row, losses: Losses) -> dict[str, Any]:
    values = {name.lower(): value for name, value in row.values.items()} if row.from_table else row.values
    losses.note_unread(row.place, values, _READ)
    messages = messages_of(values.get("input"))
    targets = [text_of(target) for target in as_list(values.get("target"))]
    if not targets:
        raise Unusable("it has no target, so there is nothing to judge a reply by.")
    if choices := _choices(values.get("choices")):
        shown, content = "\n".join(choices.values()), messages[-1]["content"]
        is_text = isinstance(content, str)
        messages[-1]["content"] = (
            f"{content}\n\n{shown}" if is_text else [*content, {"type": "text", "text": shown}]
        )
        targets = [choices.get(target, target) for target in targets]
    losses.note(
        row.place, "A task's scorer is not in its samples. The judge compares the reply with the target."
    )
    return {
        "id": values.get("id"),
        "messages": messages,
        "rubric": [_CRITERION],
        "reference": reference_of(targets, "All of these:" if choices else "Any one of these:"),
        "metadata": as_object(unpacked(values.get("metadata")), "metadata"),
    }


def _choices(given: Any) -> dict[str, str]:
    """Each choice as it is shown, by its letter."""
    choices = unpacked(given)
    choices = choices.split(",") if choices and isinstance(choices, str) else as_list(choices)
    if len(choices) > len(ascii_uppercase):
        raise Unusable("it has more choices than there are letters.")
    lettered = zip(ascii_uppercase, choices, strict=False)
    return {letter: f"{letter}) {text_of(choice).strip()}" for letter, choice in lettered}
