"""Finds a model's prices: those in the settings, and otherwise those that the run froze."""

from __future__ import annotations

from evalfarm_core.model.roles import Model, Role
from evalfarm_core.model.usage import Prices
from evalfarm_core.settings.schema import Settings


def prices_of(model: Model, role: Role, settings: Settings) -> Prices | None:
    """The prices of the model that is called, or None if they are unknown.

    They come from a section that names the same provider and model, so pointing a role at another model
    never reprices a run under way. `role` only decides between sections that disagree.
    """
    prices = _live_prices(model, role, settings)
    return prices.by_batch() if prices and model.batch else prices


def _live_prices(model: Model, role: Role, settings: Settings) -> Prices | None:
    for section in settings.sections_of(model, role):
        if prices := section.prices(model.prices, cache_marks=settings.marks_cache(model)):
            return prices
    return model.prices
