"""Follows every reference that sessions, learning checks, banks and imports hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

from evalfarm_core.errors import Damaged, NotFound
from evalfarm_core.model.revisions import Revision
from evalfarm_core.records import Digest
from evalfarm_gate.bench import imports
from evalfarm_gate.learners import banks, checks, sessions
from evalfarm_gate.learners.opening import find
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Project
from evalfarm_tutoring.learning import stages
from evalfarm_tutoring.learning.bank import Bank


def check_learners(project: Project) -> Iterator[tuple[str, str]]:
    """Each problem, with its place."""
    audit = _Audit(project)
    for session_id in project.store.ref_names(sessions.FOLDER):
        yield from _guarded(f"session {session_id}", audit.session(session_id))
    for check_id in checks.check_ids(project):
        yield from _guarded(f"learning check {check_id}", audit.check(check_id))
    yield from _guarded("learning banks", audit.topics())
    yield from _guarded("imports", audit.imports())


def _guarded(place: str, problems: Iterable[str]) -> Iterator[tuple[str, str]]:
    try:
        for problem in problems:
            yield place, problem
    except (Damaged, NotFound) as error:
        yield place, error.message.partition(" Run `evalfarm verify`")[0]


class _Audit:
    def __init__(self, project: Project) -> None:
        self._project, store = project, project.store
        self._bank: Callable[[Digest], Bank] = cache(partial(store.get, kind=Bank))
        self._revision: Callable[[Digest], Revision] = cache(partial(store.get, kind=Revision))
        self._generations: dict[int, Digest] = {}

    def session(self, session_id: str) -> Iterator[str]:
        if session := sessions.find_session(self._project, session_id):
            yield from self._pinned(session.revision, session.generation)

    def check(self, check_id: str) -> Iterator[str]:
        if not (held := find(self._project, checks.FOLDER, checks.Check, check_id)):
            return  # It has been erased since it was listed.
        check = held.value
        if check.revision is not None and check.generation is not None:
            yield from self._pinned(check.revision, check.generation)
        yield from self._named_session(check.session)
        bank = self._bank(check.bank)
        for stage, done in check.submitted.items():
            before = {name: each for name, each in check.submitted.items() if name != stage}
            if stages.status_of(stage, before, done.at) != "due":
                yield f"its {stage} stage was submitted before it was due"
            if done.answers.keys() != {item.id for item in bank.stages[stage]}:
                yield f"its {stage} answers are not for that stage's items"

    def topics(self) -> Iterator[str]:
        for topic, digest in banks.own_banks(self._project.store).items():
            if self._bank(digest).topic != topic:
                yield f"{topic} names the bank of another topic"

    def imports(self) -> Iterator[str]:
        store = self._project.store
        for entry in imports.imports(store):
            found = list(imports.observations(store, [entry]))
            if len(found) != entry.quiz_results + entry.feedback:
                yield f"{entry.id} does not hold as many records as it says"
            for revision in {each.revision for each in found if each.revision}:
                self._revision(revision)
            for session in {each.session for each in found}:
                yield from self._named_session(session)

    def _pinned(self, revision: Digest, generation: int) -> Iterator[str]:
        self._revision(revision)
        if generation not in self._generations:  # On a live gate the pointer may have moved since.
            self._generations = {each.number: each.revision for each in pointer.history(self._project.store)}
        if self._generations.get(generation) != revision:
            yield f"its revision is not that of generation {generation}"

    def _named_session(self, session_id: str | None) -> Iterator[str]:
        if session_id and sessions.find_session(self._project, session_id) is None:
            yield f"session {session_id} is missing"
