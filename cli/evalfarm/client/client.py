"""The Python client."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from evalfarm.client import maintenance, runs
from evalfarm.client.active import ActiveRevision, RevisionCache, fetch_active
from evalfarm.client.http import Connection, segment
from evalfarm.client.sheets import Rubric, source_of
from evalfarm_core.api.labelling import CorrectionDocument, SampleDocument
from evalfarm_core.api.learners import CheckDocument, SessionDocument
from evalfarm_core.api.maintenance import ErasedDocument, PruneDocument
from evalfarm_core.api.revisions import RevisionDocument
from evalfarm_core.api.runs import RunDocument
from evalfarm_core.api.trend import TrendDocument
from evalfarm_core.errors import BadInput
from evalfarm_core.model.goals import Goal
from evalfarm_core.model.selection import as_conditions
from evalfarm_tutoring.learning.stages import Assistance, Stage

LearningCheck = CheckDocument
Revision = RevisionDocument
Run = RunDocument
Session = SessionDocument


class Client:
    """Talks to a gate. Safe to share between threads. Every failure is an `EvalfarmError` with a `code`."""

    _cache: RevisionCache | None = None

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        project: str | None = None,
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        """The defaults are EVALFARM_URL, EVALFARM_TOKEN, and EVALFARM_PROJECT or "default".

        `cache` is a file in which `active` keeps the last revision that it saw.
        """
        url = url or os.environ.get("EVALFARM_URL")
        if not url:
            raise BadInput("Give the gate's address, or set EVALFARM_URL. `evalfarm up` starts a gate.")
        project = project or os.environ.get("EVALFARM_PROJECT") or "default"
        self._gate = Connection(url, token or os.environ.get("EVALFARM_TOKEN"), project)
        self._cache = RevisionCache(self._gate, cache) if cache else None

    @staticmethod
    def local(folder: str | os.PathLike[str] = ".", *, project: str | None = None) -> Client:
        """A farm in this process, with the settings and the store of that folder. It needs no gate."""
        # Imported late: it builds on this class, and on services that most programs never need.
        from evalfarm.embedded.local_client import LocalClient

        return LocalClient(Path(folder).expanduser(), project)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._gate.close()

    def active(self) -> ActiveRevision:
        """The active revision. With a `cache`, the last one seen while the gate is unavailable."""
        return self._cache.get() if self._cache else fetch_active(self._gate)

    def revision(self, name: str | int = "active") -> Revision:
        """The active revision, or another by its generation's number or its digest."""
        return Revision.received(self._gate.get(f"revisions/{segment(str(name))}"))

    def submit(
        self,
        kind: Literal["teaching-bench", "compare", "promote", "auto-improve", "sweep", "try"],
        cases: str | os.PathLike[str] | Iterable[Mapping[str, Any]] | None = None,
        *,
        instructions: str | None = None,
        model: str | None = None,
        candidate: str | None = None,
        rubric: Rubric | None = None,
        columns: Mapping[str, str] | None = None,
        drop_skills: bool = False,
        from_run: str | None = None,
        goal: Goal = "better",
        rounds: int = 1,
        proposals: int = 1,
        no_promote: bool = False,
        variants: Sequence[Mapping[str, Any]] = (),
        revisions: Mapping[str, str | None] | None = None,
        where: Mapping[str, Any] | Sequence[str] = (),
        repeats: int | None = None,
        force: bool = False,
        key: str | None = None,
        labels: Mapping[str, str | int] | None = None,
        max_calls: int | None = None,
        max_cost: float | None = None,
        reuse: bool = False,
        batch: bool = False,
        encoding: str | None = None,
    ) -> Run:
        """Start a run and return at once.

        `cases` is a pack's path or registered name, by default that of `from_run`. `instructions` is the
        candidate's text. Submitting the same again with the same `key` returns the first run.
        `model` names one of the farm's [models.NAME] sections.
        A sweep crosses `variants`, each with any of `model`, `temperature` and `max_tokens`, with
        `revisions`: labels and their instructions, or names such as "active" and None.
        `encoding` is that of a pack whose file is not Unicode.

        For "try", `cases` is a sheet's path, its rows or a pandas data frame, and `candidate` is a second
        text to compare.
        """
        if kind in ("compare", "promote") and instructions is None:
            # The command line calls their text --candidate.
            instructions, candidate = candidate, None
        return runs.submit(
            self._gate,
            kind,
            source_of(kind, cases, rubric, columns, (instructions, candidate)),
            instructions=instructions,
            model=model,
            candidate=candidate,
            drop_skills=drop_skills,
            from_run=from_run,
            goal=goal,
            rounds=rounds,
            proposals=proposals,
            no_promote=no_promote,
            variants=[dict(each) for each in variants],
            revisions=[{"name": name, "instructions": text} for name, text in (revisions or {}).items()],
            where=as_conditions(where),
            repeats=repeats,
            force=force,
            key=key,
            run_labels=_as_text(labels),
            max_calls=max_calls,
            max_cost=max_cost,
            reuse=reuse,
            batch=batch,
            encoding=encoding,
        )

    def rejudge(
        self,
        run_id: str,
        cases: str | os.PathLike[str] | None = None,
        *,
        batch: bool = False,
        key: str | None = None,
        labels: Mapping[str, str | int] | None = None,
        max_calls: int | None = None,
        max_cost: float | None = None,
        encoding: str | None = None,
    ) -> Run:
        """Start a run that grades that run's replies under today's judge. `cases` gives new rubrics."""
        options = {
            "batch": batch,
            "max_calls": max_calls,
            "max_cost": max_cost,
            "run_labels": _as_text(labels),
        }
        return runs.submit(
            self._gate, "rejudge", cases, from_run=run_id, key=key, encoding=encoding, **options
        )

    def resume(self, run_id: str, *, max_calls: int | None = None, max_cost: float | None = None) -> Run:
        """Continue a paused run, or repair an invalid one, and return at once. A cap replaces the run's."""
        return runs.control(self._gate, run_id, "resume", {"max_calls": max_calls, "max_cost": max_cost})

    def run(self, run_id: str, *, by: str | None = None) -> Run:
        """`by` adds `slices` to each unsealed split. It is id, family, domain or metadata.KEY."""
        return runs.fetch(self._gate, run_id, by=by)

    def judge_sample(self, run_id: str, count: int = 100, *, skip: int = 0) -> SampleDocument:
        """Random draws of a run, as blind rows for people to label."""
        return runs.sample(self._gate, run_id, count, skip)

    def judge_calibrate(self, run_id: str, labels: Mapping[str, bool | None]) -> CorrectionDocument:
        """The judge's error and the corrected gain, from people's label for each row's `item`."""
        return runs.calibrate(self._gate, run_id, labels)

    def wait(self, run_id: str, *, timeout: float | None = None) -> Run:
        """Until the run ends or pauses, through a restart of the gate. Past `timeout` seconds it raises."""
        return runs.wait(self._gate, run_id, timeout=timeout)

    def episodes(self, run_id: str) -> Iterator[dict[str, Any]]:
        """The episodes of the run's export, a dict each, as `pandas.DataFrame` takes them. None is sealed."""
        return runs.episodes(self._gate, run_id)

    def runs(
        self,
        *,
        labels: Mapping[str, str | int] | None = None,
        status: str | Sequence[str] = (),
        kind: str | Sequence[str] = (),
        limit: int | None = None,
    ) -> list[Run]:
        """Those that match, newest first. A run that is damaged is left out."""
        return maintenance.list_runs(self._gate, _as_text(labels), _several(status), _several(kind), limit)[0]

    def trend(self, cases: str | os.PathLike[str], *, limit: int | None = None) -> TrendDocument:
        """A pack's benches over time, and whether the newest has drifted."""
        return maintenance.trend(self._gate, cases, limit)

    def prune(self, older_than: float, *, dry_run: bool = False) -> PruneDocument:
        """Delete the episodes of runs that ended at least that many days ago. For admins."""
        return maintenance.prune(self._gate, older_than, dry_run=dry_run)

    def forget_learner(self, name: str) -> ErasedDocument:
        """Erase the learner's sessions, learning checks and imported records. For admins."""
        return maintenance.forget_learner(self._gate, name)

    def start_session(self, learner: str | None = None, *, key: str | None = None) -> Session:
        """Pin a session to the active revision. Starting again with the same `key` returns the first."""
        body = {"learner": learner, "key": key or secrets.token_hex(16)}
        return Session.received(self._gate.send("POST", "sessions", body))

    def session(self, session_id: str) -> Session:
        """With the instructions that it began with, whatever is active now."""
        return Session.received(self._gate.get(f"sessions/{segment(session_id)}"))

    def start_learning_check(
        self, topic: str, *, learner: str | None = None, session: str | None = None, key: str | None = None
    ) -> LearningCheck:
        """Given a session's id, the check takes its revision and learner; otherwise the active revision."""
        body = {"topic": topic, "learner": learner, "session": session, "key": key or secrets.token_hex(16)}
        return LearningCheck.received(self._gate.send("POST", "learning-checks", body))

    def learning_check(self, check_id: str) -> LearningCheck:
        return LearningCheck.received(self._gate.get(f"learning-checks/{segment(check_id)}"))

    def learning_checks(self, *, learner: str | None = None, topic: str | None = None) -> list[LearningCheck]:
        """Newest first. This needs the scope `read`."""
        found = self._gate.items("learning-checks", learner=learner, topic=topic)
        return [LearningCheck.received(each) for each in found]

    def submit_stage(
        self, check_id: str, stage: Stage, answers: Mapping[str, str], *, assistance: Assistance = "unknown"
    ) -> LearningCheck:
        """Answers by item id, for every item. It is final, and sending the same again is harmless."""
        path = f"learning-checks/{segment(check_id)}/stages/{segment(stage)}"
        body = {"answers": dict(answers), "assistance": assistance}
        return LearningCheck.received(self._gate.send("POST", path, body))


def _as_text(labels: Mapping[str, str | int] | None) -> dict[str, str]:
    return {key: str(value) for key, value in (labels or {}).items()}


def _several(names: str | Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else names or ()
