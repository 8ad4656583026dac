"""The tools that a provider's settings declare, in any vendor's format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from evalfarm_packs.importers.fields import as_list, as_object, unpacked
from evalfarm_packs.importers.losses import Note, Unusable
from evalfarm_packs.importers.promptfoo.files import resolved


def tools_of(settings: Iterable[Any], folder: Path, note: Note) -> list[dict[str, Any]]:
    """From the first of these settings that declares any."""
    declared = []
    for config in (each for each in settings if isinstance(each, dict)):
        nested = config.get("toolConfig")
        given = (
            config.get("tools")
            or config.get("functions")
            or (isinstance(nested, dict) and nested.get("tools"))
        )
        if given and given not in declared:
            declared.append(given)
    if not declared:
        return []
    if len(declared) > 1:
        note("Providers declare different tools. The first one's were taken.")
    try:
        tools = list(_functions(declared[0], folder, note))
    except Unusable as error:
        raise Unusable(f"its tools cannot be read: {error.args[0]}") from None
    if tools:
        note("promptfoo has no fixed results for tools. Give each tool a `result` before you run the pack.")
    return tools


def _functions(given: Any, folder: Path, note: Note) -> Iterator[dict[str, Any]]:
    for item in as_list(unpacked(resolved(given, folder))):
        for entry in as_list(resolved(item, folder)):
            tool = as_object(entry, "a tool")
            listed = tool.get("functionDeclarations") or tool.get("function_declarations")
            for each in as_list(listed or tool.get("function") or tool.get("toolSpec") or tool):
                function = as_object(each, "a tool")
                if "name" not in function or tool.get("type", "function") not in ("function", "custom"):
                    note("A tool that the provider runs itself, such as web search, was left out.")
                    continue
                schema = function.get("parameters") or function.get("input_schema")
                schema = schema or as_object(function.get("inputSchema"), "inputSchema").get("json")
                fields = {"name": function["name"], "description": function.get("description")}
                fields["parameters"] = _lower_case_types(resolved(schema, folder))
                yield {name: value for name, value in fields.items() if value}


def _lower_case_types(schema: Any) -> Any:
    """Google writes "OBJECT" where JSON Schema has "object"."""
    if not isinstance(schema, dict):
        return schema
    return {
        name: value.lower() if name == "type" and isinstance(value, str) else _lower_case_types(value)
        for name, value in schema.items()
    }
