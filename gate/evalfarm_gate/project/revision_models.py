"""Between a revision's model and the settings: choosing one, and finding how to call it."""

from __future__ import annotations

from evalfarm_core.errors import BadInput
from evalfarm_core.model.revisions import Revision, RevisionModel
from evalfarm_core.model.roles import Model
from evalfarm_core.settings.schema import RoleSettings, Settings


def chosen_model(settings: Settings, name: str) -> RevisionModel:
    """What a revision keeps of [models.NAME]. Raises `BadInput` if the farm offers no such model."""
    settings.named_model(name)
    return _kept_of(settings, settings.models[name])


def is_on_offer(settings: Settings, model: RevisionModel) -> bool:
    return any(_kept_of(settings, section) == model for section in settings.models.values())


def actor_for(settings: Settings, revision: Revision) -> Model:
    """The model and its sampling are the revision's. The address, prices and served names are today's."""
    chosen = revision.model
    if chosen is None:
        return settings.model("actor")
    if chosen.provider not in settings.providers:
        raise BadInput(
            f'The revision\'s model "{chosen.model}" is served by [providers.{chosen.provider}], which '
            "evalfarm.toml no longer has. Put that section back.",
            code="bad_settings",
        )
    sections = (*settings.models.values(), *filter(None, [settings.actor]))
    same = [each for each in sections if (each.provider, each.model_name) == (chosen.provider, chosen.model)]
    closest = max(
        same,
        key=lambda each: _kept_of(settings, each) == chosen,
        default=RoleSettings(provider=chosen.provider),
    )
    actor = settings.freeze(closest.model_copy(update=dict(chosen)), "actor")
    # The farm's default cap counts as nobody's choice until the section gives one.
    is_default = closest.max_tokens is None and _kept_of(settings, closest).max_tokens == chosen.max_tokens
    return actor.model_copy(update={"default_cap": is_default and chosen.max_tokens is not None})


def section_title(settings: Settings, model: Model, role: str) -> str:
    """The section in which to give this model a setting, for a message."""
    wanted = model.provider, model.name
    titles = [title for title, _, each in settings.sections() if (each.provider, each.model_name) == wanted]
    if role in titles or role != "actor":
        return f"[{role}]"
    return f"[{titles[0]}]" if titles else f'a [models.NAME] section with model = "{model.name}"'


def _kept_of(settings: Settings, section: RoleSettings) -> RevisionModel:
    """Where the API needs a cap, it keeps the one that was tested, so that an application sends the same."""
    cap = section.max_tokens or settings.providers[section.provider].traits.default_max_tokens
    sampling = section.model_dump(include={"provider", "temperature", "options"})
    return RevisionModel(model=section.model_name, max_tokens=cap, **sampling)
