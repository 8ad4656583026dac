"""`doctor` for the farm that this folder's settings describe."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from evalfarm.doctor.findings import Diagnosis, DoctorCheck, examine, fleet_findings
from evalfarm.doctor.model_checks import model_checks
from evalfarm_core.errors import BadInput, EvalfarmError
from evalfarm_core.protocol.fleet_status import FleetStatus
from evalfarm_core.settings.file import SettingsFile
from evalfarm_core.settings.schema import NotifySettings
from evalfarm_storage.changes import IDLE_STATUS_SECONDS, is_metered
from evalfarm_storage.open_runs import FLEET_REF
from evalfarm_storage.opening import open_backend
from evalfarm_storage.probe import probe
from evalfarm_storage.store import FARM, Store

_OLDEST_REDIS = (6, 2)
# A leading scheduler writes its status every two seconds.
_WATCH_SECONDS = 5


def local_findings(config: str | None) -> list[Diagnosis]:
    try:
        file = SettingsFile(config)
        if not file.exists:
            raise BadInput(f"There is no {file.path}. Run `evalfarm init`, or name the file with --config.")
        settings = file()
    except EvalfarmError as error:
        return [Diagnosis("settings", "failed", error.message), *_without_settings()]
    checks = _farm_checks(settings.farm.store, settings.farm.broker) + model_checks(settings)
    if settings.notify:
        checks.append(DoctorCheck("webhooks", partial(_webhooks, settings.notify, settings.farm.store)))
    return [Diagnosis("settings", "ok", f"{file.path} is valid."), *examine(checks)]


def _farm_checks(store: str, broker: str | None) -> list[DoctorCheck]:
    checks = [DoctorCheck("store", partial(_store, store))]
    if not broker:
        return [*checks, DoctorCheck("broker", partial(_no_broker, store))]
    return [
        *checks,
        DoctorCheck("broker", partial(_broker, broker)),
        DoctorCheck("scheduler", partial(_fleet, store)),
    ]


def _without_settings() -> list[Diagnosis]:
    """Without settings, the store and broker that the environment names can still be checked."""
    store, broker = os.environ.get("EVALFARM_STORE", ""), os.environ.get("EVALFARM_BROKER", "")
    location = store if "://" in store else os.path.abspath(os.path.expanduser(store))
    named = {"store": store, "broker": broker, "scheduler": store}
    tried = examine([check for check in _farm_checks(location, broker) if named[check.name]])
    left = [name for name in ("store", "broker", "providers") if not named.get(name)]
    return tried + [Diagnosis(name, "skipped", "Put the settings right first.") for name in left]


def _store(location: str) -> Iterator[Diagnosis]:
    probe(open_backend(location), location)
    yield Diagnosis("store", "ok", f"{location} can be read and written, and honours conditional writes.")


def _no_broker(location: str) -> Iterator[Diagnosis]:
    """`up` keeps its private broker out of the settings, so only the store shows that it is running."""
    workers = None
    with suppress(EvalfarmError):
        farm = Store(open_backend(location), FARM)
        status = farm.read_ref(FLEET_REF, FleetStatus)
        if status and time.time() - status.value.updated < _watch_seconds(farm):
            workers = _count_workers(farm)
    if workers is None:
        yield Diagnosis("broker", "ok", "None is set, so the farm is embedded.")
        return
    message = "None is set, but `evalfarm up` or a gate is running on this store, and commands here join it."
    yield Diagnosis("broker", "ok", message)
    yield from fleet_findings(workers)


def _broker(broker: str) -> Iterator[Diagnosis]:
    from evalfarm.doctor.broker import facts, shown

    found, address = facts(broker), shown(broker)
    faults = []
    if found.version and tuple(map(int, re.findall(r"\d+", found.version)[:2])) < _OLDEST_REDIS:
        faults.append(f"{address} is Redis {found.version}. Upgrade it to 6.2 or later.")
    if found.eviction_policy not in (None, "noeviction"):
        faults.append(
            f"{address} may drop queues, since its maxmemory-policy is {found.eviction_policy}. "
            "Set it to noeviction."
        )
    if found.is_cluster:
        faults.append(f"{address} is in cluster mode, which workers cannot use. Use a Redis with one shard.")
    if not found.may_publish:
        faults.append(f"{address} lets this user publish to no channel. Add `allchannels` to the user's ACL.")
    if faults:
        yield Diagnosis("broker", "failed", " ".join(faults))
    elif found.version and found.eviction_policy:
        yield Diagnosis("broker", "ok", f"{address} is Redis {found.version}, and evicts nothing.")
    else:
        advice = "Make sure that it is Redis 6.2 or later, with maxmemory-policy noeviction."
        yield Diagnosis("broker", "note", f"{address} answers, but does not describe itself. {advice}")


def _webhooks(notify: NotifySettings, location: str) -> Iterator[Diagnosis]:
    from evalfarm_gate.project.outbox import FOLDER
    from evalfarm_gate.webhooks.receiver import receiver_of

    if notify.url_env in os.environ or notify.secret_env in os.environ:
        receiver_of(notify, os.environ)
    else:  # As in a worker's container.
        yield Diagnosis(
            "webhooks", "note", f"The gate needs {notify.url_env} and {notify.secret_env}, unset here."
        )
        return
    if waiting := len(list(Store(open_backend(location), FARM).ref_names(FOLDER))):
        yield Diagnosis("webhooks", "note", f"Events that the receiver has not accepted yet: {waiting:,}.")
    else:
        yield Diagnosis("webhooks", "ok", "The address and the secret are set, and no event waits.")


def _fleet(location: str) -> Iterator[Diagnosis]:
    try:
        workers = _count_workers(Store(open_backend(location), FARM))
    except EvalfarmError:
        yield Diagnosis("scheduler", "skipped", "Its status cannot be read from the store.")
        return
    yield from fleet_findings(workers)


def _watch_seconds(farm: Store) -> float:
    return _WATCH_SECONDS + (IDLE_STATUS_SECONDS if is_metered(farm.backend) else 0)


def _count_workers(farm: Store) -> int | None:
    """None while no scheduler leads. It checks whether the status changes, so clocks need not agree."""
    first = latest = farm.read_ref(FLEET_REF, FleetStatus)
    deadline = time.monotonic() + _watch_seconds(farm)
    while time.monotonic() < deadline and not (latest and latest != first and latest.value.workers):
        time.sleep(0.1)
        latest = farm.read_ref(FLEET_REF, FleetStatus)
    return latest.value.workers if latest and latest != first else None
