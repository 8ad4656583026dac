"""Fuzzes the loading of a segment whose digest is right but whose content is not. `make fuzz` runs it."""

import sys

import atheris

from evalfarm_core.errors import Damaged
from evalfarm_core.model.conversations import Turn
from evalfarm_core.model.jobs import Attempt, Place, Step
from evalfarm_core.model.results import Entry, Execution, Judgment, Mark, Segment
from evalfarm_core.records import canonical_bytes, digest_of

with atheris.instrument_imports(include=["evalfarm_storage"]):
    from evalfarm_storage.memory import MemoryBackend
    from evalfarm_storage.segments import Segments
    from evalfarm_storage.store import Store

DIGEST = digest_of(b"")
ATTEMPT = Attempt(
    episode=1,
    step=1,
    role="actor",
    outcome="done",
    seconds=0.5,
    after=Place(DIGEST, 0),
    next=Step("judge", 9),
)
BODIES = (
    Execution(kind="execution", conversations=((Turn(role="user", content="Hello there"),),)),
    Judgment(kind="judgment", case_id="c", marks=(Mark(criterion_id="a", rationale="Fine.", passed=True),)),
)
WHOLE = canonical_bytes(
    Segment(order=DIGEST, nonce="n", entries=tuple(Entry(attempt=ATTEMPT, body=body) for body in BODIES))
)


def check(data):
    """The parser is native code and gives the fuzzer no guidance, so each input edits a whole segment."""
    start = int.from_bytes(data[:2]) % len(WHOLE)
    edited = WHOLE[:start] + data[3:] + WHOLE[start + sum(data[2:3]) % 16 :]
    store = Store(MemoryBackend(), "default")
    segments = Segments(store, "run", 0)
    try:
        segment = segments.get(store.put_bytes(edited, "runs/run/segments/0"))
    except Damaged:
        return
    assert segments.get(segments.put(segment)) == segment


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
