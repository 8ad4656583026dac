"""What the model that was called writes."""

from __future__ import annotations

import random

from evalfarm_core.prompts.templates import END_OF_CONVERSATION
from evalfarm_simulator import socratic
from evalfarm_simulator.actor import padding, tutor_reply
from evalfarm_simulator.behaviour import Behaviour, Call
from evalfarm_simulator.improvers import maintainer_reply, proposer_reply
from evalfarm_simulator.judge import judge_reply
from evalfarm_simulator.layout import Node, read_layout

_LEARNER_LINES = (
    "I'm not sure I follow. I thought my way was the usual rule.",
    "OK, I tried a smaller example and my rule gave something that can't be right.",
    "I think I see it now. I'll redo the first one that way.",
)


def play(call: Call, behaviour: Behaviour, chance: random.Random) -> str:
    if call.role == "actor":
        text = socratic.reply(call.instructions, call.messages) or tutor_reply(
            call.instructions, call.messages
        )
        return text + padding(behaviour.reply_padding)
    request = read_layout("\n".join(text for _, text in call.messages))
    match call.role:
        case "judge":
            return judge_reply(request, behaviour.judge_noise, chance)
        case "learner":
            return _learner_reply(request)
        case "maintainer":
            return maintainer_reply(request)
        case "proposer":
            return proposer_reply(request)


def _learner_reply(request: Node) -> str:
    said = {turn.text for turn in request.find("turn") if turn.attributes.get("from") in ("learner", "user")}
    return next((line for line in _LEARNER_LINES if line not in said), END_OF_CONVERSATION)
