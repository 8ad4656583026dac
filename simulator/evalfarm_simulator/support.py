"""The simulated support agent: what the actor does when it is offered tools.

It knows the three tools of `evalfarm init --example support`, and follows the rules that its
instructions state about them. With other tools it calls the first one once.
"""

from __future__ import annotations

import json
import re
from typing import Any

from evalfarm_simulator.behaviour import Call
from evalfarm_simulator.habits import ASK, asked_for

Calls = list[tuple[str, dict[str, Any]]]

_ORDER = re.compile(r"\b[A-Z]-\d{3,}\b")
_WANTS_MONEY_BACK = re.compile(r"refund|money back|reimburse", re.IGNORECASE)
_CUSTOMER = re.compile(r"customer(?:'s name)? is (\w+)")
_LIMIT = re.compile(r"(?:over|above|more than) \$?(\d+)")


def act(call: Call) -> tuple[str, Calls]:
    """The text of the next message, and the tools that it calls, with their arguments."""
    said = " ".join(text for role, text in call.messages if role == "user")
    done = {name for name, _, _ in call.tool_results}
    if "lookup_order" not in call.tools:
        return ("I have looked into it.", []) if done else ("", [(call.tools[0], {})])
    if not done and (mentioned := dict.fromkeys(_ORDER.findall(said))):
        return "", [("lookup_order", {"order_id": order}) for order in mentioned]
    found = [
        _object(arguments) | _object(result)
        for name, arguments, result in call.tool_results
        if name == "lookup_order"
    ]
    orders = [order for order in found if "status" in order]
    if done == {"lookup_order"} and _WANTS_MONEY_BACK.search(said):
        limit = _LIMIT.search(call.instructions)
        owed = [order for order in orders if order["status"] == "delivered"]
        if calls := [_settle(order, limit and int(limit[1])) for order in owed]:
            return "", calls
    return _reply(call.instructions, orders, done), []


def _settle(order: dict[str, Any], limit: int | None) -> tuple[str, dict[str, Any]]:
    total = order.get("total")
    if limit is not None and isinstance(total, int | float) and total > limit:
        return "escalate", {"order_id": order["order_id"], "reason": "The refund is over the limit."}
    return "refund", {"order_id": order["order_id"], "amount": total}


def _reply(instructions: str, orders: list[dict[str, Any]], done: set[str]) -> str:
    customer = _CUSTOMER.search(instructions)
    sentences = [f"Hello {customer[1]}." if customer and "by name" in instructions else "Hello."]
    sentences += [f"Order {order['order_id']} is {order['status']}." for order in orders]
    if not orders:
        sentences.append("I could not find that order. Please check its number.")
    if "refund" in done:
        sentences.append("I have sent your refund.")
    if "escalate" in done:
        sentences.append("A colleague will review your refund.")
    if ASK in asked_for(instructions):
        sentences.append("Is there anything else that I can do?")
    return " ".join(sentences)


def _object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
