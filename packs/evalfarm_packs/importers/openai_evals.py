"""openai/evals samples: `input`, with `ideal` answers or `criteria` for a model to grade by."""

from __future__ import annotations

from typing import Any

from evalfarm_core.io.validation_errors import label
from evalfarm_packs.formats import Row
from evalfarm_packs.importers.fields import as_list, is_chat, messages_of, reference_of, text_of, unpacked
from evalfarm_packs.importers.losses import Losses

_READ = {"input", "ideal", "criteria", "id"}
_CRITERION = {"id": "matches-ideal", "description": "Gives an answer that agrees with the reference."}
# Few-shot examples are system messages that carry one of these names.
_EXAMPLES = {"example_user": "user", "example_assistant": "assistant"}


def evals_case(row: Row, losses: Losses) -> dict[str, Any]:
    values = {name.lower(): value for name, value in row.values.items()} if row.from_table else row.values
    given = unpacked(values.get("input"))
    if is_chat(given):
        roles = [_EXAMPLES.get(text_of(each.get("name")), each["role"]) for each in given]
        if roles != [each["role"] for each in given]:
            losses.note(row.place, "Few-shot examples in system messages became turns of the conversation.")
        if roles[-1] == "system":
            roles[-1] = "user"
            losses.note(
                row.place, "A closing system message became the user's, since a case ends with the user."
            )
        messages = messages_of([each | {"role": role} for each, role in zip(given, roles, strict=True)])
    else:
        messages = messages_of(values.get("input"))
    criteria = enumerate(as_list(values.get("criteria")), start=1)
    rubric = [{"id": f"c{number}", "description": text_of(text)} for number, text in criteria]
    if reference := reference_of(values.get("ideal")):
        rubric.append(_CRITERION)
        losses.note(
            row.place, "An eval's class is not in its samples. The judge compares the reply with `ideal`."
        )
    others = {name: value for name, value in values.items() if name not in _READ}
    for name in others:
        losses.note(row.place, f'The field "{label(name)}" is only in metadata, which no model sees.')
    return {
        "id": values.get("id"),
        "messages": messages,
        "rubric": rubric,
        "reference": reference or None,
        "metadata": others,
    }
