"""Finds the results of earlier orders that an order can reuse.

There is no index to keep true: recent runs are read, newest first. The choice never depends on what a
result says, so reuse cannot select good or bad draws.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from evalfarm_core.errors import Damaged
from evalfarm_core.model.jobs import Place
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Execution, Judgment
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.model.sources import ResultRef, Source
from evalfarm_core.model.usage import Usage
from evalfarm_core.protocol.run_control import Manifest, ManifestPage
from evalfarm_core.records import Digest
from evalfarm_gate.runs.savings.keys import Keys
from evalfarm_gate.scoring.sources import Entries, sources_of
from evalfarm_storage.store import Store

Served = Mapping[tuple[Role, str, str], frozenset[str]]
"""By role, address and name of a model that was asked, the models that served it."""


class Donor(NamedTuple):
    """A finished order whose results may be reused."""

    order: Digest
    manifest: Digest
    at: datetime
    earlier: tuple[Digest, ...]
    """As for `Keys`."""


@dataclass(slots=True)
class Chain:
    """What an episode came to. Its results may be copies, which made no call."""

    execution: Place | None = None
    """Set only if the conversation ran to its end."""
    judgment: Place | None = None
    usage: dict[Role, Usage] = field(default_factory=dict)
    """Of the calls that succeeded."""


class Match(NamedTuple):
    source: Source
    at: datetime
    usage: dict[Role, Usage]


def chains_of(store: Store, manifest: Digest) -> dict[int, Chain]:
    chains: dict[int, Chain] = {}
    for digest in store.get(manifest, Manifest).pages:
        for attempt in store.get(digest, ManifestPage).attempts:
            if attempt.outcome != "done":
                continue
            chain = chains.get(attempt.episode) or chains.setdefault(attempt.episode, Chain())
            if attempt.next is None:
                chain.judgment = attempt.place
            elif attempt.next.role in ("judge", None):
                chain.execution = attempt.place
            if attempt.role:
                chain.usage[attempt.role] = chain.usage.get(attempt.role, Usage()).plus(Usage.of(attempt))
    return chains


def served_by(role: Role, model: Model, body: object) -> frozenset[str]:
    """The models that a result says served it, with aliases made one.

    A judge that was asked without a schema counts as another, since a run has one way of asking it.
    """
    if isinstance(body, Judgment) and body.judge_model:
        return frozenset({model.canonical(body.judge_model) + " (no schema)" * (body.judge_schema is False)})
    if not isinstance(body, Execution):
        return frozenset()
    names = body.learner_models if role == "learner" else body.actor_models
    return frozenset(model.canonical(name) for name in names if name)


class Lookup:
    def __init__(self, store: Store, order: Order, keys: Keys, served: Served) -> None:
        """`served` holds the models that the run has met already. No other model's results are taken."""
        self.matches: dict[int, Match] = {}
        """By episode."""
        self._store, self._order, self._entries = store, order, Entries(store)
        self._keys = keys
        self._wanted = {each.reply: (episode, each.judgment) for episode, each in keys.episodes()}
        self._judgments: dict[ResultRef, tuple[ResultRef, Usage]] = {}
        self._served = dict(served)
        self._unmatched = [order.episodes // len(order.arms)] * len(order.arms)

    def search(self, donors: Iterable[Donor]) -> None:
        """`donors` are newest first, so a later judgment of a reply is met before the reply itself."""
        for donor in donors:
            # What cannot be read is run afresh. `verify` reports the damage.
            with suppress(Damaged):
                self._search(donor)
            if not self._wanted:
                return

    def _search(self, donor: Donor) -> None:
        order = self._store.get(donor.order, Order)
        keys = Keys(self._store, order, donor.earlier)
        wanted_arms = {arm for arm, left in zip(self._keys.arms, self._unmatched, strict=True) if left}
        if wanted_arms.isdisjoint(keys.arms):
            return
        copied = sources_of(self._store, order)
        made = (each for each in range(order.episodes) if each not in copied or not copied[each].judgment)
        if not any(keys.arms[order.slot(episode).arm] in wanted_arms for episode in made):
            return
        chains = chains_of(self._store, donor.manifest)
        speakers: list[Role] = ["actor", "learner"] if "learner" in self._order.models else ["actor"]
        for episode, found in keys.episodes():
            chain, wanted = chains.get(episode), self._wanted.get(found.reply)
            if chain is None or chain.execution is None or wanted is None:
                continue
            own = ResultRef(order.run, order.number, chain.execution)
            execution = copied[episode].execution if episode in copied else own
            if chain.judgment and "judge" in chain.usage and found.judgment == wanted[1]:
                judgment = own._replace(place=chain.judgment)
                if self._is_current("judge", wanted[0], judgment):
                    self._judgments.setdefault(execution, (judgment, chain.usage["judge"]))
            # A copy is passed over for its original, so that reusing a reply never makes it younger.
            if execution == own and all(self._is_current(role, wanted[0], own) for role in speakers):
                self._match(self._wanted.pop(found.reply)[0], own, chain, donor.at)

    def _match(self, episode: int, execution: ResultRef, chain: Chain, at: datetime) -> None:
        usage: dict[Role, Usage] = {role: each for role, each in chain.usage.items() if role != "judge"}
        judgment = None
        if execution in self._judgments:
            judgment, usage["judge"] = self._judgments.pop(execution)
        self.matches[episode] = Match(Source(execution, judgment), at, usage)
        self._unmatched[self._order.slot(episode).arm] -= 1

    def _is_current(self, role: Role, episode: int, ref: ResultRef) -> bool:
        """Whether it read its whole prompt, and was served by the same model as the newest result so far."""
        model, body = self._order.model(role, episode), self._entries.get(ref).body
        # The cure for a cut prompt is a setting of the server's, which no key can see.
        if isinstance(body, Execution | Judgment) and "prompt_cut" in body.flags:
            return False
        served = served_by(role, model, body)
        return not served or (
            len(served) == 1 and self._served.setdefault(identity(role, model), served) == served
        )


def identity(role: Role, model: Model) -> tuple[Role, str, str]:
    return role, model.base_url, model.name


def served_models(store: Store, finished: Iterable[tuple[Digest, Digest]]) -> tuple[Served, Served]:
    """Of these orders and their manifests: the models behind the copies, and behind the fresh results."""
    entries = Entries(store)
    copied: dict[tuple[Role, str, str], frozenset[str]] = {}
    fresh = copied.copy()
    for digest, manifest in finished:
        order = store.get(digest, Order)
        for episode, chain in sorted(chains_of(store, manifest).items()):
            results: dict[Role, Place | None] = {
                "actor": chain.execution,
                "learner": chain.execution,
                "judge": chain.judgment,
            }
            for role, place in results.items():
                if place and (role == "actor" or role in order.models):
                    model, found = order.model(role, episode), fresh if role in chain.usage else copied
                    if served := served_by(
                        role, model, entries.get(ResultRef(order.run, order.number, place)).body
                    ):
                        found[identity(role, model)] = served | found.get(identity(role, model), served)
    return copied, fresh
