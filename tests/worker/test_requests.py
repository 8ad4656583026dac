import re

from evalfarm_core.episodes import estimate, first_steps, opening, with_turn
from evalfarm_core.model.conversations import Turn
from evalfarm_core.model.orders import Arm, CaseChunk, Order, Part
from evalfarm_core.model.revisions import Revision
from evalfarm_core.prompts.requests import ActorInput, JudgeInput, actor_request, judge_request
from evalfarm_storage.memory import MemoryBackend
from evalfarm_storage.store import Store
from tests.worker.bench import a_case, settings_for

SETTINGS = settings_for("http://127.0.0.1:1", {"max_tokens": 60})
MODELS = {role: SETTINGS.model(role) for role in ("actor", "judge", "learner")}
PREFIXED = a_case(
    messages=[
        {"role": "assistant", "content": "Withdrawn."},
        {"role": "assistant", "content": "Welcome.", "retry": True},
        {"role": "user", "content": "Help."},
    ],
    rubric=[{"id": "hint", "description": 'Says "why",\nas in \\frac{1}{8}.'}],
)


def shown_to_the_judge(reply):
    conversations = with_turn(opening(PREFIXED), Turn(role="assistant", content=reply, by_actor=True))
    return judge_request("", JudgeInput.of(PREFIXED, conversations)).messages[0].content


def turns_in(text):
    suffix = re.search(r'"(-\w+)"', text)[1]
    return re.findall(rf'<turn{suffix} from="([^"]+)">\n(.*?)\n</turn{suffix}>', text, re.DOTALL)


def test_the_actor_cannot_break_out_even_knowing_an_earlier_request():
    attack = shown_to_the_judge("Hello.")
    text = shown_to_the_judge(attack)
    assert turns_in(text) == [
        ("earlier tutor", "Welcome."),
        ("learner", "Help."),
        ("tutor under test", attack),
    ]


def test_the_judge_gets_each_description_word_for_word():
    assert PREFIXED.rubric[0].description in shown_to_the_judge("Hello.")


def test_a_retry_replaces_the_message_before_it():
    assert [line.content for line in actor_request(ActorInput("", PREFIXED.messages)).messages] == [
        "Welcome.",
        "Help.",
    ]


def test_first_steps_are_sized_for_each_episodes_own_case_and_arm():
    store, cases, bases = Store(MemoryBackend(), "default"), (a_case(), PREFIXED), ("Short.", "Längér. " * 9)
    arms = tuple(
        Arm(name=base, revision=store.put(Revision(base=base)), actor=MODELS["actor"]) for base in bases
    )
    part = Part(source=store.put(CaseChunk(cases=cases)), count=2, repeats=3)
    order = Order(run="r", number=0, kind="cases", parts=(part, part), arms=arms, models={})
    slots = [order.slot(episode) for episode in order.episodes_of(1)]
    sizes = [actor_request(ActorInput(bases[slot.arm], cases[slot.item].messages)).size() for slot in slots]
    assert first_steps(order, 1, store.get) == [("actor", size, 0) for size in sizes]
    assert len(set(sizes)) == 4


def test_an_estimate_counts_every_call_within_its_cap():
    calls = estimate(a_case(persona="Shy.", max_turns=3), "Teach.", MODELS)
    assert [call.role for call in calls] == ["actor", "learner", "actor", "learner", "actor", "judge"]
    assert max(call.output_tokens for call in calls) == 60
    assert calls[2].input_tokens > calls[0].input_tokens + calls[0].output_tokens
    checked = a_case(rubric=[{"id": "c", "description": "C.", "check": {"type": "contains", "text": "x"}}])
    assert [call.role for call in estimate(checked, "Teach.", {})] == ["actor"]
