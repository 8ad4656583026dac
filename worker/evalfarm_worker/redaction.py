"""Makes a server's text fit to store: valid Unicode, and free of the secrets that were sent."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

REDACTED = "[redacted]"
_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


class Scrubber:
    def __init__(self, *secrets: str | None) -> None:
        self._in_errors = _spellings(filter(None, secrets))
        # Local servers are given stand-ins such as "none" or "ollama". Taking that word out of a reply
        # would change the evidence and protect nothing.
        self._in_replies = _spellings(each for each in secrets if each and not _is_a_word(each))

    def error(self, text: str) -> str:
        return _without(self._in_errors, text)

    def reply(self, text: str) -> str:
        return _without(self._in_replies, text)

    def value(self, value: Any) -> Any:
        """Decoding JSON can bring out what its escapes hid."""
        if isinstance(value, str):
            return self.reply(value)
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {name: self.value(item) for name, item in value.items()}
        return value


def _is_a_word(secret: str) -> bool:
    return len(secret) < 8 or (len(secret) < 16 and secret.isalpha())


def _without(spellings: list[str], text: str) -> str:
    for spelling in spellings:
        text = text.replace(spelling, REDACTED)
    return well_formed(text)


def _spellings(secrets: Iterable[str]) -> list[str]:
    found: set[str] = set()
    for key in secrets:
        in_json = json.dumps(key)[1:-1]
        found |= {
            key,
            in_json,
            in_json.replace("/", "\\/"),
            quote(key),
            quote(key, safe=""),
            html.escape(key),
        }
    return sorted(found, key=len, reverse=True)
