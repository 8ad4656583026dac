"""Which bank each topic has now. A project's own takes the place of a built-in one."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import Literal

from evalfarm_core.api.learners import TopicDocument
from evalfarm_core.errors import NotFound, did_you_mean
from evalfarm_core.records import Digest, Stored, canonical_bytes, digest_of
from evalfarm_storage.store import Store
from evalfarm_tutoring.learning.bank import BUILT_IN, Bank, Question, built_in, make_bank, remarks, topic_name

_REF = "learning-banks"
_TOPICS_NAMED = 20


class _Banks(Stored):
    format: Literal["learning-banks/1"] = "learning-banks/1"
    salt: str
    """One for the project, so that adding the same items again gives the same version."""
    topics: dict[str, Digest] = {}


def own_banks(store: Store) -> dict[str, Digest]:
    held = store.read_ref(_REF, _Banks)
    return held.value.topics if held else {}


def topics(store: Store) -> list[str]:
    return sorted({*BUILT_IN, *own_banks(store)})


def current_bank(store: Store, name: str) -> Bank:
    topic = topic_name(name)
    if digest := own_banks(store).get(topic):
        return store.get(digest, Bank)
    if topic in BUILT_IN:
        return built_in(topic)
    known = topics(store)
    named = ", ".join(known[:_TOPICS_NAMED]) + (", ..." if len(known) > _TOPICS_NAMED else "")
    raise NotFound(
        f'There is no topic "{topic}".{did_you_mean(topic, known)} The topics are {named}. '
        "`evalfarm learning-check add-bank` adds one."
    )


def add_bank(store: Store, name: str, questions: Sequence[Question]) -> TopicDocument:
    """Checks that have started keep the version that they began with."""
    topic = topic_name(name)

    def with_topic(known: _Banks | None) -> _Banks:
        known = known or _Banks(salt=secrets.token_hex(16))
        digest = store.put(make_bank(topic, questions, known.salt))
        return known.model_copy(update={"topics": {**known.topics, topic: digest}})

    added = store.get(store.update_ref(_REF, _Banks, with_topic).topics[topic], Bank)
    return topic_document(added).model_copy(update={"notes": list(remarks(questions))})


def topic_document(bank: Bank) -> TopicDocument:
    return TopicDocument(
        topic=bank.topic,
        bank=digest_of(canonical_bytes(bank)),
        built_in=not bank.salt,
        items={stage: len(items) for stage, items in bank.stages.items()},
    )
