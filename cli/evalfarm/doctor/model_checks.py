"""`doctor`'s trial of each role's provider."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial

from evalfarm.doctor.findings import Check, Finding
from evalfarm_core.errors import BadInput
from evalfarm_core.model.failure_codes import describe
from evalfarm_core.model.roles import ROLES, Model, Role
from evalfarm_core.settings.schema import RoleSettings, Settings
from evalfarm_worker.jobs.probe import try_model

_NEEDED: tuple[Role, ...] = ("actor", "judge")
_REPLY_SECONDS = 20
# A run asks again after these, and may well succeed.
_PASSING = ("rate_limited", "overloaded", "wrong_criteria")


def model_checks(settings: Settings) -> list[Check]:
    """Roles that would send the same request share one call."""
    checks: list[Check] = []
    sharing: dict[str, list[Role]] = {}
    for role in ROLES:
        if settings.section(role) is None and role not in _NEEDED:
            continue
        if faults := list(_faults(settings, role)):
            checks.append(_known(Finding(role, "failed", " ".join(faults))))
        else:
            request = settings.model(role).model_dump_json(exclude=set() if role == "judge" else {"prompt"})
            sharing.setdefault(request, []).append(role)
    checks += [Check(roles[0], partial(_trial, settings, roles)) for roles in sharing.values()]
    return checks + _price_note(settings)


def _known(finding: Finding) -> Check:
    return Check(finding.name, lambda: iter([finding]))


def _faults(settings: Settings, role: Role) -> Iterator[str]:
    """What is wrong before any call is made."""
    try:
        settings.model(role)
    except BadInput as error:
        yield error.message
    section = settings.section(role)
    variable = settings.providers[section.provider].api_key_env if section else None
    if variable and not os.environ.get(variable, "").strip():
        elsewhere = ", or run this where the workers run" if settings.farm.broker else ""
        yield f"{variable} is not set. Set it to the provider's key{elsewhere}."


def _trial(settings: Settings, roles: list[Role]) -> Iterator[Finding]:
    first = roles[0]
    model: Model = settings.model(first)
    section: RoleSettings = getattr(settings, first)
    seconds = min(section.timeout, _REPLY_SECONDS)
    impatient = settings.model_copy(update={first: section.model_copy(update={"timeout": seconds})})
    trial = try_model(model, first, impatient)
    name = f"{model.name} at [providers.{model.provider}]"
    for role in roles:
        if trial.ok:
            served = f", as {trial.served_model}" if trial.served_model not in (None, model.name) else ""
            did = "answered" if trial.structured is None else "gave a readable judgment"
            how = {None: "", True: ", with a JSON Schema", False: ", without a JSON Schema"}[trial.structured]
            yield Finding(role, "ok", f"{name} {did} in {trial.seconds:.1f} s{served}{how}.")
        elif trial.code == "timeout" and seconds < section.timeout:
            advice = "Check base_url; if the server was only loading the model, try again."
            yield Finding(role, "failed", f"{name} did not answer within {seconds:g} s. {advice}")
        else:
            message = f"{name}: {describe(trial.code, role)}. {trial.detail}".rstrip()
            yield Finding(role, "note" if trial.code in _PASSING else "failed", message)


def _price_note(settings: Settings) -> list[Check]:
    sections = {role: settings.section(role) for role in ROLES}
    unpriced = [f"[{role}]" for role, section in sections.items() if section and section.cost(1, 1) is None]
    message = (
        "Costs are unknown, and --max-cost cannot be used, until input_price_per_million and "
        f"output_price_per_million are set under {', '.join(unpriced)}."
    )
    return [_known(Finding("prices", "note", message))] if unpriced else []
