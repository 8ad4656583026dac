"""Imported quiz results and feedback. A file goes in whole or not at all, and nothing counts twice."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from fractions import Fraction
from functools import cache, partial
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from evalfarm_core.api.learners import ImportDocument
from evalfarm_core.errors import BadInput, NotFound
from evalfarm_core.io.validation_errors import Problems, label
from evalfarm_core.records import Digest, Record, Stored, canonical_json, digest_of
from evalfarm_gate.learners.sessions import Session, find_session
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Project
from evalfarm_storage.prefetch import prefetched
from evalfarm_storage.store import Store
from evalfarm_tutoring.learning.dates import DateOrder
from evalfarm_tutoring.learning.results import MAX_ROWS, Meaning, ResultRow, meanings
from evalfarm_tutoring.learning.scores import is_blank

IMPORTS_REF = "imports"


class ImportRequest(Record):
    rows: Annotated[tuple[ResultRow, ...], Field(min_length=1, max_length=MAX_ROWS)]
    name: Annotated[str, StringConstraints(max_length=255)] = ""
    places: Annotated[
        tuple[Annotated[str, StringConstraints(max_length=500)], ...], Field(max_length=MAX_ROWS)
    ] = ()
    """What an error calls each row, such as "quiz.csv, line 7"."""
    source: Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)] = ""
    """Rows of one source are never taken for repeats of another's."""
    out_of: Annotated[float, Field(ge=0.001, le=10**6)] | None = None
    """The maximum of each score that states none."""
    dates: DateOrder | None = None

    @model_validator(mode="after")
    def _a_place_for_each_row(self) -> Self:
        if self.places and len(self.places) != len(self.rows):
            raise ValueError("give one place for each row, or none")
        return self


class Observation(Record):
    """A quiz result if it has a score, and feedback otherwise. A comment's text is not kept."""

    identity: str
    """Equal for the same record, whichever file brings it."""
    content: str
    revision: Digest | None = None
    session: str | None = None
    learner: str | None = None
    at: datetime | None = None
    quiz: str | None = None
    score: float | None = None
    rating: float | None = None
    scale: float | None = None
    word: str | None = None
    commented: bool = False


class ObservationBatch(Stored):
    format: Literal["observations/1"] = "observations/1"
    nonce: str = ""
    """No two writers share a batch, so one that the list of imports has moved past can be deleted."""
    observations: tuple[Observation, ...]


class Import(Record):
    id: str
    name: str
    source: str
    rows: Digest
    """Of the rows as they were written, before any option gave them a meaning."""
    batch: Digest
    quiz_results: int
    feedback: int
    unknown_revision: int
    already_imported: int
    by: str
    at: datetime


class Imports(Stored):
    format: Literal["imports/1"] = "imports/1"
    imports: tuple[Import, ...]


def imports(store: Store) -> tuple[Import, ...]:
    held = store.read_ref(IMPORTS_REF, Imports)
    return held.value.imports if held else ()


def observations(store: Store, entries: Sequence[Import]) -> Iterator[Observation]:
    for batch in prefetched(lambda entry: store.get(entry.batch, ObservationBatch), entries, ahead=4):
        yield from batch.observations


def put_batch(store: Store, found: Sequence[Observation]) -> Digest:
    return store.put(ObservationBatch(nonce=secrets.token_hex(8), observations=tuple(found)))


def import_rows(project: Project, request: ImportRequest, by: str) -> ImportDocument:
    store, given = project.store, _observe(project, request)
    rows = digest_of(request.model_dump_json(include={"rows", "source"}, exclude_defaults=True).encode())
    while True:
        held = store.read_ref(IMPORTS_REF, Imports)
        earlier = held.value.imports if held else ()
        new = _new(given, observations(store, [each for each in earlier if each.source == request.source]))
        quiz_results = sum(each.score is not None for each in new)
        document = ImportDocument(
            id=project.farm.new_id() if new else None,
            name=request.name,
            source=request.source,
            quiz_results=quiz_results,
            feedback=len(new) - quiz_results,
            unknown_revision=sum(each.revision is None for each in new),
            already_imported=len(given) - len(new),
            by=by,
            at=project.farm.now(),
        )
        if not new:
            return document
        if twin := next((each for each in earlier if each.rows == rows), None):
            raise BadInput(
                f"These rows were imported before, as {twin.id}, and would now count differently. "
                f"To read them afresh, first run `evalfarm bench forget {twin.id}`."
            )
        entry = Import(**document.model_dump(), rows=rows, batch=put_batch(store, new))
        if store.swap_ref(IMPORTS_REF, held, Imports(imports=(*earlier, entry))):
            return document


def forget(store: Store, import_id: str) -> ImportDocument:
    entry = next((each for each in imports(store) if each.id == import_id), None)
    if entry is None:
        raise NotFound(f'There is no import "{import_id[:80]}". `evalfarm bench imports` lists them.')

    def without(known: Imports | None) -> Imports:
        return Imports(imports=tuple(each for each in (known.imports if known else ()) if each != entry))

    store.update_ref(IMPORTS_REF, Imports, without)
    return import_document(entry)


def import_document(entry: Import) -> ImportDocument:
    return ImportDocument(**entry.model_dump())


def _new(given: Sequence[tuple[str, Observation]], stored: Iterator[Observation]) -> list[Observation]:
    contents = {each.identity: each.content for each in stored}
    problems, new = Problems(), []
    for place, each in given:
        if each.identity not in contents:
            new.append(each)
        if contents.setdefault(each.identity, each.content) != each.content:
            problems.add(
                place,
                "its id is that of an earlier row with other values. Give it its own id, name another "
                "--source, or take the earlier import out with `evalfarm bench forget`.",
            )
    problems.raise_if_any()
    return new


def _observe(project: Project, request: ImportRequest) -> list[tuple[str, Observation]]:
    places = request.places or [f"rows[{position}]" for position in range(len(request.rows))]
    out_of = Fraction(str(request.out_of)) if request.out_of else None
    named = list({row.session.lower() for row in request.rows if not is_blank(row.session)})
    sessions = dict(zip(named, prefetched(partial(find_session, project), named), strict=True))
    resolve = cache(partial(_revision, project.store))
    problems, seen, found = Problems(), Counter[str](), list[tuple[str, Observation]]()
    for place, row, meaning in zip(
        places, request.rows, meanings(request.rows, out_of, request.dates), strict=True
    ):
        try:
            origin = _origin(row, sessions, resolve)
            if isinstance(meaning, ValueError):
                raise meaning
        except ValueError as error:
            problems.add(place, str(error))
            continue
        found += ((place, each) for each in _observations(row, origin, meaning, seen))
    problems.raise_if_any()
    return found


def _origin(
    row: ResultRow, sessions: dict[str, Session | None], resolve: Callable[[str], Digest | None]
) -> dict[str, str | None]:
    learner = None if is_blank(row.learner) else row.learner
    named = not is_blank(row.revision) and row.revision.lower() != "unknown"
    revision = resolve(row.revision) if named else None
    if named and revision is None:
        raise ValueError(
            f'revision: "{label(row.revision)}" names none in this project. Give a generation\'s number or '
            "a digest from `evalfarm revision list`, or leave it blank if it is unknown."
        )
    if is_blank(row.session):
        return {"revision": revision, "session": None, "learner": learner}
    session = sessions[row.session.lower()]
    if session is None:
        raise ValueError(
            f'session: "{label(row.session)}" is none of this project\'s. '
            "Give an id from `evalfarm session start`, or leave it blank."
        )
    if revision not in (None, session.revision):
        raise ValueError("its session ran on another revision than the one that it names. Remove one.")
    return {"revision": session.revision, "session": session.id, "learner": learner or session.learner}


def _revision(store: Store, name: str) -> Digest | None:
    # What is active today says nothing of what a learner was taught with.
    try:
        return None if name == "active" else pointer.resolve(store, name.removesuffix(".0"))
    except NotFound:
        return None


def _observations(
    row: ResultRow, origin: dict[str, str | None], meaning: Meaning, seen: Counter[str]
) -> Iterator[Observation]:
    shared = {**origin, "at": meaning.at and meaning.at.isoformat(), "quiz": row.quiz or None}
    kinds: list[tuple[str, dict[str, object], str]] = []
    if meaning.score is not None:
        kinds.append(("quiz", {"score": float(meaning.score)}, ""))
    if meaning.rating is not None:
        value, scale = (None if each is None else float(each) for each in meaning.rating[:2])
        comment = "" if is_blank(row.comment) else " ".join(row.comment.split())
        said = {"rating": value, "scale": scale, "word": meaning.rating.word, "commented": bool(comment)}
        kinds.append(("feedback", {**said}, comment))
    for kind, fields, comment in kinds:
        content = _fingerprint([shared, fields, comment])
        # Two equal rows in one file are two records, as when two nameless learners score alike.
        seen[content] += 1
        identity = [kind, row.id, origin["learner"], row.quiz] if row.id else [content, seen[content]]
        yield Observation.model_validate(
            {"identity": _fingerprint(identity), "content": content, **shared, **fields}
        )


def _fingerprint(value: object) -> str:
    """Stored identities rest on this recipe, and on what goes into it: never change either."""
    return digest_of(canonical_json(value)).removeprefix("sha256:")[:24]
