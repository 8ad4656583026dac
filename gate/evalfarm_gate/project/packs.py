"""Packs in the store: cut into chunks, fingerprinted, and perhaps registered under a name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Literal

from evalfarm_core.errors import BadInput, NotFound, did_you_mean
from evalfarm_core.model.cases import SPLITS, Case, Split
from evalfarm_core.model.orders import CaseChunk, Part
from evalfarm_core.model.roles import Role
from evalfarm_core.records import Digest, Record, Stored, canonical_bytes
from evalfarm_gate.project.context import Project
from evalfarm_packs.pack import Pack
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.store import Store

_CHUNK_ITEMS = 200
_CHUNK_BYTES = 512 * 1024
_REGISTRY = "registered-packs"
_MOST_WARNINGS = 50


class VariableUse(Record):
    cases: int
    """How many give it a value."""
    longest: int
    """In characters."""


class StoredSplit(Stored):
    """Its digest is the split's identity: equal cases give an equal one in any pack."""

    format: Literal["split/1"] = "split/1"
    cases: int
    families: int
    """Independent ones: copies count as one."""
    parts: tuple[Part, ...]
    prints: tuple[Digest, ...]
    merged: dict[str, str]
    """Each family that is a copy, and the family that it counts as."""
    roles: tuple[Role, ...]
    """The roles that its cases call."""
    variables: dict[str, VariableUse] = {}

    def family_of(self, case: Case) -> str:
        return self.merged.get(case.family, case.family)


class StoredPack(Stored):
    format: Literal["pack/1"] = "pack/1"
    digest: Digest
    splits: dict[Split, Digest]
    """Only those that have cases."""
    warnings: tuple[str, ...] = ()


class _PackLink(Stored):
    format: Literal["pack-link/1"] = "pack-link/1"
    pack: Digest


class Registration(Record):
    name: str
    digest: Digest
    by: str
    at: datetime


class _Registry(Stored):
    format: Literal["registry/1"] = "registry/1"
    packs: tuple[Registration, ...]


def store_pack(store: Store, pack: Pack) -> StoredPack:
    """Raises `BadInput` if two splits share a task."""
    if known := _find(store, pack.digest):
        return known
    from evalfarm_packs.duplicates import survey  # numpy is slow to import, and most commands need none.

    roles: dict[Split, set[Role]] = {split: {"actor"} for split in SPLITS}
    variables: dict[Split, dict[str, VariableUse]] = {split: {} for split in SPLITS}
    found = survey(_noting(pack.cases(), roles, variables), pack.images)
    for digest in pack.images.added:
        store.put(pack.images.get(digest))
    splits = {
        split: store.put(
            StoredSplit(
                cases=pack.count(split),
                families=pack.families(split) - len(found.merged[split]),
                parts=store_cases(store, pack.lines(split)),
                prints=tuple(map(store.put, found.prints(split))),
                merged=found.merged[split],
                roles=tuple(sorted(roles[split])),
                variables=variables[split],
            )
        )
        for split in SPLITS
        if pack.count(split)
    }
    stored = StoredPack(digest=pack.digest, splits=splits, warnings=tuple(found.warnings[:_MOST_WARNINGS]))
    store.swap_ref(_link(pack.digest), None, _PackLink(pack=store.put(stored)))
    return stored


def store_cases(store: Store, lines: Iterable[bytes], repeats: int = 1) -> tuple[Part, ...]:
    """`lines` are cases as canonical JSON. Joining them gives a `CaseChunk` without parsing any."""

    def put(chunk: list[bytes]) -> Part:
        data = b'{"cases":[' + b",".join(chunk) + b'],"format":"cases/1"}'
        return Part(source=store.put_bytes(data), count=len(chunk), repeats=repeats)

    return tuple(prefetched(put, in_chunks(lines), ahead=4))


def parts_of_families(store: Store, split: StoredSplit, repeats: Mapping[str, int]) -> tuple[Part, ...]:
    """The cases of these families, each family with its own number of repeats."""
    lines = defaultdict(list)
    for case in cases_of(store, split.parts):
        if times := repeats.get(split.family_of(case)):
            lines[times].append(canonical_bytes(case))
    return tuple(part for times in sorted(lines) for part in store_cases(store, lines[times], times))


def in_chunks(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    chunk: list[bytes] = []
    size = 0
    for line in lines:
        if chunk and (len(chunk) == _CHUNK_ITEMS or size + len(line) > _CHUNK_BYTES):
            yield chunk
            chunk, size = [], 0
        chunk.append(line)
        size += len(line)
    if chunk:
        yield chunk


def cases_of(store: Store, parts: Iterable[Part]) -> Iterator[Case]:
    for chunk in prefetched(lambda part: store.get(part.source, CaseChunk), parts, ahead=4):
        yield from chunk.cases


def images_of(store: Store, parts: Iterable[Part]) -> Iterator[Digest]:
    """Of every image in these cases. A chunk that holds none is read, but not parsed."""
    for data in prefetched(lambda part: store.get_bytes(part.source), parts, ahead=4):
        if b'"images":' in data:
            cases = CaseChunk.model_validate_json(data).cases
            yield from (image.digest for case in cases for image in case.images)


def find_pack(store: Store, name: str) -> StoredPack:
    """By the digest of an uploaded pack, or the name of a registered one."""
    registered = {entry.name: entry.digest for entry in registrations(store)}
    digest = name if re.fullmatch(r"sha256:[0-9a-f]{64}", name) else registered.get(name)
    if digest and (pack := _find(store, digest)):
        return pack
    hint = did_you_mean(name, registered) or " Check the path, or see `evalfarm pack list`."
    raise NotFound(f'There is no file or registered pack called "{name[:200]}".{hint}')


def split_of(store: Store, pack: StoredPack, split: Split) -> StoredSplit:
    if split not in pack.splits:
        raise BadInput(
            f"The pack has no {split} cases, which this run needs. "
            f'Add some with "split": "{split}", or see `evalfarm pack split`.'
        )
    return store.get(pack.splits[split], StoredSplit)


def registrations(store: Store) -> tuple[Registration, ...]:
    held = store.read_ref(_REGISTRY, _Registry)
    return held.value.packs if held else ()


def register(project: Project, name: str, pack: StoredPack, by: str) -> Registration:
    """A name that is taken moves to the new pack, which is how a holdout is renewed."""
    entry = Registration(name=name, digest=pack.digest, by=by, at=project.farm.now())

    def add(registry: _Registry | None) -> _Registry:
        others = [other for other in (registry.packs if registry else ()) if other.name != name]
        return _Registry(packs=tuple(sorted([*others, entry], key=lambda each: each.name)))

    project.store.update_ref(_REGISTRY, _Registry, add)
    return entry


def _find(store: Store, digest: Digest) -> StoredPack | None:
    link = store.read_ref(_link(digest), _PackLink)
    return store.get(link.value.pack, StoredPack) if link else None


def _link(digest: Digest) -> str:
    return f"packs/{digest.removeprefix('sha256:')}"


def _noting(
    cases: Iterable[Case], roles: dict[Split, set[Role]], variables: dict[Split, dict[str, VariableUse]]
) -> Iterator[Case]:
    for case in cases:
        if case.judged:
            roles[case.split].add("judge")
        if case.persona and case.most_turns > 1:
            roles[case.split].add("learner")
        for name, value in case.vars.items():
            use = variables[case.split].get(name) or VariableUse(cases=0, longest=0)
            variables[case.split][name] = VariableUse(
                cases=use.cases + 1, longest=max(use.longest, len(value))
            )
        yield case
