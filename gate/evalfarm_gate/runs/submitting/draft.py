"""A request, read against the settings and the pointer as they are now. Submitting and `plan` share it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.errors import BadInput
from evalfarm_core.model.cases import Split
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import ROLES, Model, Role
from evalfarm_core.records import Digest
from evalfarm_core.settings.schema import PLACEHOLDER_MODEL, Settings
from evalfarm_gate.project import pointer
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredPack, split_of
from evalfarm_gate.project.revision_models import actor_for, is_on_offer
from evalfarm_gate.runs.candidates import identity_of, require_a_change
from evalfarm_gate.runs.kinds import kind_of
from evalfarm_gate.runs.partial import require_whole
from evalfarm_gate.runs.promotion import no_worse
from evalfarm_gate.runs.state import Run, load_run
from evalfarm_gate.runs.submitting.variables import unfilled_warnings

_TAKEN_BY_ALL = {"kind", "pack", "key", "force", "max_calls", "max_cost", "run_labels", "reuse", "batch"}


class Draft:
    """It writes nothing. It tolerates a missing pointer or model, so that a plan can still give figures."""

    def __init__(self, project: Project, request: RunRequest, pack: StoredPack) -> None:
        self.project, self.request, self.pack = project, request, pack
        self.kind, self.settings = kind_of(request), project.farm.settings()
        if self.kind.activates(request):
            require_whole(request)
        if ignored := request.model_dump(exclude_defaults=True, exclude=_TAKEN_BY_ALL | self.kind.takes):
            raise BadInput(f"{request.kind} takes no {', '.join(ignored)}. Leave that out.")
        self.splits = self.kind.splits(request, self.settings, pack)
        needed = self.kind.roles(project, pack, self.splits)
        self.roles = [role for role in ROLES if role in needed]

        current = pointer.current(project.store)
        self.has_pointer = current is not None
        active = project.store.get(current.revision, Revision) if current else None
        self.incumbent, self.candidate = self.kind.revisions(request, active, self.settings)
        if request.from_run and self.kind.gated:
            self.candidate = self._candidate_of(load_run(project, request.from_run))
        self.generation = current if self.incumbent is active else None
        """The pointer, if the incumbent is the revision that it names."""
        self.variations = self.kind.variations(project, request, active, self.named_settings)
        first = self.kind.first_to_run(self.incumbent, self.candidate) or Revision(base="")
        self._first = self.variations[0].revision if self.variations else first

    def _candidate_of(self, earlier: Run) -> Revision:
        """That run's candidate, whole. Nothing else of the run is taken."""
        request, digest = self.request, kind_of(earlier.spec).candidate(earlier)
        if request.instructions is not None or request.model or request.drop_skills:
            raise BadInput(
                "--from takes the whole candidate. Leave out --candidate, --model and --drop-skills."
            )
        if earlier.spec.variants:
            raise BadInput(
                f"Run {earlier.id} is a sweep, which has no one candidate. "
                "Give the arm that you chose with --candidate and --model."
            )
        if digest is None:
            raise BadInput(f"Run {earlier.id} has no candidate. `evalfarm runs show {earlier.id}` says why.")
        candidate = self.project.store.get(digest, Revision)
        inherited = self.incumbent.model if self.incumbent else None
        if (model := candidate.model) and model != inherited and not is_on_offer(self.settings, model):
            raise BadInput(
                f'The candidate of run {earlier.id} uses "{model.model}", and no [models.NAME] section '
                "offers that model with the same sampling any longer. Use --candidate and --model instead."
            )
        if self.incumbent:
            require_a_change(self.incumbent, candidate, request, self.settings)
        return candidate

    @cached_property
    def named_settings(self) -> Settings:
        """Starter settings name no model yet, but their prices, limits and max_tokens already count."""
        unnamed: dict[str, object] = {
            role: section.model_copy(update={"model": f"({role})"})
            for role in ROLES
            if (section := self.settings.section(role)) and section.model == PLACEHOLDER_MODEL
        }
        return self.settings.model_copy(update=unnamed)

    @cached_property
    def models(self) -> dict[Role, Model]:
        """Of the roles that the settings or the revision fill."""
        filled = (
            role
            for role in self.roles
            if self.settings.section(role) or (role == "actor" and self._first.model)
        )
        return {role: self.model(role, self.named_settings) for role in filled}

    def model(self, role: Role, settings: Settings) -> Model:
        return actor_for(settings, self._first) if role == "actor" else settings.model(role)

    @cached_property
    def candidate_actor(self) -> Model | None:
        """The candidate's, where that is not the run's actor."""
        if self.variations or self.candidate is None or self.candidate.model == self._first.model:
            return None
        return actor_for(self.settings, self.candidate)

    @property
    def actors(self) -> list[Model]:
        """One for each arm, or a single one if the incumbent and the candidate share it."""
        own = filter(None, (self.models.get("actor"), self.candidate_actor))
        return [variation.actor for variation in self.variations] or list(own)

    @property
    def revisions(self) -> list[Revision | None]:
        """Of the first stage's arms. None stands for a candidate that is not known yet."""
        if self.variations:
            return [variation.revision for variation in self.variations]
        both = self.kind.gated or (self.candidate and self.candidate is not self._first)
        return [self.incumbent, self.candidate] if both else [self._first]

    @property
    def identity(self) -> Digest | None:
        """The candidate's, if it is known by now."""
        return identity_of(self.candidate, self.actors[-1]) if self.candidate and self.actors else None

    @property
    def single_try(self) -> str | None:
        """If the run would promote on validation alone, the name of its candidate's try."""
        if "holdout" in self.splits or not (
            self.kind.activates(self.request) and self.generation and self.identity
        ):
            return None
        validation = split_of(self.project.store, self.pack, "validation")
        return no_worse.try_of(validation, self.generation.revision, self.identity)

    @property
    def instructions(self) -> list[str]:
        """Of each revision that the run is known to try."""
        return [each.instructions for each in self.revisions if each and "actor" in self.roles]

    def warnings(self, splits: Iterable[Split]) -> Iterator[str]:
        yield from unfilled_warnings(self.project.store, self.pack, self.instructions)
        for split in splits:
            if copies := len(split_of(self.project.store, self.pack, split).merged):
                yield f"{split}: {copies:,} of its families are copies of others, and are counted with them."
        if self.request.from_run and self.kind.gated:
            yield from self._differences_from_the_active_revision()
        model = self.incumbent.model if self.incumbent else None
        then = self.generation.basis.address if self.generation else None
        now = next((each.base_url for each in self.actors if model and each.provider == model.provider), then)
        if model and now != then and then:
            yield (
                f"The address of [providers.{model.provider}] has changed since the active revision was made "
                f"active, from {then} to {now}. What serves {model.model} there may be another model."
            )

    def _differences_from_the_active_revision(self) -> Iterator[str]:
        if not (self.candidate and self.incumbent and self.generation):
            return
        subject = f"The candidate of run {self.request.from_run}"
        if self.candidate.parent != self.generation.revision:
            yield f"{subject} was not made from the active revision, so it may lack what that one has."
        if self.incumbent.model and not self.candidate.model:
            yield f'{subject} names no model, so it runs on [actor], not on "{self.incumbent.model.model}".'
