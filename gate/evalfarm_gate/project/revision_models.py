"""Between a revision's model and the settings: choosing one, and finding how to call it."""

from __future__ import annotations

from evalfarm_core.errors import BadInput
from evalfarm_core.model.revisions import Revision, RevisionModel
from evalfarm_core.model.roles import Model
from evalfarm_core.settings.schema import RoleSettings, Settings


def chosen_model(settings: Settings, name: str) -> RevisionModel:
    """What a revision keeps of [models.NAME]. Raises `BadInput` if the farm offers no such model."""
    settings.named_model(name)
    return _kept_of(settings.models[name])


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
        same, key=lambda each: _kept_of(each) == chosen, default=RoleSettings(provider=chosen.provider)
    )
    return settings.freeze(closest.model_copy(update=dict(chosen)), "actor")


def section_title(settings: Settings, model: Model, role: str) -> str:
    """The section in which to give this model a setting, for a message."""
    wanted = model.provider, model.name
    titles = [title for title, _, each in settings.sections() if (each.provider, each.model_name) == wanted]
    if role in titles or role != "actor":
        return f"[{role}]"
    return f"[{titles[0]}]" if titles else f'a [models.NAME] section with model = "{model.name}"'


def _kept_of(section: RoleSettings) -> RevisionModel:
    sampling = section.model_dump(include={"provider", "max_tokens", "temperature", "options"})
    return RevisionModel(model=section.model_name, **sampling)
