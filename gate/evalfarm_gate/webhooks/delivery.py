"""Delivers the outbox. An event is deleted only after the receiver has accepted it."""

from __future__ import annotations

import json
import logging
import math
import threading
import time
from collections.abc import Callable, Mapping

from evalfarm_core.errors import Damaged, EvalfarmError
from evalfarm_gate.project import outbox, pointer
from evalfarm_gate.project.context import Farm
from evalfarm_gate.project.outbox import Pending
from evalfarm_gate.webhooks.receiver import Receiver, receiver_of
from evalfarm_storage.changes import FolderWatcher, is_metered
from evalfarm_storage.store import Held

log = logging.getLogger(__name__)

Post = Callable[[str, bytes, dict[str, str]], str | None]
"""Sends a body and headers to an address. Returns None if it was accepted, and otherwise a short reason."""

_LONGEST_BACKOFF_SECONDS = 3600
_NEVER_MOVED_SECONDS = 600
"""After this long, a pointer event whose move has not happened is taken for the remains of a crash."""
_RECHECK_SECONDS = 600


class Deliverer:
    """Any number may share a store: each claims an attempt by moving the event's `due` forward."""

    def __init__(self, farm: Farm, post: Post, environment: Mapping[str, str]) -> None:
        self._farm, self._post, self._environment = farm, post, environment
        self._watcher = FolderWatcher(farm.backend, outbox.FOLDER, time.monotonic)
        self._due: dict[str, float] = {}

    def run(self, stop: threading.Event) -> None:
        problem = None
        while not stop.is_set():
            try:
                self.deliver()
                problem = None
            except EvalfarmError as error:
                if error.message != problem:
                    log.warning("webhooks_held_back", extra={"problem": error.message})
                problem = error.message
            stop.wait(2 if is_metered(self._farm.backend) else 0.25)

    def deliver(self, *, ignore_backoff: bool = False) -> int:
        """Tries each event that is due, oldest first. Returns how many the receiver did not accept."""
        if (notify := self._farm.settings().notify) is None:
            return 0
        self._due = {name: self._due.get(name, 0) for name in self._watcher.names()}
        now = math.inf if ignore_backoff else self._farm.clock()
        read = ((name, self._read(name)) for name, due in self._due.items() if due <= now)
        events = [(name, held) for name, held in read if held and held.value.due <= now]
        if not events:
            return 0
        receiver = receiver_of(notify, self._environment)
        events.sort(key=lambda event: event[1].value.at)
        return sum(not self._attempt(receiver, name, held) for name, held in events)

    def _read(self, name: str) -> Held[Pending] | None:
        try:
            held = self._farm.store.read_ref(f"{outbox.FOLDER}/{name}", Pending)
        except Damaged:
            self._put_off_unreadable(name)
            return None
        self._due[name] = held.value.due if held else self._farm.clock() + _RECHECK_SECONDS
        return held

    def _put_off_unreadable(self, name: str) -> None:
        """The event is kept, since a restore may mend what it needs."""
        log.error("webhook_unreadable", extra={"event_id": name})
        self._due[name] = self._farm.clock() + _RECHECK_SECONDS

    def _attempt(self, receiver: Receiver, name: str, held: Held[Pending]) -> bool:
        """False if the receiver was asked, and did not accept it."""
        store, ref, pending = self._farm.store, f"{outbox.FOLDER}/{name}", held.value
        now = self._farm.clock()
        try:
            event = (name, pending.body) if pending.body else self._pointer_event(pending)
        except Damaged:
            self._put_off_unreadable(name)
            return True
        if event is None:
            if now - pending.at > _NEVER_MOVED_SECONDS:
                store.delete_ref(ref)
            return True
        due = now + min(_LONGEST_BACKOFF_SECONDS, 2 ** min(pending.attempts + 1, 20))
        if not store.swap_ref(
            ref, held, pending.model_copy(update={"attempts": pending.attempts + 1, "due": due})
        ):
            return True
        self._due[name] = due
        event_id, body = event[0], event[1].encode()
        if problem := self._post(receiver.url, body, receiver.headers(event_id, body, now)):
            log.warning("webhook_not_delivered", extra={"event_id": event_id, "problem": problem})
            return False
        store.delete_ref(ref)
        return True

    def _pointer_event(self, pending: Pending) -> tuple[str, str] | None:
        """None while the pointer has not reached that generation."""
        found = {}
        for each in pointer.history(self._farm.project(pending.project).store):
            found[each.number] = each
            if each.number < (pending.generation or 0):
                break
        if (moved := found.get(pending.generation or 0)) is None:
            return None
        before = found.get(moved.number - 1)
        data = {
            "project": pending.project,
            "generation": moved.number,
            "revision": moved.revision,
            "previous_revision": before.revision if before else None,
            "cause": moved.cause,
            "run": moved.run,
        }
        event = {"type": "pointer.moved", "timestamp": moved.at.isoformat(), "data": data}
        return outbox.event_id(event), json.dumps(event)
