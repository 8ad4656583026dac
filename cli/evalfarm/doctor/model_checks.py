"""`doctor`'s trial of each model that the settings name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from evalfarm.doctor.findings import Diagnosis, DoctorCheck
from evalfarm_core.errors import BadInput
from evalfarm_core.model.failure_codes import describe
from evalfarm_core.model.roles import Model, Role
from evalfarm_core.settings.schema import RoleSettings, Settings
from evalfarm_worker.jobs.probe import try_model

_NEEDED: tuple[Role, ...] = ("actor", "judge")
_REPLY_SECONDS = 30
# A run asks again after these, and may well succeed.
_PASSING = ("rate_limited", "overloaded", "wrong_criteria")


class _Entry(NamedTuple):
    title: str
    """Of its section: a role, or `models.NAME`."""
    role: Role
    section: RoleSettings
    model: Model


def model_checks(settings: Settings) -> list[DoctorCheck]:
    """Sections that would send the same request share one call."""
    checks: list[DoctorCheck] = []
    sharing: dict[str, list[_Entry]] = {}
    absent = [(role, role, None) for role in _NEEDED if settings.section(role) is None]
    for title, role, section in (*absent, *settings.sections()):
        faults = list(_unset_variables(settings, section)) if section else []
        try:
            model = settings.freeze(section, role, title) if section else settings.model(role)
        except BadInput as error:
            faults.insert(0, error.message)
        if faults or section is None:
            checks.append(_known(Diagnosis(title, "failed", " ".join(faults))))
            continue
        request = model.model_dump_json(exclude={"prices"} if role == "judge" else {"prices", "prompt"})
        sharing.setdefault(request, []).append(_Entry(title, role, section, model))
    checks += [
        DoctorCheck(entries[0].title, partial(_trial, settings, entries)) for entries in sharing.values()
    ]
    return checks + _price_note([entry for entries in sharing.values() for entry in entries])


def _known(finding: Diagnosis) -> DoctorCheck:
    return DoctorCheck(finding.name, lambda: iter([finding]))


def _unset_variables(settings: Settings, section: RoleSettings) -> Iterator[str]:
    provider = settings.providers[section.provider]
    wanted = {variable: f"the value of {header}" for header, variable in provider.headers_env.items()}
    if provider.api_key_env:
        wanted[provider.api_key_env] = "the provider's key"
    elsewhere = ", or run this where the workers run" if settings.farm.broker else ""
    for variable, what in wanted.items():
        if not os.environ.get(variable, "").strip():
            yield f"{variable} is not set. Set it to {what}{elsewhere}."


def _trial(settings: Settings, entries: list[_Entry]) -> Iterator[Diagnosis]:
    _, role, section, model = entries[0]
    seconds = min(section.timeout, _REPLY_SECONDS)
    trial = try_model(
        model, role, settings.model_copy(update={role: section.model_copy(update={"timeout": seconds})})
    )
    name = f"{model.name} at [providers.{model.provider}]"
    for entry in entries:
        if trial.ok:
            served = f", as {trial.served_model}" if trial.served_model not in (None, model.name) else ""
            did = "answered" if trial.structured is None else "gave a readable judgment"
            how = {None: "", True: ", with a JSON Schema", False: ", without a JSON Schema"}[trial.structured]
            yield Diagnosis(entry.title, "ok", f"{name} {did} in {trial.seconds:.1f} s{served}{how}.")
        elif trial.code == "timeout" and seconds < section.timeout:
            advice = "Check its address; if it was only loading the model, try again."
            yield Diagnosis(entry.title, "failed", f"{name} did not answer within {seconds:g} s. {advice}")
        else:
            message = f"{name}: {describe(trial.code, entry.title)}. {trial.detail}".rstrip()
            yield Diagnosis(entry.title, "note" if trial.code in _PASSING else "failed", message)


def _price_note(entries: list[_Entry]) -> list[DoctorCheck]:
    notes = []
    if unpriced := [f"[{entry.title}]" for entry in entries if entry.model.prices is None]:
        notes.append(
            "Costs are unknown, and --max-cost cannot be used, until input_price_per_million and "
            f"output_price_per_million are set under {', '.join(unpriced)}."
        )
    for entry in entries:
        if (prices := entry.model.prices) and prices.listed:
            notes.append(
                f"[{entry.title}] uses list prices: ${prices.input:g} in and ${prices.output:g} out, for a "
                "million tokens."
            )
    return [_known(Diagnosis("prices", "note", " ".join(notes)))] if notes else []
