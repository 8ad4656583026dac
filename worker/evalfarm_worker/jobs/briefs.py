"""The jobs of the maintainer and the proposer, who each answer a brief."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from evalfarm_core.episodes import brief_request
from evalfarm_core.model.briefs import Brief
from evalfarm_core.model.orders import Order
from evalfarm_core.model.results import Maintenance, Proposal
from evalfarm_core.prompts.requests import retried
from evalfarm_worker.jobs.protocol import Result, complete_text
from evalfarm_worker.providers.calls import Call, Reply
from evalfarm_worker.redaction import Scrubber
from evalfarm_worker.replies.proposals import read_findings, read_skill


@dataclass(frozen=True)
class AnswerBrief:
    order: Order
    brief: Brief
    unusable: Sequence[str]
    """As `Job.unusable`."""

    is_slow = False

    def prepare(self) -> Call:
        role, request = brief_request(self.order, self.brief)
        return Call(self.order.models[role], retried(request, self.unusable))

    def finish(self, reply: Reply, scrubber: Scrubber) -> Result:
        if self.order.kind == "maintain":
            findings = read_findings(complete_text(reply, "maintainer"), self.brief, scrubber)
            return Result(Maintenance(kind="maintenance", findings=findings))
        skill = read_skill(complete_text(reply, "proposer"), self.brief, scrubber)
        return Result(Proposal(kind="proposal", skill=skill))
