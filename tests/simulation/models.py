"""Cases, and models that never answer the same way twice.

Instructions name a level, and a reply meets that many criteria, give or take one. Each reply and each
judgment carries a serial number, so the observer can tell duplicates apart.
"""

import json
import re
from functools import cache
from itertools import count

from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import ToolCall
from evalfarm_packs.pack import pack_of
from evalfarm_worker.jobs.loading import load_work
from evalfarm_worker.providers.calls import Reply
from tests.support.packs import make_cases

PRIVATE = "zzprivate"
"""Every text has this word in it, and no message or log may."""
CRITERIA = 8
_RUBRIC = [{"id": f"rule-{n}", "description": f"Keeps {PRIVATE} rule {n}."} for n in range(CRITERIA)]


def instructions(level, wording=""):
    return f"Teach {PRIVATE} at level {level}.{wording}"


def told_to(model, text):
    """What tells one arm from another. A model whose name has a level adds that to its instructions'."""
    return text if model == "actor" else f"{text} To {model}."


@cache
def pack(holdout=0, *, families=6, loss=None, borrows=None, turns=1, portions=1):
    """Packs that differ only in `holdout` share their other splits.

    `borrows` takes one case from that other holdout. With a `loss`, one validation family favours the
    lower level: at the first look only ("fluke"), or always ("real"). With more `turns`, one case also has
    a tool, which the actor calls before each reply.
    """
    rows = make_cases(("train",), 3) + make_cases(("validation",), families)
    rows += make_cases(("holdout",), 6 * portions, seed=holdout)
    if borrows is not None:
        rows[-1] = {**rows[-1], "messages": make_cases(("holdout",), 1, seed=borrows)[0]["messages"]}
    rows[4]["script"] = [f"And {PRIVATE} then?"] * (turns - 1)
    rows[4]["tools"] = [{"name": "find", "result": PRIVATE}] * (turns > 1)
    for row in rows:
        text = f"{row['messages'][0]['content']} {PRIVATE}"
        row.update(messages=[{"role": "user", "content": text}], rubric=_RUBRIC)
    if loss:
        rows[3]["messages"][0]["content"] += f" {loss}"
    return pack_of(map(Case.model_validate, rows))


class Models:
    """Writes each role's reply as text, from its request. The worker's own jobs ask, read and store."""

    load = staticmethod(load_work)

    def __init__(self, random, mirror):
        self._random, self._mirror, self._serials = random, mirror, count()

    def reply(self, batch, job, call, served):
        asked = call.request.messages[-1].content
        if batch.role == "actor":
            reply = self._act(self._mirror.get(batch.order.digest), call)
        elif batch.role == "judge":
            reply = self._judge(asked)
        else:
            reply = self._advise(batch.role, asked)
        calls = (
            (ToolCall(name="find"),)
            if call.request.tools and not call.request.messages[-1].tool_calls
            else ()
        )
        return Reply(json.dumps(reply), tool_calls=calls, served_model=served or None)

    def input_tokens(self, job):
        return 40

    def _act(self, order, call):
        request, told = call.request, told_to(call.model.name, call.request.system)
        level = sum(map(int, re.findall(r"level (\d)", told)))
        opening, confirming = request.messages[0].content, order["parts"][0].get("repeats", 1) >= 20
        if opening.endswith("real") or (opening.endswith("fluke") and not confirming):
            level = 6 - level
        met = level + (self._random.random() < 0.5)
        return {"serial": next(self._serials), "told": told, "met": met, "text": PRIVATE}

    def _judge(self, asked):
        reply = json.loads(re.findall(r'^{"serial".*', asked, re.MULTILINE)[-1])
        why = f"{PRIVATE} judgment {next(self._serials)} of reply {reply['serial']}"
        rows = [
            {"criterion_id": row["id"], "rationale": why, "passed": n < reply["met"]}
            for n, row in enumerate(_RUBRIC)
        ]
        return {"judgments": rows}

    def _advise(self, role, asked):
        text = f"{PRIVATE} {next(self._serials)}"
        common = {"title": text, "evidence_ids": re.findall(r'case_id="(.*?)"', asked)[:1]}
        if role == "maintainer":
            return {
                "summary": text,
                "patterns": [{"id": "hurries", "summary": text, "markdown": text, **common}],
            }
        added = f"Add level 3, says {text}."
        return {"skill": {"id": "slower", "instructions": added, "hypothesis": text, **common}}
