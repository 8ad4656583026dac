"""The calls that each stage of a run would make."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from evalfarm_core.episodes import estimate, likely_tokens, tokens_in
from evalfarm_core.model.briefs import Brief
from evalfarm_core.model.cases import Case
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.prompts.requests import Request, maintainer_request, proposer_request
from evalfarm_core.prompts.templates import PROMPTS
from evalfarm_gate.improve.briefing import FAILURE_BYTES, MOST_FAILURES
from evalfarm_gate.project.packs import StoredSplit, cases_of
from evalfarm_gate.runs.state import StageName
from evalfarm_storage.store import Store

Models = Mapping[Role, Model]

BYTES_A_TOKEN = 4
SKILL_TOKENS = 400
FINDINGS_TOKENS = 800


class ExpectedCall(NamedTuple):
    role: Role
    input_tokens: int
    output_tokens: int
    most_input_tokens: int
    """As a cost cap counts them, when every earlier reply of the episode ran to its max_tokens."""
    actor: int = 0
    """Which of the run's actors an actor's call goes to."""
    shared_tokens: int = 0
    """The part of its input that every call of its arm starts with."""


Calls = Mapping[ExpectedCall, float]
"""How often each is made."""


class StageWorkload(NamedTuple):
    name: StageName
    expected: Calls
    most: Calls


@dataclass(frozen=True)
class Profile:
    """One pass over a split on one arm, without the instructions. None of the cases' text is kept."""

    cases: int
    family_sizes: list[int]
    criteria: int
    critical: int
    """Both are means for a case."""
    calls: Calls
    most_calls: Calls
    """With every tool step that the cases allow."""
    longest_episode: Calls
    on_other_actors: tuple[Profile, ...] = ()
    """The same pass on each actor after the first."""


def profile(
    store: Store,
    split: StoredSplit,
    models: Models,
    actors: Sequence[Model],
    only: Collection[str] | None,
) -> Profile:
    """Of the whole split, or of `only` these families."""

    def cases() -> Iterator[Case]:
        return (
            case for case in cases_of(store, split.parts) if only is None or split.family_of(case) in only
        )

    casts: list[Models] = [{**models, "actor": actor} for actor in actors] or [models]
    first, *others = (_profile(cases(), split, cast, actor) for actor, cast in enumerate(casts))
    return replace(first, on_other_actors=tuple(others))


def _profile(cases: Iterable[Case], split: StoredSplit, models: Models, actor: int) -> Profile:
    families: Counter[str] = Counter()
    calls: Counter[ExpectedCall] = Counter()
    most_calls: Counter[ExpectedCall] = Counter()
    longest: list[ExpectedCall] = []
    criteria = critical = 0
    for case in cases:
        families[split.family_of(case)] += 1
        criteria += len(case.rubric)
        critical += sum(criterion.critical for criterion in case.rubric)
        episode = list(episode_calls(case, models, actor))
        calls.update(episode)
        episode = list(episode_calls(case, models, actor, longest=True)) if case.tools else episode
        most_calls.update(episode)
        longest = max(longest, episode, key=_length)
    return Profile(
        cases=families.total(),
        family_sizes=sorted(families.values()),
        criteria=round(criteria / families.total()),
        critical=int(critical / families.total() + 0.5),
        calls=calls,
        most_calls=most_calls,
        longest_episode=Counter(longest),
    )


def split_stage(name: StageName, split: Profile, arms: Sequence[int], repeats: float) -> StageWorkload:
    """`arms` has the length of each arm's instructions, in bytes."""
    return StageWorkload(name, _on_arms(split, arms, repeats), _on_arms(split, arms, repeats, "most_calls"))


def confirmation_stage(
    name: StageName, split: Profile, arms: Sequence[int], usual: int, most: int
) -> StageWorkload:
    """`usual` and `most` count the episodes of all arms."""
    return StageWorkload(
        name,
        _on_arms(split, arms, usual / len(arms) / split.cases),
        _on_arms(split, arms, most / len(arms), "longest_episode"),
    )


def advice_stages(training: Profile, background: Brief, models: Models) -> Iterator[StageWorkload]:
    """A failure is about as long as all that is said in its episode, with the criteria and the reasons."""
    said = sum(
        (call.output_tokens + (call.input_tokens if call.role == "actor" else 0)) * times
        for call, times in training.calls.items()
    )
    failures = min(
        tokens_in(FAILURE_BYTES), round(said / training.cases * min(training.cases, MOST_FAILURES))
    )
    learned = most_learned = 0
    for name, role, ask, usual in _ADVICE:
        model = models.get(role)
        request = ask(model.prompt if model else PROMPTS[role], background)
        most = (model.max_tokens if model else None) or usual
        call = ExpectedCall(
            role,
            likely_tokens(request, model) + failures + learned,
            min(usual, most),
            request.size(model) + FAILURE_BYTES + most_learned * BYTES_A_TOKEN,
        )
        yield StageWorkload(name, {call: 1}, {call: 1})
        learned, most_learned = call.output_tokens, most


_ADVICE: tuple[tuple[StageName, Role, Callable[[str, Brief], Request], int], ...] = (
    ("maintain", "maintainer", maintainer_request, FINDINGS_TOKENS),
    ("propose", "proposer", proposer_request, SKILL_TOKENS),
)


def together(parts: Iterable[Calls]) -> Calls:
    calls: defaultdict[ExpectedCall, float] = defaultdict(float)
    for part in parts:
        for call, times in part.items():
            calls[call] += times
    return calls


def episode_calls(case: Case, models: Models, actor: int, *, longest: bool = False) -> Iterator[ExpectedCall]:
    unwritten = 0
    for call in estimate(case, "".join(case.vars.values()), models, longest=longest):
        most = call.size + unwritten * BYTES_A_TOKEN
        yield ExpectedCall(
            call.role, call.input_tokens, call.output_tokens, most, actor if call.role == "actor" else 0
        )
        if (model := models.get(call.role)) and model.max_tokens:
            unwritten += model.max_tokens - call.output_tokens


def _length(episode: Sequence[ExpectedCall]) -> tuple[int, int]:
    return len(episode), sum(call.most_input_tokens for call in episode)


def _on_arms(split: Profile, arms: Sequence[int], passes: float, which: str = "calls") -> Calls:
    """`which` names the field of `Profile` that makes one pass."""
    profiles = [split, *split.on_other_actors] if split.on_other_actors else [split] * len(arms)
    calls = (getattr(each, which) for each in profiles)
    return together(
        {_with_instructions(call, arm): times * passes for call, times in each.items()}
        for arm, each in zip(arms, calls, strict=True)
    )


def _with_instructions(call: ExpectedCall, instructions: int) -> ExpectedCall:
    if call.role != "actor":
        return call
    return call._replace(
        shared_tokens=tokens_in(instructions),
        input_tokens=call.input_tokens + tokens_in(instructions),
        most_input_tokens=call.most_input_tokens + instructions,
    )
