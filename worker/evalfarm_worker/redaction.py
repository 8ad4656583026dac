"""Makes a server's text fit to store: valid Unicode, and free of the key that was sent."""

from __future__ import annotations

import html
import json
import re
from typing import Any
from urllib.parse import quote

REDACTED = "[redacted]"
_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


class Scrubber:
    def __init__(self, key: str | None = None) -> None:
        self._spellings = _spellings(key) if key else []
        # Local servers are given stand-ins such as "none" or "ollama". Taking that word out of a reply
        # would change the evidence and protect nothing.
        self._is_a_word = key is not None and (len(key) < 8 or (len(key) < 16 and key.isalpha()))

    def error(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, REDACTED)
        return well_formed(text)

    def reply(self, text: str) -> str:
        return well_formed(text) if self._is_a_word else self.error(text)

    def value(self, value: Any) -> Any:
        """Decoding JSON can bring out what its escapes hid."""
        if isinstance(value, str):
            return self.reply(value)
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {name: self.value(item) for name, item in value.items()}
        return value


def _spellings(key: str) -> list[str]:
    in_json = json.dumps(key)[1:-1]
    found = {key, in_json, in_json.replace("/", "\\/"), quote(key), quote(key, safe=""), html.escape(key)}
    return sorted(found, key=len, reverse=True)
