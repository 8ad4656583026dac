"""The gate's statistics, as pure code: grades in, a decision out. Runs, `verify` and `plan` all use it."""

from evalfarm_gate.policy.decision import Decision, FamilyResult
from evalfarm_gate.policy.evidence import Evidence, Grade, Pair, split_score
from evalfarm_gate.policy.protocol import Forecast, GatePolicy, Look, PackShape, Terms, advance
from evalfarm_gate.policy.registry import RULES_VERSION, find_policy, policies_to_forecast
from evalfarm_gate.policy.rules import Reason, Rule

__all__ = [
    "RULES_VERSION",
    "Decision",
    "Evidence",
    "FamilyResult",
    "Forecast",
    "GatePolicy",
    "Grade",
    "Look",
    "PackShape",
    "Pair",
    "Reason",
    "Rule",
    "Terms",
    "advance",
    "find_policy",
    "policies_to_forecast",
    "split_score",
]
