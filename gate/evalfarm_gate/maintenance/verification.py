"""Checks a project from the store alone: every byte, every verdict, and the pointer's whole history."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from evalfarm_core.api.base import Document
from evalfarm_core.errors import Damaged
from evalfarm_core.model.cases import Split
from evalfarm_core.model.revisions import Revision
from evalfarm_core.records import Digest
from evalfarm_gate.bench.audit import check_learners
from evalfarm_gate.improve import knowledge
from evalfarm_gate.maintenance import promotions
from evalfarm_gate.project import ledger, pointer, portions
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredSplit, find_pack, images_of, registrations
from evalfarm_gate.runs.catalog import index
from evalfarm_gate.runs.replay import replay
from evalfarm_gate.runs.state import Run, find_run, load_run, run_ids
from evalfarm_gate.trend.figures import derive_figures, stored_figures
from evalfarm_storage.audit import checked_keys
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.store import FARM, Store

_MOST_PROBLEMS = 200


class Damage(Document):
    place: str
    problem: str


class Verification(Document):
    ok: bool
    keys: int
    runs: int
    verdicts: int
    generations: int
    pruned: int = 0
    """Runs whose judgments were deleted on purpose. Their verdicts are checked against their reports."""
    damaged: list[Damage]
    """The first 200."""


class _Claims(NamedTuple):
    """The facts in a run's state that the ledger and the pointer must confirm."""

    run: str
    splits: dict[Split, Digest]
    begun: set[Split]
    decided: bool
    activated: bool
    pruned: bool
    portion: int | None
    single_try: promotions.Try | None


class _Findings:
    def __init__(self) -> None:
        self.damaged: list[Damage] = []

    def add(self, place: str, problem: str) -> None:
        if len(self.damaged) < _MOST_PROBLEMS:
            self.damaged.append(Damage(place=place, problem=problem))

    @contextmanager
    def of(self, place: str) -> Iterator[Callable[[bool, str], None]]:
        """Notes damage that is met while reading, and each `expect` that does not hold."""
        try:
            yield lambda holds, problem: None if holds else self.add(place, problem)
        except Damaged as error:
            self.add(place, error.message.partition(" Run `evalfarm verify`")[0])


def verify(project: Project) -> Verification:
    findings, keys = _Findings(), 0
    for owner in (project.name, FARM):
        for key, problem in checked_keys(project.farm.backend, owner):
            keys += 1
            if problem:
                findings.add(key, problem)
    ids = run_ids(project)
    runs = list(filter(None, (_check_run(project, run_id, findings) for run_id in ids)))
    # After the runs, since a live gate writes the pointer and the ledger before the state that rests on them.
    generations = _check_pointer(project, runs, findings)
    splits = _check_ledger(project, runs, findings) | {each for run in runs for each in run.splits.values()}
    for run_id, earlier in promotions.second_tries(filter(None, (run.single_try for run in runs))):
        findings.add(f"run {run_id}", f"it gave a second try to the candidate that run {earlier} rejected")
    with findings.of("registered packs"):
        for entry in registrations(project.store):
            splits.update(find_pack(project.store, entry.digest).splits.values())
    for split in sorted(splits):
        with findings.of("stored cases"):
            _read_split(project.store, split)
    with findings.of("knowledge") as expect:
        for _, snapshot in knowledge.snapshots(project.store):
            expect(find_run(project, snapshot.run) is not None, f"run {snapshot.run} is missing")
    for place, problem in check_learners(project):
        findings.add(place, problem)
    index.refresh(project, ids)
    return Verification(
        ok=not findings.damaged,
        keys=keys,
        runs=len(ids),
        verdicts=sum(run.decided for run in runs),
        generations=generations,
        pruned=sum(run.pruned for run in runs),
        damaged=findings.damaged,
    )


def _check_run(project: Project, run_id: str, findings: _Findings) -> _Claims | None:
    with findings.of(f"run {run_id}") as expect:
        run = load_run(project, run_id)
        try:
            problems = list(_problems(run))
        except Damaged:
            # A prune may have begun on it meanwhile.
            if run.state.pruned or not (run := load_run(project, run_id)).state.pruned:
                raise
            problems = list(_problems(run))
        for problem in problems:
            expect(False, problem)
        begun = {split for split in run.spec.splits if run.stage(split)}
        state = run.state
        return _Claims(
            run_id,
            run.spec.splits,
            begun,
            bool(state.verdict),
            state.activated,
            bool(state.pruned),
            run.spec.holdout_families,
            promotions.try_made_by(run),
        )
    return None


def _problems(run: Run) -> Iterator[str]:
    yield from replay(run)
    if run.state.pruned and run.state.activated:
        yield "it is marked as pruned, though the pointer's history rests on it"
    if not run.state.pruned and (figures := stored_figures(run)) and figures != derive_figures(run):
        yield "its figures for `trend` do not follow from its report"


def _check_pointer(project: Project, runs: list[_Claims], findings: _Findings) -> int:
    store, generations = project.store, []
    with findings.of("pointer") as expect:
        generations = list(pointer.history(store))[::-1]
        expect(
            [each.number for each in generations] == list(range(len(generations))), "its history has a gap"
        )
        moves = Counter(generation.run for generation in generations)
        for run in runs:
            if run.activated and moves[run.run] != 1:
                shown = f"whose history shows {moves[run.run]} such moves"
                findings.add(f"run {run.run}", f"it says that it moved the pointer, {shown}")
    once_active: dict[Digest, pointer.Basis] = {}
    before = None
    for generation in generations:
        with findings.of(f"generation {generation.number}") as expect:
            store.get(generation.revision, Revision)
            expect(
                (generation.cause == "init") == (before is None), "only the first generation is set by hand"
            )
            if generation.cause == "rollback":
                basis = once_active.get(generation.revision)
                expect(basis is not None, "it rolls back to a revision that was never active")
                expect(basis in (None, generation.basis), "it misstates how its revision was promoted")
            elif generation.cause == "promotion" and (
                problem := promotions.promotion_problem(project, generation, before)
            ):
                expect(False, problem)
        before, once_active[generation.revision] = generation, generation.basis
    return len(generations)


def _check_ledger(project: Project, runs: list[_Claims], findings: _Findings) -> set[Digest]:
    """Returns the splits that it names."""
    with findings.of("ledger") as expect:
        entries = ledger.entries(project.store)
        holdouts = [entry.split for entry in entries if entry.use == "holdout"]
        expect(len(set(holdouts)) == len(holdouts), "a holdout was consumed twice")
        for problem in portions.audit(project.store, entries, {run.run: run.portion for run in runs}):
            expect(False, problem)
        bundled = {entry.split for entry, _ in ledger.used(project.store)}
        expect(bundled >= {entry.split for entry in entries}, "its index of fingerprints lacks a split")
        recorded = {(entry.run, entry.use): entry.portion_of or entry.split for entry in entries}
        for run in runs:
            for split in sorted(run.begun):
                if recorded.get((run.run, split)) != run.splits[split]:
                    findings.add(f"run {run.run}", f"its {split} split is not in the ledger")
        for run_id in sorted({entry.run for entry in entries} - {run.run for run in runs}):
            expect(find_run(project, run_id) is not None, f"run {run_id} is missing")
        return {entry.split for entry in entries}
    return set()


def _read_split(store: Store, digest: str) -> None:
    split = store.get(digest, StoredSplit)
    for _ in prefetched(store.get_bytes, (*split.prints, *set(images_of(store, split.parts)))):
        pass
