"""When two episodes are the same draw: the keys under which a reply and a judgment can be reused.

Each key names what it leaves out, so a field that is added to a case, a model or an order is covered at
once. No key can see this program's own code. Raise `KEY_VERSION` whenever the same inputs would come to
another request or another mark; a test pins both the keys and the requests.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from evalfarm_core.model.cases import Case
from evalfarm_core.model.orders import CaseChunk, Order
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import Model
from evalfarm_core.records import Digest, Record, canonical_json, canonical_value, digest_of
from evalfarm_storage.store import Store

KEY_VERSION = 1

_SEEN_BY_NO_MODEL = frozenset({"family", "split", "domain", "metadata"})
_SEEN_BY_THE_JUDGE_ALONE = frozenset({"rubric", "reference"})
_NOT_IN_THE_REQUEST = frozenset({"batch", "prices", "served_as", "traits"})
_LAYOUT = frozenset({"format", "run", "number", "parts", "arms", "models", "sources"})


class EpisodeKeys(NamedTuple):
    reply: Digest
    judgment: Digest
    """A judgment is reused only along with the very reply that it judged."""


class Keys:
    """Of the episodes of one order."""

    def __init__(
        self,
        store: Store,
        order: Order,
        earlier: Sequence[Digest] = (),
        instructions: Sequence[str] | None = None,
    ) -> None:
        """`earlier` are the orders of the split's earlier looks. A case's draws are numbered on from those.

        `instructions` stands in for the arms' revisions, which a plan has not stored.
        """
        self._store, self._order, self._earlier = store, order, earlier
        texts = instructions or [store.get(arm.revision, Revision).instructions for arm in order.arms]
        shared = [KEY_VERSION, _without(order, _LAYOUT)]
        self.arms = [
            _key(shared, text, _model(arm.actor), _without(arm, frozenset({"name", "revision", "actor"})))
            for arm, text in zip(order.arms, texts, strict=True)
        ]
        self._learner = _model(order.models.get("learner"))
        self._judge = _key(shared, _model(order.models.get("judge")))

    def episodes(self) -> Iterator[tuple[int, EpisodeKeys]]:
        drawn = Counter[str]()
        for part in (part for order in self._earlier for part in self._store.get(order, Order).parts):
            drawn.update({case.id: part.repeats for case in self._store.get(part.source, CaseChunk).cases})
        for number, part in enumerate(self._order.parts):
            cases = [
                (*self._case(case), drawn[case.id]) for case in self._store.get(part.source, CaseChunk).cases
            ]
            for episode in self._order.episodes_of(number):
                slot = self._order.slot(episode)
                reply, judgment, first = cases[slot.item]
                yield episode, EpisodeKeys(_key(self.arms[slot.arm], reply, first + slot.repeat), judgment)

    def _case(self, case: Case) -> tuple[Digest, Digest]:
        whole = _without(case, _SEEN_BY_NO_MODEL)
        played = {name: value for name, value in whole.items() if name not in _SEEN_BY_THE_JUDGE_ALONE}
        return _key(played, self._learner if case.persona else None), _key(whole, self._judge)


def _model(model: Model | None) -> dict[str, Any] | None:
    return _without(model, _NOT_IN_THE_REQUEST) if model else None


def _without(record: Record, fields: frozenset[str]) -> dict[str, Any]:
    return {name: value for name, value in canonical_value(record).items() if name not in fields}


def _key(*values: Any) -> Digest:
    return digest_of(canonical_json(values))
