"""Finds the start of a request that other calls of its order will send too, and so is worth caching."""

from __future__ import annotations

from collections.abc import Sequence

from evalfarm_core.model.cases import Case
from evalfarm_core.model.orders import Order
from evalfarm_core.model.usage import SHORTEST_CACHED_BYTES
from evalfarm_core.model.variables import filled, placeholders
from evalfarm_core.prompts.messages import Request, ToolOffer, utf8_length


def actor_prefix(order: Order, part: int, case: Case, cases: Sequence[Case], instructions: str) -> int:
    """`Call.shared_prefix` for the actor's calls on `case`, which is one of that part's `cases`."""
    whole, tools = filled(instructions, case.vars), _offers(case)
    # Tools come before the instructions in a provider's cache, so they count towards the prefix.
    room = SHORTEST_CACHED_BYTES - Request("", (), tools=tools).text_bytes
    if utf8_length(whole) < room:
        return 0
    if len(cases) == 1 and len(order.parts) > 1:
        # The other cases are not at hand, and are most likely alike but for their variables.
        has_peer, has_twin = True, whole == instructions
    else:
        names = placeholders(instructions)

        def is_peer(other: Case) -> bool:
            return other is not case and _offers(other) == tools

        has_peer = any(map(is_peer, cases))
        has_twin = has_peer and any(
            all(other.vars.get(name) == case.vars.get(name) for name in names) and is_peer(other)
            for other in cases
        )
    fixed = whole if whole == instructions else instructions.partition("{{")[0].rpartition("\n\n")[0]
    if not has_peer or utf8_length(fixed) < room:
        fixed = ""
    recurs = has_twin or order.parts[part].repeats > 1 or case.most_turns > 1
    return len(whole) if recurs and len(fixed) < len(whole) / 2 else len(fixed)


def prompt_prefix(order: Order, prompt: str) -> int:
    """`Call.shared_prefix` for a role whose standing instructions are the same in every episode."""
    return len(prompt) if order.episodes > 1 and utf8_length(prompt) >= SHORTEST_CACHED_BYTES else 0


def _offers(case: Case) -> tuple[ToolOffer, ...]:
    return tuple(map(ToolOffer.of, case.tools))
