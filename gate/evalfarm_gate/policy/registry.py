"""Finds a policy by its name and the version of the rules that a run was submitted under."""

from __future__ import annotations

from collections.abc import Callable

from evalfarm_core.settings.schema import Policy
from evalfarm_gate.policy.fixed import LargePack, Strict
from evalfarm_gate.policy.protocol import GatePolicy, Terms
from evalfarm_gate.policy.sequential import Sequential

RULES_VERSION = 2
"""The version that new runs get. Every earlier one stays registered, for the runs that were stored.

Version 2 changed only the rule on served models, in `scoring/served.py`.
"""

_REGISTERED: dict[tuple[Policy, int], Callable[[Terms], GatePolicy]] = {
    ("strict", 1): Strict,
    ("large-pack", 1): LargePack,
    ("sequential", 1): Sequential,
}


def policies_to_forecast(in_use: Policy) -> list[Policy]:
    """`sequential` is slow to simulate and unknown to the first client, so only farms that use it plan it."""
    return list(dict.fromkeys(["strict", "large-pack", in_use]))


def find_policy(name: Policy, rules_version: int, terms: Terms) -> GatePolicy:
    """A policy is registered under the versions that changed it."""
    versions = [version for known, version in _REGISTERED if known == name and version <= rules_version]
    if not versions or rules_version > RULES_VERSION:
        raise ValueError(f"there is no policy {name!r} in version {rules_version} of the rules")
    return _REGISTERED[name, max(versions)](terms)
