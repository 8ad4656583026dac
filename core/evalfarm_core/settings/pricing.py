"""Finds a model's prices: those in the settings, and otherwise those that the run froze."""

from __future__ import annotations

from evalfarm_core.model.roles import Model, Role
from evalfarm_core.model.usage import Prices
from evalfarm_core.settings.schema import RoleSettings, Settings


def prices_of(model: Model, role: Role, settings: Settings) -> Prices | None:
    """The prices of the model that is called, or None if they are unknown.

    Only a section that still describes the same calls can replace the prices that a run froze. So pointing
    a role at another model, address or service tier never reprices a run under way.
    """
    prices = _live_prices(model, role, settings)
    return prices.by_batch() if prices and model.batch else prices


def _live_prices(model: Model, role: Role, settings: Settings) -> Prices | None:
    sections = _same_calls(model, role, settings) if model.prices else settings.sections_of(model, role)
    for section in sections:
        if prices := section.prices(model.prices, cache_marks=settings.marks_cache(model)):
            return prices
    return model.prices


def _same_calls(model: Model, role: Role, settings: Settings) -> list[RoleSettings]:
    """The role's sections with this address, model and options. Those that also sample alike come first."""
    provider = settings.providers.get(model.provider)
    if provider is None or provider.address != model.base_url:
        return []
    own = [section for _, whose, section in settings.sections() if whose == role]
    wanted = model.provider, model.name, model.options
    same = [each for each in own if (each.provider, each.model_name, each.options) == wanted]
    sampling = None if model.default_cap else model.max_tokens, model.temperature
    return sorted(same, key=lambda each: (each.max_tokens, each.temperature) != sampling)
