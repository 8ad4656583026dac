"""`--batch`: what the gate refuses, and how it marks a run's orders."""

from __future__ import annotations

from collections.abc import Iterable

from evalfarm_core.errors import BadInput
from evalfarm_core.model.orders import Order
from evalfarm_core.model.roles import Model, Role


def require_batch_apis(models: Iterable[tuple[Role, Model]]) -> None:
    """Whether a compatible server really has the API is for a worker to find out, before any batch."""
    for role, model in models:
        if model.api_traits.batch_api is None:
            raise BadInput(
                f'The {role}\'s provider, [providers.{model.provider}] with api = "{model.api}", has no '
                "batch API. OpenAI, Azure OpenAI and Anthropic have one. Leave --batch out.",
                code="no_batch_api",
            )


def batched(model: Model) -> Model:
    return model.model_copy(update={"batch": True})


def by_batch(order: Order) -> Order:
    arms = tuple(arm.model_copy(update={"actor": batched(arm.actor)}) for arm in order.arms)
    models = {role: batched(model) for role, model in order.models.items()}
    return order.model_copy(update={"arms": arms, "models": models})


def one_of_each_provider(models: Iterable[tuple[Role, Model]]) -> tuple[tuple[Role, Model], ...]:
    first: dict[tuple[str, str], tuple[Role, Model]] = {}
    for role, model in models:
        first.setdefault((model.provider, model.base_url), (role, model.model_copy(update={"prompt": ""})))
    return tuple(first.values())
