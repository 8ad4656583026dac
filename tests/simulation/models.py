"""Cases, and models that never answer the same way twice.

Instructions name a level, and a reply meets that many criteria, give or take one. Each reply and each
judgment carries a serial number, so the observer can tell duplicates apart.
"""

import json
import re
from functools import cache
from itertools import count

from evalfarm_core.model.briefs import Brief, Findings, Pattern
from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import Turn
from evalfarm_core.model.episodes import cued, next_step, opening, with_turn
from evalfarm_core.model.orders import CaseChunk
from evalfarm_core.model.results import Execution, Judgment, Maintenance, Mark, Proposal
from evalfarm_core.model.revisions import Revision, Skill
from evalfarm_packs.pack import pack_of
from evalfarm_storage.segments import Segments
from tests.support.packs import make_cases

PRIVATE = "zzprivate"
"""Every text has this word in it, and no message or log may."""
CRITERIA = 8
_RUBRIC = [{"id": f"rule-{n}", "description": f"Keeps {PRIVATE} rule {n}."} for n in range(CRITERIA)]


def instructions(level, wording=""):
    return f"Teach {PRIVATE} at level {level}.{wording}"


@cache
def pack(holdout=0, *, families=6, loss=None, borrows=None, turns=1):
    """Packs that differ only in `holdout` share their other splits.

    `borrows` takes one case from that other holdout. With a `loss`, one validation family favours the
    lower level: at the first look only ("fluke"), or always ("real").
    """
    rows = make_cases(("train",), 3) + make_cases(("validation",), families)
    rows += make_cases(("holdout",), 6, seed=holdout)
    if borrows is not None:
        rows[-1] = {**rows[-1], "messages": make_cases(("holdout",), 1, seed=borrows)[0]["messages"]}
    if loss:
        rows[3]["metadata"] = {"loss": loss}
    rows[4]["script"] = [f"And {PRIVATE} then?"] * (turns - 1)
    for row in rows:
        text = f"{row['messages'][0]['content']} {PRIVATE}"
        row.update(messages=[{"role": "user", "content": text}], rubric=_RUBRIC)
    return pack_of(map(Case.model_validate, rows))


class Models:
    """What a `VirtualWorker`'s jobs come to. As in a real one, its inputs come from the store."""

    def __init__(self, random):
        self._random, self._serials, self._known = random, count(), {}

    def result(self, store, order, batch, job):
        slot = order.slot(job.episode)
        part = order.parts[slot.part]
        if order.kind != "cases":
            return self._advise(order.kind, store.get(part.source, Brief)), None
        case = self._get(store, part.source, CaseChunk).cases[slot.item]
        so_far = self.execution_before(Segments(store, order.run, order.number), job) if job.after else None
        if batch.role == "judge":
            return self._judge(case, so_far), None
        revision = order.arms[slot.arm].revision
        told = self._get(store, revision, Revision).instructions
        level = sum(map(int, re.findall(r"level (\d)", told)))
        loss, confirming = case.metadata.get("loss"), part.repeats >= 20
        if loss == "real" or (loss == "fluke" and not confirming):
            level = 6 - level
        met = level + (self._random.random() < 0.5)
        reply = json.dumps({"serial": next(self._serials), "revision": revision, "met": met, "text": PRIVATE})
        conversations = cued(case, so_far.conversations if so_far else opening(case))
        turn = Turn(role="assistant", content=reply, by_actor=True)
        execution = Execution(kind="execution", conversations=with_turn(conversations, turn))
        return execution, next_step(order, job.episode, case, told, execution)

    def execution_before(self, segments, job):
        return segments.entry(job.after).body

    def input_tokens(self, store, order, batch, job):
        return 40

    def _get(self, store, digest, kind):
        if digest not in self._known:
            self._known[digest] = store.get(digest, kind)
        return self._known[digest]

    def _judge(self, case, execution):
        reply = json.loads(execution.conversations[-1][-1].content)
        why = f"{PRIVATE} judgment {next(self._serials)} of reply {reply['serial']}"
        marks = (
            Mark(criterion_id=row.id, rationale=why, passed=n < reply["met"])
            for n, row in enumerate(case.rubric)
        )
        return Judgment(kind="judgment", case_id=case.id, marks=tuple(marks))

    def _advise(self, kind, brief):
        text, cited = f"{PRIVATE} {next(self._serials)}", (brief.failures[0].case_id,)
        if kind == "maintain":
            pattern = Pattern(id="hurries", title=text, summary=text, markdown=text, evidence_ids=cited)
            return Maintenance(kind="maintenance", findings=Findings(summary=text, patterns=(pattern,)))
        added = f"Add level 3, says {text}."
        skill = Skill(id="slower", title=text, instructions=added, hypothesis=text, evidence_ids=cited)
        return Proposal(kind="proposal", skill=skill)
