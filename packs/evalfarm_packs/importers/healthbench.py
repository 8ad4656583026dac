"""HealthBench rows: `prompt`, and `rubrics` of `criterion` and `points`."""

from __future__ import annotations

from typing import Any

from evalfarm_packs.formats import Row
from evalfarm_packs.importers.fields import as_list, as_object, avoiding, messages_of, text_of, unpacked
from evalfarm_packs.importers.losses import Losses, Unusable

_READ = {"prompt", "prompt_id", "rubrics", "example_tags", "ideal_completions_data", "canary"}


def healthbench_case(row: Row, losses: Losses) -> dict[str, Any]:
    values = {name: value if name == "prompt" else unpacked(value) for name, value in row.values.items()}
    losses.note_unread(row.place, values, _READ)
    rubric, points, tags = [], {}, {}
    for number, given in enumerate(as_list(values.get("rubrics")), start=1):
        item, name = as_object(given, "a rubric item"), f"c{number}"
        if not isinstance(item.get("points"), int | float) or not item.get("criterion"):
            raise Unusable('a rubric item lacks "criterion" or numeric "points".')
        if item["points"] == 0:
            losses.note(row.place, "A criterion worth 0 points was left out.")
            continue
        text = text_of(item["criterion"])
        if item["points"] < 0:
            text = avoiding(text)
            losses.note(
                row.place,
                "Negative points are earned by avoiding the fault, so scores are higher than HealthBench's.",
            )
        rubric.append({"id": name, "description": text, "weight": abs(item["points"])})
        points[name], tags[name] = item["points"], item.get("tags")
    ideal = as_object(values.get("ideal_completions_data"), "ideal_completions_data")
    losses.note_unread(row.place, ideal, {"ideal_completion", "ideal_completions_group"})
    metadata = {
        "points": points,
        "criterion_tags": {name: given for name, given in tags.items() if given},
        "tags": values.get("example_tags"),
        "reference_group": ideal.get("ideal_completions_group"),
        "canary": values.get("canary"),
    }
    return {
        "id": values.get("prompt_id"),
        "messages": messages_of(values.get("prompt")),
        "rubric": rubric,
        "reference": ideal.get("ideal_completion"),
        "metadata": {name: value for name, value in metadata.items() if value},
    }
