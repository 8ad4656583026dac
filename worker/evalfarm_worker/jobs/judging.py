"""The job that ends an episode: the judge's call and the rubric's checks."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evalfarm_core.checks.run import run_check
from evalfarm_core.episodes import needs_judge, said_nothing
from evalfarm_core.model.cases import Case
from evalfarm_core.model.images import ImageFile
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Execution, Flag, Judgment, Mark
from evalfarm_core.prompts.requests import JudgeInput, judge_request, retried
from evalfarm_core.records import Digest
from evalfarm_tutoring.checks import check_rule
from evalfarm_worker.jobs.prefixes import prompt_prefix
from evalfarm_worker.jobs.protocol import Result, complete_text
from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.redaction import Scrubber, well_formed
from evalfarm_worker.replies.judgments import read_marks

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judging:
    """The checks run in `finish`, after the call, so that a slow one cannot make the job's batch expire."""

    order: Order
    case: Case
    execution: Execution
    images: Mapping[Digest, ImageFile]
    unusable: Sequence[str]
    """As `Job.unusable`."""

    @property
    def is_slow(self) -> bool:
        return any(row.check for row in self.case.rubric)

    def prepare(self) -> Call | None:
        if not needs_judge(self.case, self.execution):
            return None
        model = self.order.models["judge"]
        request = judge_request(model.prompt, self._given, model.subject).with_image_data(self.images)
        return Call(
            model, retried(request, self.unusable), shared_prefix=prompt_prefix(self.order, model.prompt)
        )

    def finish(self, reply: Reply, scrubber: Scrubber) -> Result:
        marks = {mark.criterion_id: mark for mark in self._marks(reply, scrubber)}
        turns = (turn for conversation in self.execution.conversations for turn in conversation)
        cut: tuple[Flag, ...] = ("prompt_cut",) if reply.prompt_cut else ()
        judgment = Judgment(
            kind="judgment",
            case_id=self.case.id,
            marks=tuple(marks[row.id] for row in self.case.rubric),
            judge_model=reply.served_model,
            reply_characters=sum(len(turn.content) for turn in turns if turn.by_actor),
            actor_models=self.execution.actor_models,
            flags=tuple(dict.fromkeys(self.execution.flags + cut)),
            judge_schema=reply.structured,
        )
        return Result(judgment)

    @property
    def _given(self) -> JudgeInput:
        return JudgeInput.of(self.case, self.execution.conversations)

    def _marks(self, reply: Reply, scrubber: Scrubber) -> list[Mark]:
        if said_nothing(self.execution):
            filtered = "filtered" in self.execution.flags
            why = "The reply was filtered." if filtered else "The actor said nothing."
            return [Mark(criterion_id=row.id, rationale=why, passed=False) for row in self.case.rubric]
        judged = read_marks(complete_text(reply, "judge"), self._given, scrubber) if self.case.judged else []
        return judged + self._checked()

    def _checked(self) -> list[Mark]:
        marks = []
        for row in self.case.rubric:
            if row.check is None:
                continue
            try:
                result = run_check(row.check, self.execution.conversations, check_rule)
            except Exception as error:
                log.error("check_crashed", extra={"error": type(error).__name__})
                detail = well_formed(f'The check of "{row.id}" raised {type(error).__name__}: {error}')
                raise NoResult("impossible", "check_crashed", detail[:2000]) from None
            rationale = well_formed(result.rationale)
            marks.append(Mark(criterion_id=row.id, rationale=rationale, passed=result.passed))
        return marks
