"""The Celery app. Messages carry only an id and may be lost or repeated: the database says what is due."""

import logging
import os
import sys

from celery import Celery, signals
from kombu import Queue
from kombu.transport import TRANSPORT_ALIASES

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "fleet.settings")

from django.conf import settings
from django.db import close_old_connections

logger = logging.getLogger(__name__)

# Kombu takes the transport from the URL's prefix, whatever else is configured.
TRANSPORT_ALIASES["sqla"] = "fleet.embedded_broker:Transport"
EMBEDDED = settings.CELERY_BROKER_URL.startswith("sqla+sqlite:")

app = Celery("fleetkeeper", include=["fleet.tasks"])
app.conf.update(
    broker_url=settings.CELERY_BROKER_URL,
    # A worker waits for its broker forever. A sender does not wait at all, because beat will send again.
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_channel_error_retry=True,
    task_publish_retry=False,
    task_queues=[Queue("reads", routing_key="reads"), Queue("applies", routing_key="applies")],
    task_default_queue="reads",
    task_routes={"fleet.tasks.apply_plan": {"queue": "applies"}},
    task_ignore_result=True,
    beat_scheduler="fleet.beat:Scheduler",
    # Reads mostly wait on the network, so threads do the work of many processes in the memory of one.
    worker_pool="threads",
    worker_concurrency=16,
    worker_enable_remote_control=False,
    # Stop Celery from reconnecting to the database for each task. `renew_connection` lets Django decide.
    CELERY_DB_REUSE_MAX=sys.maxsize,
)
if EMBEDDED:
    app.conf.update(
        broker_transport_options={"max_retries": 0},
        # With a prefetch limit, a worker on a polled broker would idle for two seconds each time that it hit
        # the limit.
        worker_prefetch_multiplier=0,
    )
else:
    app.conf.update(
        broker_transport_options={"max_retries": 0, "socket_timeout": 5, "socket_connect_timeout": 2},
        worker_prefetch_multiplier=2,
    )


def send(task: str, *arguments: object, queue: str | None = None) -> bool:
    """Send a task's message, and return whether the broker took it. This never raises or retries."""
    try:
        app.send_task(f"fleet.tasks.{task}", arguments, queue=queue, ignore_result=True)
    except Exception as error:
        logger.warning("The broker did not take %s: %s", task, type(error).__name__)
        return False
    return True


@signals.task_prerun.connect
@signals.task_postrun.connect
def renew_connection(**_: object) -> None:
    """Close an old or broken database connection around each task, as Django does around a request."""
    close_old_connections()


@signals.setup_logging.connect
def keep_django_logging(**_: object) -> None:
    """Do nothing. Having a receiver stops Celery from replacing the logging that the settings define."""
