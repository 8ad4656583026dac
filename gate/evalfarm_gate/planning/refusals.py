"""Why a run would not start now. A plan lists every reason, and still gives its figures."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from evalfarm_core.api.base import Problem
from evalfarm_core.errors import BadInput, Refused
from evalfarm_core.model.roles import ROLES
from evalfarm_core.settings.schema import PLACEHOLDER_MODEL, Settings
from evalfarm_gate.project import ledger
from evalfarm_gate.project.packs import StoredPack, split_of
from evalfarm_storage.store import Store


def refusals_of(checks: Iterable[Callable[[], object]]) -> Iterator[Problem]:
    for check in checks:
        try:
            check()
        except (BadInput, Refused) as refusal:
            yield Problem(code=refusal.code, message=refusal.message)


def require_fresh_holdout(store: Store, pack: StoredPack) -> None:
    """Unlike a submission's refusal, this one names no case."""
    if repeated := len(ledger.overlap(store, pack.splits["holdout"], ledger.entries(store))):
        cases = split_of(store, pack, "holdout").cases
        raise Refused(
            f"{repeated:,} of the holdout's {cases:,} cases repeat what this "
            "project has already run. `evalfarm holdout status --cases PACK` names them.",
            code="holdout_consumed",
        )


def without_placeholders(settings: Settings) -> Settings:
    """Starter settings name no model yet, but their prices, limits and max_tokens already count."""
    named: dict[str, object] = {}
    for role in ROLES:
        if section := settings.section(role):
            name = f"({role})" if section.model == PLACEHOLDER_MODEL else section.model
            named[role] = section.model_copy(update={"model": name})
    return settings.model_copy(update=named)
