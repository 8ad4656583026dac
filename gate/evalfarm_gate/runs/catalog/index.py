"""The run index: a summary of every run, read in a fixed number of store requests.

One ref holds the latest changes and names one snapshot of the rest. A run that is open is read from its own
state, and its summary is written before it leaves the index of open runs. The index is only a cache: when it
is absent or damaged it is built again from the runs, which is also how runs of release 0.1 get into it.
"""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Literal

from cachetools import LRUCache, cached

from evalfarm_core.errors import Damaged, EvalfarmError
from evalfarm_core.records import Digest, Stored
from evalfarm_gate.project.context import Project
from evalfarm_gate.runs.catalog.summary import RunSummary, read_summary
from evalfarm_storage.open_runs import open_runs
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.store import Held, Store

Summaries = dict[str, RunSummary]

_SNAPSHOTS = "index"
_REF = "run-index"
_MOST_RECENT = 64


class _Snapshot(Stored):
    format: Literal["run-index-snapshot/1"] = "run-index-snapshot/1"
    nonce: str
    """No two writers share a snapshot, so each can delete the one that it replaced."""
    runs: tuple[RunSummary, ...]


class _Head(Stored):
    format: Literal["run-index/1"] = "run-index/1"
    snapshot: Digest | None = None
    recent: tuple[RunSummary, ...] = ()
    listed_through: str = ""
    """The store's runs have been listed up to this id, so only later ones can be unknown."""


def summaries(project: Project) -> list[RunSummary]:
    """Every run, newest first."""
    store = project.store
    # In this order, because a run enters the index before it leaves the open runs.
    open_ids = {each.run for each in open_runs(store.backend) if each.project == project.name}
    held, known = _load(store)
    listed = list(store.ref_names("runs", after=held.value.listed_through if held else ""))
    unknown = _read(project, [run for run in listed if run not in known and run not in open_ids])
    unsettled = open_ids | {run for run, each in known.items() if each.status in ("running", "damaged")}
    fresh = _read(project, unsettled)
    if unknown or len(listed) > _MOST_RECENT:
        found = fresh | unknown
        with suppress(EvalfarmError):  # Someone who may only read the store still gets the list.
            _write(store, lambda now: {run: found[run] for run in found.keys() - now.keys()}, listed[-1])
    return sorted((known | unknown | fresh).values(), key=lambda each: each.id, reverse=True)


def record(project: Project, run_ids: Iterable[str]) -> None:
    """The runs are read after the index is, so a slow writer cannot put back an older summary."""
    wanted = list(run_ids)
    _write(project.store, lambda _: _read(project, wanted))


def refresh(project: Project, run_ids: Iterable[str]) -> None:
    """Corrects each summary that differs from its run, as after a restore or a change by release 0.1."""
    known, actual = _load(project.store)[1], _read(project, run_ids)
    if known and (wrong := [run for run in known | actual if known.get(run) != actual.get(run)]):
        with suppress(EvalfarmError):
            record(project, wrong)


def _read(project: Project, run_ids: Iterable[str]) -> Summaries:
    wanted, read = list(run_ids), partial(read_summary, project)
    found = prefetched(read, wanted) if len(wanted) > 4 else map(read, wanted)
    return {each.id: each for each in found if each}


def _write(store: Store, changes: Callable[[Summaries], Summaries], listed_through: str = "") -> None:
    while True:
        held, known = _load(store)
        old, changed = held.value if held else _Head(), changes(known)
        recent = {each.id: each for each in old.recent} | changed
        head = _Head(
            snapshot=old.snapshot,
            recent=tuple(recent.values()),
            listed_through=max(old.listed_through, listed_through),
        )
        if len(recent) > _MOST_RECENT:
            snapshot = _Snapshot(nonce=secrets.token_hex(8), runs=tuple((known | changed).values()))
            head = _Head(snapshot=store.put(snapshot, _SNAPSHOTS), listed_through=head.listed_through)
        # Written even if it is unchanged, so that a writer who read the run earlier loses its race.
        won = store.swap_ref(_REF, held, head)
        if head.snapshot != old.snapshot and (unused := old.snapshot if won else head.snapshot):
            store.delete(unused, _SNAPSHOTS)
        if won:
            return


def _load(store: Store) -> tuple[Held[_Head] | None, Summaries]:
    """An index that cannot be read counts as empty, and is replaced at the next write."""
    failed_at = None
    while True:
        try:
            held = store.read_ref(_REF, _Head)
        except Damaged:
            version = store.ref_version(_REF)
            return Held(_Head(), version, ()) if version else None, {}
        if held is None:
            return None, {}
        if held.version == failed_at:
            return Held(_Head(), held.version, held.writers), {}
        try:
            older = _snapshot(store, held.value.snapshot) if held.value.snapshot else ()
            return held, {each.id: each for each in (*older, *held.value.recent)}
        except Damaged:
            failed_at = held.version  # A writer may have just replaced the snapshot.


@cached(LRUCache(8), key=lambda _, digest: digest, lock=threading.Lock())
def _snapshot(store: Store, digest: Digest) -> tuple[RunSummary, ...]:
    return store.get(digest, _Snapshot, _SNAPSHOTS).runs
