"""What a request makes of the active revision, and whether two candidates are the same."""

from __future__ import annotations

import unicodedata

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.errors import BadInput
from evalfarm_core.model.revisions import Revision, base_text, reads_the_same
from evalfarm_core.model.roles import Model
from evalfarm_core.records import Digest, canonical_json, digest_of
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.project.revision_models import actor_for, chosen_model


def revised(active: Revision | None, request: RunRequest, settings: Settings) -> Revision | None:
    """None if the request changes nothing. What it leaves out is inherited. The result has no parent yet."""
    known = active or Revision(base="")
    candidate = Revision(
        base=known.base if request.instructions is None else base_text(request.instructions),
        skills=() if request.drop_skills else known.skills,
        model=chosen_model(settings, request.model) if request.model else known.model,
    )
    if candidate.skills and reads_the_same(candidate.base, known.instructions):
        raise BadInput(
            "These instructions are the active revision's whole text, its skills included, so each skill "
            "would be given twice. Start from `evalfarm revision show --base`."
        )
    return (
        None if (candidate.instructions, candidate.model) == (known.instructions, known.model) else candidate
    )


def require_a_change(active: Revision, candidate: Revision, request: RunRequest, settings: Settings) -> None:
    if not reads_the_same(candidate.instructions, active.instructions):
        return
    if candidate.model == active.model:
        raise BadInput(
            "The candidate is the same as the active revision, so there is nothing to test. "
            "Edit it first; `evalfarm revision show --base` prints the text in use."
        )
    if request.goal == "better" and _sampling(actor_for(settings, candidate)) == _sampling(
        actor_for(settings, active)
    ):
        raise BadInput(
            "That is the model that the active revision already runs on, so a gain could only be luck. "
            "To make it part of the revision all the same, add --goal no-worse."
        )


def identity_of(revision: Revision, actor: Model) -> Digest:
    """For the rules that give a candidate a single try.

    A revision's digest will not do: it changes with the parent, with spacing and with invisible characters.
    """
    text = unicodedata.normalize("NFKC", revision.instructions)
    words = "".join(each for each in text if unicodedata.category(each) != "Cf").split()
    return digest_of(canonical_json([words, _sampling(actor)]))


def _sampling(actor: Model) -> list[object]:
    """What decides how an actor replies. Its address, prices and served names do not."""
    return [actor.provider, actor.name, actor.max_tokens, actor.temperature, actor.options, actor.version]
