"""What a kind of run must provide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable
from typing import Any, ClassVar, NamedTuple

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.model.cases import Split
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.records import Digest
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredPack, split_of
from evalfarm_gate.runs.candidates import revised
from evalfarm_gate.runs.state import SPLIT_OF_STAGE, Decided, Run, Spec, StageName
from evalfarm_gate.runs.work import Work


class Outcome(NamedTuple):
    status: Decided
    reasons: tuple[str, ...] = ()


MISSING_EVIDENCE = Outcome("invalid", ("missing_evidence",))

Revisions = tuple[Revision | None, Revision | None]
Course = Generator[Work[Any], Any, Outcome]


class Outlined(NamedTuple):
    """A stage of the longest course that a run can take. A test's later looks follow from the policy."""

    name: StageName
    arms: int = 1
    """On training, the revisions that are scored. For advice, the calls that are made."""
    share: float = 1
    """Of the training split's episodes."""
    episodes: int | None = None
    """On training, in place of `arms` and `share`, where the number does not depend on the pack."""


class Variation(NamedTuple):
    """One arm of a sweep, before its revision is stored."""

    name: str
    revision: Revision
    actor: Model


class RunKind(ABC):
    """Everything that differs between kinds of run. It holds no state.

    The promise: `course` depends only on the frozen spec and on the reports that it is sent. It is run
    again from the top at every step, after every crash, and by `verify`, and must then ask for the same
    work. It ends as soon as a report has missing evidence, so that a repair concerns the last stage.
    """

    takes: ClassVar[frozenset[str]] = frozenset()
    """The fields of a `RunRequest` that it accepts, besides those that every kind does."""
    shares_results: ClassVar[bool] = False
    """Whether its first stage may reuse other runs' results, and give them its own."""
    makes_a_trend: ClassVar[bool] = False
    """Whether its score of the active revision is a point for `trend`."""
    gated: ClassVar[bool] = False
    """Whether it tests a candidate against the active revision, under the rules of [gate]."""

    # Before the run exists. `plan` calls these too, so only `freeze` and `begin` may write.

    def check(self, request: RunRequest) -> None:
        """Raise `BadInput` if a request to run lacks something."""
        return

    @abstractmethod
    def outline(self, request: RunRequest, settings: Settings) -> list[Outlined]: ...

    def splits(self, request: RunRequest, settings: Settings, pack: StoredPack) -> tuple[Split, ...]:
        names = (stage.name for stage in self.outline(request, settings))
        return tuple(dict.fromkeys(SPLIT_OF_STAGE[name] for name in names if name in SPLIT_OF_STAGE))

    def roles(self, project: Project, pack: StoredPack, splits: Iterable[Split]) -> set[Role]:
        return {role for split in splits for role in split_of(project.store, pack, split).roles}

    def needs_pointer(self, request: RunRequest) -> bool:
        return True

    def revisions(self, request: RunRequest, active: Revision | None, settings: Settings) -> Revisions:
        """The incumbent and the candidate: by default the active revision, and the request's edit of it."""
        return active, revised(active, request, settings)

    def first_to_run(self, incumbent: Revision | None, candidate: Revision | None) -> Revision | None:
        """The revision whose model is the run's actor. A candidate with another has its own."""
        return incumbent or candidate

    def variations(
        self, project: Project, request: RunRequest, active: Revision | None, settings: Settings
    ) -> list[Variation]:
        """Arms that it runs in place of an incumbent and a candidate."""
        return []

    def admission_checks(self, project: Project, request: RunRequest) -> Iterable[Callable[[], object]]:
        """Each raises `Refused` or `BadInput` if the run must not start now."""
        return ()

    def freeze(self, spec: Spec, project: Project, request: RunRequest, pack: StoredPack) -> Spec:
        """Add what is particular to this kind to the spec that all kinds get."""
        return spec

    def begin(self, project: Project, request: RunRequest) -> None:
        """The last step of admission, after every check has passed."""
        return

    # Of a run.

    def activates(self, run: RunRequest | Spec) -> bool:
        """Whether an accepted verdict moves the pointer."""
        return False

    def needs_promote_scope(self, run: RunRequest | Spec) -> bool:
        """Such a run also needs a registered pack, unless an admin submits it."""
        return self.activates(run)

    @abstractmethod
    def course(self, run: Run) -> Course:
        """Yield each stage's work, by `yield from work.report()`, and return the outcome."""

    def candidate(self, run: Run) -> Digest | None:
        """The revision under test, as far as the stages so far have settled it."""
        return run.spec.candidate

    def describe(self, run: Run) -> dict[str, Any]:
        """Fields of the `RunDocument` that this kind adds or replaces."""
        return {}

    def notes(self, run: Run) -> Iterable[str]:
        return ()
