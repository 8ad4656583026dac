"""Fuzzes the reading of waits and limits from a provider's headers and errors. `make fuzz` runs it."""

import sys

import atheris

with atheris.instrument_imports(include=["evalfarm_worker", "email.utils", "email._parseaddr"]):
    from evalfarm_worker.providers.limits import LONGEST_WAIT, limits_in

PIECES = [
    "Fri, ",
    "25 Dec 2026 ",
    "10:00:07 ",
    "GMT",
    "+9999",
    "try again in ",
    " seconds",
    "ms",
    "µs",
    "ſ",
    "1e9",
]
HEADERS = ["retry-after", "retry-after-ms", "x-ratelimit-limit-tokens"]


def check(data):
    text = "".join(chr(byte) if byte < 128 else PIECES[byte % len(PIECES)] for byte in data)
    found = [limits_in({name: text}) for name in HEADERS]
    found.append(limits_in({}, {"message": text, "details": [{"retryDelay": text}]}))
    for limits in filter(None, found):
        assert limits.retry_after is None or 0 < limits.retry_after <= LONGEST_WAIT
        assert limits.tokens is None or limits.tokens > 0


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
