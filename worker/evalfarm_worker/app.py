"""The farm's Celery app: ids as JSON, no result backend, and no retries of its own."""

from __future__ import annotations

from typing import Any

from celery import Celery
from kombu import Exchange, Queue

from evalfarm_core.protocol.broker import ACT, EMBEDDED_BROKER, JUDGE, transport_options


def connection_options(broker: str) -> dict[str, Any]:
    """A connection fails at once. Whoever holds it tries again, sooner than kombu's back-off would."""
    return transport_options(broker) | {"max_retries": 0}


def celery_app(broker: str) -> Celery:
    """An app with no tasks: enough to watch the farm, as Flower does. A worker adds its own."""
    watched = not broker.startswith(EMBEDDED_BROKER)
    if broker == EMBEDDED_BROKER:
        broker += "localhost"  # kombu warns of an address with no host, though this transport has none.
    app = Celery("evalfarm", set_as_current=False, fixups=[])
    # This and the two addresses below win over the CELERY_* variables of another app on the machine.
    app.backend_cls = "disabled"
    app.conf.update(
        broker_url=broker,
        broker_read_url=broker,
        broker_write_url=broker,
        broker_transport_options=transport_options(broker),
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_acks_late=False,
        task_queues=[Queue(name, Exchange(name), routing_key=name) for name in (ACT, JUDGE)],
        task_routes={name: {"queue": name} for name in (ACT, JUDGE)},
        task_default_queue=ACT,
        worker_send_task_events=watched,
        worker_enable_remote_control=watched,
        worker_disable_rate_limits=True,
        worker_detect_quorum_queues=False,
        # The worker takes a batch whenever it has room for the jobs, which no count of messages can say.
        worker_prefetch_multiplier=0,
        worker_enable_prefetch_count_reduction=False,
        # It touches only tasks with late acks; unset, Celery warns at each lost connection.
        worker_cancel_long_running_tasks_on_connection_loss=True,
    )
    return app
