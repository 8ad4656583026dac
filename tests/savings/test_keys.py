import pytest

from evalfarm_core.episodes import opening, with_turn
from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import Turn
from evalfarm_core.model.orders import Arm, CaseChunk, Order, Part
from evalfarm_core.model.revisions import Revision
from evalfarm_core.model.roles import Model
from evalfarm_core.prompts import requests
from evalfarm_core.records import canonical_json, digest_of
from evalfarm_gate.runs.savings.keys import KEY_VERSION, Keys
from evalfarm_storage.memory import MemoryBackend
from evalfarm_storage.store import Store

# If these change, results made before the change must not be reused: raise KEY_VERSION and add a row.
PINNED = {1: {"reply": "06f5fd7693044639", "judgment": "6cdab18b8ca94c8a", "requests": "7db73298264923fd"}}

CASE = {
    "id": "one",
    "family": "sums",
    "split": "train",
    "messages": [{"role": "user", "content": "What is 2 + 2?"}],
    "rubric": [{"id": "hint", "description": "Gives a hint."}],
    "reference": "4",
    "persona": "A tired learner.",
    "max_turns": 2,
}
MODEL = Model(
    provider="main", api="openai", base_url="https://example.test/v1", name="model", prompt="Do it."
)


def keys(case=(), instructions="Teach.", repeat=0, arm="incumbent", **models):
    store = Store(MemoryBackend(), "default")
    actor, judge, learner = (
        MODEL.model_copy(update=models.get(role, {})) for role in ("actor", "judge", "learner")
    )
    order = Order(
        run=arm,
        number=0,
        kind="cases",
        parts=(
            Part(
                source=store.put(CaseChunk(cases=(Case.model_validate(CASE | dict(case)),))),
                count=1,
                repeats=2,
            ),
        ),
        arms=(Arm(name=arm, revision=store.put(Revision(base=instructions)), actor=actor),),
        models={"judge": judge, "learner": learner},
    )
    return dict(Keys(store, order).episodes())[repeat]


def test_the_keys_and_the_requests_behind_them_are_pinned():
    case = Case.model_validate(CASE)
    played = with_turn(opening(case), Turn(role="assistant", content="Count on.", by_actor=True))
    asked = (
        requests.actor_request(requests.ActorInput("Teach.", case.messages)),
        requests.learner_request("Learn.", requests.LearnerInput(case.persona, played[0])),
        requests.judge_request("Judge.", requests.JudgeInput.of(case, played)),
    )
    texts = [[each.system, [(line.role, line.content) for line in each.messages]] for each in asked]
    found = {**keys()._asdict(), "requests": digest_of(canonical_json(texts))}
    assert {name: digest[7:23] for name, digest in found.items()} == PINNED[KEY_VERSION]


@pytest.mark.parametrize(
    "change",
    [
        {"instructions": "Teach well."},
        {"repeat": 1},
        {"case": {"id": "two"}},
        {"case": {"messages": [{"role": "user", "content": "What is 2 + 3?"}]}},
        {"case": {"persona": "An eager learner."}},
        {"case": {"max_turns": 3}},
        {"case": {"vars": {"name": "Ada"}}},
        {"case": {"tools": [{"name": "add", "description": "Adds.", "result": 4}]}},
        {"actor": {"name": "other"}},
        {"actor": {"base_url": "https://other.test/v1"}},
        {"actor": {"temperature": 0}},
        {"actor": {"max_tokens": 9}},
        {"actor": {"options": {"reasoning_effort": "low"}}},
        {"actor": {"version": "2"}},
        {"actor": {"default_cap": True}},
        {"learner": {"prompt": "Be brief."}},
    ],
)
def test_whatever_could_change_a_reply_changes_its_key(change):
    assert keys(**change).reply != keys().reply


@pytest.mark.parametrize(
    "change",
    [
        {"case": {"rubric": [{"id": "hint", "description": "Gives two hints."}]}},
        {"case": {"reference": "four"}},
        {"judge": {"name": "other"}},
        {"judge": {"prompt": "Be strict."}},
    ],
)
def test_what_only_the_judge_sees_keeps_the_reply(change):
    assert (keys(**change).reply, keys(**change).judgment == keys().judgment) == (keys().reply, False)


@pytest.mark.parametrize(
    "change",
    [{"arm": "candidate"}, {"case": {"family": "x", "metadata": {"a": 1}}}, {"actor": {"batch": True}}],
)
def test_what_no_model_sees_changes_neither_key(change):
    assert keys(**change) == keys()
