"""What a response says about rate limits. Nonsense is ignored: no hint is better than a wrong one."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

from evalfarm_core.protocol.broker import Limits
from evalfarm_worker.providers.calls import mapping, sequence, string

LONGEST_WAIT = 31 * 86_400
_LONG_WINDOW_SECONDS = 6 * 3600
_LARGEST = 1e15
_ABOUT_LIMITS = re.compile("ratelimit|retry-after")
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_PAIR = r"([0-9]{1,12}(?:\.[0-9]{1,12})?)(ms|us|µs|ns|h|m|s)"
_PAIRS = re.compile(f"(?:{_PAIR}){{1,6}}")
_IN_A_MESSAGE = re.compile(
    rf"(?:try again|retry) (?:in|after) (?:((?:{_PAIR}){{1,6}})\b|(?P<seconds>[0-9.]{{1,12}}) second)",
    re.IGNORECASE,
)


def limits_in(headers: Mapping[str, str], error: Mapping[str, Any] | None = None) -> Limits | None:
    """`headers` has lower-case names."""
    if error is None and not _ABOUT_LIMITS.search(" ".join(headers)):
        return None

    def least(*names: str) -> float | None:
        return min(
            filter(None, (_positive(headers[name]) for name in names if name in headers)), default=None
        )

    requests = least("x-ratelimit-limit-requests", "anthropic-ratelimit-requests-limit")
    if requests and _is_for_longer(headers, requests):
        requests = None
    tokens = least(
        "x-ratelimit-limit-tokens",
        "x-ratelimit-limit-project-tokens",
        "anthropic-ratelimit-input-tokens-limit",
    ) or least("anthropic-ratelimit-tokens-limit")
    output = least("anthropic-ratelimit-output-tokens-limit")
    wait = wait_in_headers(headers) or (wait_in_error(error) if error else None)
    if not (requests or tokens or output or wait):
        return None
    return Limits(requests=requests, tokens=tokens, output_tokens=output, retry_after=wait)


def _is_for_longer(headers: Mapping[str, str], limit: float) -> bool:
    """Whether the limit on requests is for a far longer window than a minute, as Groq's is for a day."""
    if any(name.startswith("x-groq-") for name in headers):
        return True
    window = _positive(headers.get("x-ratelimit-renewalperiod-requests", ""))
    left = _positive(headers.get("x-ratelimit-remaining-requests", "")) or 0
    reset = headers.get("x-ratelimit-reset-requests", "")
    # A bare number is the end of a fixed window. A duration is how long what was used takes to come back.
    if window is None and _PAIRS.fullmatch(reset):
        window = (duration(reset) or 0) * limit / max(1, limit - left)
    return (window or 0) > _LONG_WINDOW_SECONDS


def duration(text: str) -> float | None:
    """The seconds in "1.5", "644ms" or "6m0s"; None unless that is a wait that anyone could mean."""
    text = text.strip()
    if _PAIRS.fullmatch(text):
        return _wait(sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PAIR, text)))
    return _wait(_positive(text))


def _positive(text: str) -> float | None:
    try:
        value = float(text[:64])
    except ValueError:
        return None
    return value if 0 < value < _LARGEST else None


def _wait(seconds: float | None) -> float | None:
    return seconds if seconds and 0 < seconds <= LONGEST_WAIT else None


def wait_in_headers(headers: Mapping[str, str]) -> float | None:
    # The reset headers say when the whole allowance is back, which is far longer than one call must wait.
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        if name in headers and (wait := _wait((_positive(headers[name]) or 0) / 1000)):
            return wait
    if (text := headers.get("retry-after")) is None:
        return None
    if wait := duration(text):
        return wait
    then = _moment(text)
    # Counting from the server's own date, if it sends one, cancels any skew between the clocks.
    return _wait(then - (_moment(headers.get("date", "")) or time.time())) if then else None


def _moment(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text[:64])
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError, IndexError):
        return None


def wait_in_error(error: Mapping[str, Any]) -> float | None:
    for detail in sequence(error.get("details")):
        if wait := duration(string(mapping(detail).get("retryDelay"))):
            return wait
    found = _IN_A_MESSAGE.search(string(error.get("message"))[:1000])
    return duration((found["seconds"] or found[1]).lower()) if found else None
