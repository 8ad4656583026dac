"""The demo's story, played over HTTP and decided by the real policy."""

import json
from collections import Counter

import pytest

from evalfarm_core.model.briefs import Brief, FailedCriterion, Findings, TrainingFailure, Trial
from evalfarm_core.model.cases import SPLITS, Case
from evalfarm_core.model.revisions import Revision, Skill
from evalfarm_core.prompts.requests import maintainer_request, proposer_request
from evalfarm_core.prompts.templates import PROMPTS
from evalfarm_gate.policy import Grade, Pair
from evalfarm_packs.duplicates import collisions, survey
from evalfarm_simulator import demo_files
from evalfarm_simulator.habits import subject_of
from tests.policy.support import decide


def cases_in(path, split=None):
    cases = map(Case.model_validate_json, path.read_bytes().splitlines())
    return [case for case in cases if split in (None, case.split)]


@pytest.fixture
def renewed(tmp_path):
    return demo_files.write_renewed_pack(tmp_path / "renewed.jsonl")


def decision(call, cases, incumbent, candidate):
    def grade(case, instructions):
        marks = call.marks(case, instructions)
        return Grade(
            sum(marks.values()), len(marks), any(r.critical and not marks[r.id] for r in case.rubric)
        )

    pairs = [Pair(case.family, grade(case, incumbent), grade(case, candidate)) for case in cases]
    return decide("strict", pairs)


def brief_for(call, base):
    failures = []
    for case in cases_in(demo_files.PACK, "train"):
        conversation = call.episode(case, base)
        marks = call.judge(case, conversation)
        rows = [row for row in case.rubric if not marks[row.id]]
        if failed := [FailedCriterion(id=row.id, description=row.description, rationale="") for row in rows]:
            failures.append(
                TrainingFailure(
                    split="train",
                    case_id=case.id,
                    family=case.family,
                    conversations=[conversation],
                    failed=failed,
                )
            )
    return Brief(base=base, skills=(), failures=failures, patterns=())


def propose(call, brief):
    reply = call.ask("proposer", proposer_request(PROMPTS["proposer"], brief))
    return Skill.model_validate(json.loads(reply)["skill"])


def test_every_split_has_eight_distinct_families_and_every_case_a_full_rubric(renewed):
    for pack in (demo_files.PACK, renewed):
        cases = cases_in(pack)
        assert survey(cases).warnings == []
        families = Counter(split for split, _ in {(case.split, case.family) for case in cases})
        assert all(families[split] >= 8 for split in SPLITS)
        for case in cases:
            assert case.reference
            assert sum(row.critical for row in case.rubric) == 1
            assert len({subject_of(row.description)[0] for row in case.rubric}) == len(case.rubric) >= 4


def test_the_renewed_pack_changes_only_the_holdout_and_repeats_nothing(renewed):
    for split in ("train", "validation"):
        assert cases_in(renewed, split) == cases_in(demo_files.PACK, split)
    first = survey(cases_in(demo_files.PACK))
    known = [(split, prints) for split in SPLITS for prints in first.prints(split)]
    assert collisions(survey(cases_in(renewed)).prints("holdout"), known) == []


def test_the_worse_candidate_gains_somewhere_but_is_rejected(call):
    cases = cases_in(demo_files.PACK, "validation")
    result = decision(call, cases, demo_files.BASE.read_text(), demo_files.WORSE.read_text())
    assert 0.3 < result.incumbent_score < 0.7
    assert result.wins > 0
    assert {"critical_failed", "family_regression"} <= set(result.reasons)


@pytest.mark.parametrize("split", ["validation", "holdout"])
def test_the_better_candidate_passes_with_uneven_gains(call, split):
    cases = cases_in(demo_files.PACK, split)
    result = decision(call, cases, demo_files.BASE.read_text(), demo_files.BETTER.read_text())
    assert not result.reasons
    assert result.ties > 0
    assert len({family.delta for family in result.by_family}) > 2


def test_the_proposer_finds_the_habit_that_the_better_candidate_left_out(call, renewed):
    better = demo_files.BETTER.read_text()
    brief = brief_for(call, better)
    skill = propose(call, brief)
    assert skill.id == "suggest-check"
    assert set() < set(skill.evidence_ids) <= brief.citable
    for split in ("validation", "holdout"):
        candidate = Revision(base=better, skills=[skill]).instructions
        assert not decision(call, cases_in(renewed, split), better, candidate).reasons


def test_the_maintainer_groups_failures_by_habit(call):
    brief = brief_for(call, demo_files.BASE.read_text())
    reply = call.ask("maintainer", maintainer_request(PROMPTS["maintainer"], brief))
    patterns = {pattern.id: pattern for pattern in Findings.model_validate_json(reply).patterns}
    missed = ("name-misconception", "ask-question", "suggest-check", "be-brief")
    assert patterns.keys() == {f"does-not-{habit}" for habit in missed}
    wordy = {failure.case_id for failure in brief.failures if "brevity" in [row.id for row in failure.failed]}
    assert set(patterns["does-not-be-brief"].evidence_ids) == wordy


def test_the_proposer_never_offers_a_skill_twice(call):
    brief = brief_for(call, demo_files.BASE.read_text())
    for _ in range(6):
        skill = propose(call, brief)
        assert skill.instructions not in [trial.skill.instructions for trial in brief.tried]
        assert set() < set(skill.evidence_ids) <= brief.citable
        brief = brief.model_copy(update={"tried": (*brief.tried, Trial(skill=skill, accepted=False))})
