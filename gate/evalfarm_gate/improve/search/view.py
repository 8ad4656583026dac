"""A search's part of the run's document."""

from __future__ import annotations

from evalfarm_core.api.search import SearchCandidate, SearchDocument, SearchRound, SkillChange, TrainingGain
from evalfarm_core.model.proposals import is_removal
from evalfarm_core.model.revisions import Skill
from evalfarm_gate.improve.search.course import SearchRun
from evalfarm_gate.improve.search.pool import Candidate
from evalfarm_gate.improve.search.results import CandidateComparison
from evalfarm_gate.runs.state import Run

_MEASURES = (
    "The search chose its candidates by these training scores, so they flatter and are not evidence. "
    "Only validation and holdout test the finalist."
)


def search_document(run: Run, found: SearchRun) -> SearchDocument:
    search = found.search
    led, stages = search.pool.families_led(), run.state.stages[: found.stages_done]
    return SearchDocument(
        rounds=search.shape.rounds,
        proposals=search.shape.proposals,
        measures=_MEASURES,
        history=[
            SearchRound(
                round=number,
                calls=sum(
                    each.calls for stage in stages if stage.round <= number for each in stage.spend.values()
                ),
                leader=leader.number,
                gain=leader.gain,
            )
            for number, leader in enumerate([search.incumbent, *search.leaders] if stages else [])
        ],
        candidates=[_candidate(found, each, led[each]) for each in search.candidates],
        stopped=search.stop,
        finalist=search.finalist.number if search.finalist else None,
    )


def _candidate(found: SearchRun, candidate: Candidate, families_led: int) -> SearchCandidate:
    parent = candidate.parent
    race, check = (found.stages_of.get((candidate, purpose), []) for purpose in ("race", "check"))
    return SearchCandidate(
        number=candidate.number,
        round=candidate.round,
        parent=parent.number if parent else None,
        combines=[part.number for part in candidate.parts],
        revision=found.digest(candidate) if candidate.results else None,
        aim=candidate.aim,
        changes=[_change(parent.skills if parent else (), skill) for skill in candidate.changes],
        fate=candidate.fate,
        race=_gain(candidate.race, race),
        # In its later checks it was the leader.
        check=_gain(candidate.check, check[:1]),
        families_led=families_led,
    )


def _change(known: tuple[Skill, ...], skill: Skill) -> SkillChange:
    before = next((each.instructions for each in known if each.id == skill.id), None)
    action = "removed" if is_removal(skill) else "added" if before is None else "rewritten"
    return SkillChange.model_validate({"action": action, "skill": skill, "before": before})


def _gain(comparison: CandidateComparison | None, stages: list[int]) -> TrainingGain | None:
    if comparison is None:
        return None
    gain, error = comparison.gain
    return TrainingGain.of(comparison, gain=gain, standard_error=error, stages=stages)
