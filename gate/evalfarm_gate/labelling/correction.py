"""Reads people's labels of a sample back: the judge's error on each arm, and the corrected figures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from evalfarm_core.api.labelling import MAX_SAMPLE, ArmError, CorrectedFigure, CorrectionDocument
from evalfarm_core.api.phrases import count, in_project
from evalfarm_core.errors import BadInput
from evalfarm_gate.labelling.sample import Member, Population, item_of, judged_criteria
from evalfarm_gate.policy.agreement import agreement
from evalfarm_gate.policy.correction import MIN_LABELLED, MIN_LABELLED_FAMILIES, Corrected, corrected_mean
from evalfarm_gate.runs.state import Run
from evalfarm_gate.scoring.grades import grade_of, grade_of_side

_MEASURES = (
    "How people would have scored these replies to written cases, estimated from their labels of a sample. "
    "It changes no verdict. Human learning is unmeasured."
)


def correct(run: Run, labels: Mapping[str, bool | None]) -> CorrectionDocument:
    population = Population(run)
    arms = [arm.name for arm in population.episodes.order.arms]
    sheet = _Sheet(population, labels, len(arms))
    scores = [
        sheet.corrected(
            [each[arm] for each in sheet.judged], {n: each[arm] for n, each in sheet.people.items()}
        )
        for arm in range(len(arms))
    ]
    decision = population.episodes.report.decision
    gain = (
        sheet.corrected([b - a for a, b in sheet.judged], {n: b - a for n, (a, b) in sheet.people.items()})
        if decision
        else None
    )
    threshold = (0.0 if run.spec.goal == "better" else -run.spec.margin) if decision else None
    outcome = _outcome(sheet, gain or scores[0], threshold)
    return CorrectionDocument(
        run=run.id,
        split=population.split,
        measures=_MEASURES,
        labelled=sheet.labelled,
        partly_labelled=sheet.partly_labelled,
        unlabelled=sheet.unlabelled,
        available=sheet.available,
        arms=[
            ArmError(
                name=name,
                agreement=agreement(sheet.marks[arm]),
                bias=sheet.bias(arm),
                score=_figure(population.episodes.report.arms[arm].score or 0, scores[arm], lowest=0),
            )
            for arm, name in enumerate(arms)
        ],
        gain=_figure(decision.mean_delta, gain, lowest=-1) if decision else None,
        threshold=threshold,
        **outcome | {"notes": [*outcome["notes"], *_about_gaps(sheet)]},
    )


class _Sheet:
    """The labels, matched with the run's draws. Lists run over every scored draw, and then by arm."""

    def __init__(self, population: Population, labels: Mapping[str, bool | None], arms: int) -> None:
        self.families: list[str] = []
        self.judged: list[tuple[float, ...]] = []
        self.people: dict[int, tuple[float, ...]] = {}
        """For the draws that are labelled in full."""
        self.marks: list[list[tuple[str, bool, bool]]] = [[] for _ in range(arms)]
        self.partly_labelled = 0
        self.run = population.run.id
        self.sample_command = in_project(f"evalfarm judge sample {self.run}", population.run.project.name)
        self._labels, self._unknown = labels, set(labels)
        on_the_sheet = {item.partition("-")[0] for item in labels}
        keys, checked_only = [], []
        for number, member in enumerate(population.members()):
            self.families.append(member.draw.family)
            self.judged.append(tuple(grade_of_side(member.rubric, side).score for side in member.draw.arms))
            if not judged_criteria(member):
                checked_only.append((member.key, number))
                continue
            keys.append(member.key)
            if member.key in on_the_sheet:
                self._take(number, member)
        self._require_known()
        self.labelled, self.available = len(self.people), len(keys)
        self.sampled = sum(key <= max(on_the_sheet) for key in keys)
        """How far down the run's random order the sheet reaches."""
        self.unlabelled = self.sampled - self.labelled - self.partly_labelled
        # Draws that checks alone decide need no label. They join the sample at the rate of the others.
        joining = round(len(checked_only) * self.labelled / self.available)
        self._settled = {number: self.judged[number] for _, number in sorted(checked_only)[:joining]}

    def corrected(self, judged: Sequence[float], people: Mapping[int, float]) -> Corrected | None:
        if not people:
            return None
        return corrected_mean(self.families, judged, {**people, **{n: judged[n] for n in self._settled}})

    def bias(self, arm: int) -> float | None:
        errors = [self.judged[number][arm] - scores[arm] for number, scores in self.people.items()]
        return round(fmean(errors), 6) if errors else None

    def _take(self, number: int, member: Member) -> None:
        scores, given = [], []
        for arm, side in enumerate(member.draw.arms):
            passed = {criterion.id: criterion.id not in side.failed for criterion in member.rubric}
            for criterion in judged_criteria(member):
                item = item_of(member, arm, criterion)
                self._unknown.discard(item)
                given.append((label := self._labels.get(item)) is not None)
                if label is not None:
                    self.marks[arm].append((member.draw.family, label, passed[criterion.id]))
                    passed[criterion.id] = label
            scores.append(grade_of(member.rubric, list(passed.values())).score)
        if all(given):
            self.people[number] = tuple(scores)
        elif any(given):
            self.partly_labelled += 1

    def _require_known(self) -> None:
        if len(self._unknown) == len(self._labels):
            raise BadInput(
                f"No item of the sheet belongs to run {self.run}. Name the run that it was drawn from, "
                f"or draw a new one: {self.sample_command} --output sheet.xlsx"
            )
        if self._unknown:
            raise BadInput(
                f'{count(len(self._unknown), "item")} of the sheet, such as "{min(self._unknown)}", are not '
                f"from run {self.run}. Undo any change to the column item, or remove those rows. "
                "A label does not carry over to a criterion that has been reworded."
            )


def _figure(judged: float, found: Corrected | None, *, lowest: float) -> CorrectedFigure:
    def kept(value: float) -> float:
        return round(min(1.0, max(lowest, value)), 6)

    interval = found.interval if found else None
    return CorrectedFigure(
        judged=judged,
        corrected=kept(found.value) if found else None,
        interval=(kept(interval[0]), kept(interval[1])) if interval else None,
    )


def _outcome(sheet: _Sheet, found: Corrected | None, threshold: float | None) -> dict[str, Any]:
    more: int | None = None
    left = sheet.available - sheet.labelled
    if found is None or found.interval is None:
        conclusion: str | None = "too_few_labels"
        note = (
            f"The labels are too few for an interval, which takes {MIN_LABELLED} draws labelled in full, "
            f"from {MIN_LABELLED_FAMILIES} families."
        )
        if left and len(set(sheet.families)) >= MIN_LABELLED_FAMILIES:
            more = min(left, max(MIN_LABELLED - sheet.labelled, MIN_LABELLED_FAMILIES))
    elif threshold is None:
        return {"conclusion": None, "more_to_label": None, "notes": []}
    elif found.interval[0] > threshold:
        conclusion, note = "above", f"By people's labels, the gain is above {threshold:g}."
    elif found.interval[1] < threshold:
        conclusion, note = "below", f"By people's labels, the gain is below {threshold:g}."
    else:
        conclusion, note = "unsettled", f"The labels do not settle whether the gain is above {threshold:g}."
        if needed := found.labels_to_settle(threshold):
            more = min(left, needed - found.labelled) or None
        if not left:
            note += " Every reply is labelled, so only more families would."
        elif more is None:
            note += " Nor is labelling every reply likely to: the gain is too close to that for this pack."
    return {"conclusion": conclusion, "more_to_label": more, "notes": [note, *_next_step(sheet, more)]}


def _next_step(sheet: _Sheet, more: int | None) -> Iterator[str]:
    if more is None:
        return
    unfinished = sheet.sampled - sheet.labelled
    if more <= unfinished:
        yield f"Label about {count(more, 'more draw')}. The sheet has enough left to fill in."
    else:
        first = "Finish the sheet, and then draw" if unfinished else "Draw"
        options = f"--skip {sheet.sampled} --count {min(more - unfinished, MAX_SAMPLE)} --output more.xlsx"
        yield (
            f"Label about {count(more, 'more draw')}. {first} another, and give both to --labels: "
            f"{sheet.sample_command} {options}"
        )


def _about_gaps(sheet: _Sheet) -> Iterator[str]:
    if sheet.partly_labelled or sheet.unlabelled:
        yield (
            f"The sheet is only partly filled in: {count(sheet.partly_labelled, 'draw')} in part, and "
            f"{sheet.unlabelled:,} not at all. They correct nothing. If the hard ones were skipped, "
            "the corrected figures are biased."
        )
