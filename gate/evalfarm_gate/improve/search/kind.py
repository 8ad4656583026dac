"""What `auto-improve` does differently when it searches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.api.runs import ProposalDocument
from evalfarm_core.api.search import STOPS
from evalfarm_core.records import Digest
from evalfarm_core.settings.schema import Settings
from evalfarm_gate.improve.search.budget import calls_of_the_test
from evalfarm_gate.improve.search.course import SearchRun, search_so_far
from evalfarm_gate.improve.search.rounds import Shape
from evalfarm_gate.improve.search.sample import draw_sample
from evalfarm_gate.improve.search.view import search_document
from evalfarm_gate.project.context import Project
from evalfarm_gate.project.packs import StoredSplit
from evalfarm_gate.runs.kinds.base import Course, Outcome, Outlined
from evalfarm_gate.runs.kinds.paired import gate
from evalfarm_gate.runs.missing import missing_fields
from evalfarm_gate.runs.state import Run, SearchSpec, Spec


def is_asked_for(request: RunRequest) -> bool:
    return request.rounds * request.proposals > 1


def outline(request: RunRequest, settings: Settings) -> list[Outlined]:
    """The longest search. One that stops gaining ends sooner."""
    shape = Shape(request.rounds, request.proposals, settings.run.search_cases)
    episodes = shape.block + shape.rounds * shape.most_episodes_a_round() + shape.episodes_of_the_final()
    return [
        Outlined("train", episodes=episodes),
        Outlined("maintain", arms=shape.rounds),
        Outlined("propose", arms=shape.rounds * shape.proposals),
    ]


def freeze(project: Project, spec: Spec, request: RunRequest) -> SearchSpec:
    store, block = project.store, project.farm.settings().run.search_cases
    training = store.get(spec.splits["train"], StoredSplit)
    # The baseline takes one block, each round's check another, and the final two.
    sample = draw_sample(store, training, (request.rounds + 3) * block, spec.id)
    return SearchSpec(
        version=1,
        rounds=request.rounds,
        proposals=request.proposals,
        block=block,
        sample=sample,
        test_calls=calls_of_the_test(store, spec),
    )


def course(run: Run, spec: SearchSpec) -> Course:
    searching = SearchRun(run, spec)
    if broken_off := (yield from searching.stages()):
        return broken_off
    if searching.search.finalist is None:
        return Outcome("completed")
    return (yield from gate(run, searching.digest(searching.search.finalist)))


def finalist(run: Run, spec: SearchSpec) -> Digest | None:
    found = search_so_far(run, spec)
    return found.digest(found.search.finalist) if found.search.finalist else None


def describe(run: Run, spec: SearchSpec) -> dict[str, Any]:
    """`proposal` holds the finalist's latest skill, and whatever a stage of the search is missing."""
    found = search_so_far(run, spec)
    fields: dict[str, Any] = {"search": search_document(run, found)}
    if found.advice:
        findings, chosen = found.advice.findings, found.search.finalist
        fields["proposal"] = ProposalDocument(
            **missing_fields(*found.shortfall),
            summary=findings.summary if findings else None,
            skill=chosen.skills[-1] if chosen and chosen.skills else None,
        )
    return fields


def notes(run: Run, spec: SearchSpec) -> Iterator[str]:
    search = search_so_far(run, spec).search
    if search.stop and search.leaders:
        yield f"The search stopped after round {len(search.leaders)}: {STOPS[search.stop]}."
    if run.state.status == "completed" and not search.leaders:
        yield "Every training episode that ran passed, so there is nothing to propose. Add harder cases."
    elif run.state.status == "completed":
        yield "Nothing beat the incumbent on training, so neither validation nor the holdout was touched."
