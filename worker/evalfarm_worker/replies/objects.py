"""Finds the one reply object in a model's text, in time linear in its length."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from evalfarm_worker.outcomes import NoResult, unusable
from evalfarm_worker.replies.mending import mended

_LANDMARK = re.compile(r'<(/?)(think|thinking)>|\{\s*+(?:["\x27]|\Z)')
# The decoder spends time on each error in proportion to where it lies.
_MOST_FALSE_STARTS = 100
_MOST_MENDED = 5


def unreadable(detail: str) -> NoResult:
    return unusable("unreadable_reply", detail)


def reply_object(text: str, key: str) -> dict[str, Any]:
    """The one object, outside reasoning, that has the key. Prose and fences may stand around it."""
    scan = _Scan(text, key)
    scan.run()
    # What looks like a second reply counts as one, even if it is broken, nested or in other quotes.
    trace = re.compile(rf"""["']{key}\\?["']\s*+:|\{{\s*+{key}\s*+:""")
    if scan.cut_off or any(trace.search(text, start, end) for start, end in scan.around):
        raise unreadable(f'The reply holds an object with "{key}" that is cut off, nested or not JSON.')
    if len(scan.found) != 1:
        raise unreadable(f'The reply holds {len(scan.found)} objects with "{key}"; it must hold one.')
    value, repeats_a_key = scan.found[0]
    if repeats_a_key:
        raise unreadable("The object gives one key twice.")
    return value


class _Scan:
    """Objects are stepped over whole, so a tag or a brace inside a string is only text."""

    def __init__(self, text: str, key: str) -> None:
        self.found: list[tuple[dict[str, Any], bool]] = []
        self.around: list[tuple[int, int]] = []
        """The stretches that are neither reasoning nor a found object."""
        self.cut_off = False
        self._text, self._key = text, key
        self._decoder = json.JSONDecoder(object_pairs_hook=self._note_repeats, strict=False)
        self._end = len(text.rstrip().rstrip("`").rstrip())
        self._stretch_start = self._false_starts = 0
        self._repeats_a_key = False

    def run(self) -> None:
        position = 0
        while mark := _LANDMARK.search(self._text, position):
            position = self._past_tag(mark) if mark[2] else self._past_object(mark.start())
        self._leave_out(len(self._text), len(self._text))

    def _past_tag(self, mark: re.Match[str]) -> int:
        if mark[1]:
            # The chat template wrote the opening tag, so all of this was reasoning.
            self.found, self.around, self.cut_off, self._stretch_start = [], [], False, mark.end()
            return mark.end()
        closing = f"</{mark[2]}>"
        if (end := self._text.find(closing, mark.end())) < 0:
            raise unreadable("The reply's reasoning never closes.")
        return self._leave_out(mark.start(), end + len(closing))

    def _past_object(self, start: int) -> int:
        self._repeats_a_key = False
        try:
            value, end = self._decode(start)
        except json.JSONDecodeError as error:
            self._false_starts += 1
            if self._false_starts > _MOST_FALSE_STARTS:
                raise unreadable("The reply holds too many broken objects.") from None
            self.cut_off |= error.pos >= self._end or error.msg.startswith("Unterminated")
            return max(error.pos, start + 1)
        except (ValueError, RecursionError):
            raise unreadable("The reply holds a number or a nesting too large to read.") from None
        if self._key not in value:
            return end
        self.found.append((value, self._repeats_a_key))
        return self._leave_out(start, end)

    def _decode(self, start: int) -> tuple[dict[str, Any], int]:
        try:
            return self._decoder.raw_decode(self._text, start)
        except json.JSONDecodeError:
            if self._false_starts < _MOST_MENDED and (found := mended(self._text, start)):
                with suppress(json.JSONDecodeError):
                    if self._key in (value := self._decoder.decode(found[0])):
                        return value, found[1]
            raise

    def _leave_out(self, start: int, end: int) -> int:
        self.around.append((self._stretch_start, start))
        self._stretch_start = end
        return end

    def _note_repeats(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        value = dict(pairs)
        self._repeats_a_key |= len(value) < len(pairs)
        return value
