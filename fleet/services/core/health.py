"""Tracks whether Celery beat and the workers are alive.

Beat sends a probe through each queue and a worker answers it, which also tests the broker. Queues are first
in, first out, so an answer to a probe sent at 10:00 also shows that every message sent before 10:00 has been
taken or lost. That time is the queue's `drained_to`, and tells beat when to resend a message.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from django.db.models import Q
from django.utils import timezone

from fleet.models import Heartbeat

BEAT = "beat"
READS = "reads"
APPLIES = "applies"
QUEUES = (READS, APPLIES)

PULSE = timedelta(seconds=5)
LONGEST_PROBE_WAIT = timedelta(minutes=5)
SILENCE = timedelta(seconds=90)


def background_problem() -> str:
    """Return the text of the warning banner if beat or a queue is silent, or else an empty string."""
    silent = silent_parts()
    if BEAT in silent:
        return (
            "The scheduler is not running, so clusters are not being read and plans may not run. "
            "Start `fleetkeeper up`, or the beat process."
        )
    if not silent:
        return ""
    effects = {READS: "clusters are not being read", APPLIES: "approved plans are not being applied"}
    return (
        f"No worker is answering on the {' or '.join(silent)} queue, so "
        f"{' and '.join(effects[queue] for queue in silent)}. Check the workers and the broker."
    )


def silent_parts() -> list[str]:
    alive = set(Heartbeat.objects.filter(seen_at__gt=timezone.now() - SILENCE).values_list("name", flat=True))
    return [name for name in (BEAT, *QUEUES) if name not in alive]


def drained_to(queue: str) -> datetime | None:
    """Return the time before which every message sent to this queue has left it, or None if unknown."""
    return Heartbeat.objects.filter(name=queue).values_list("drained_to", flat=True).first()


def seen(name: str) -> None:
    Heartbeat.objects.update_or_create(name=name, defaults={"seen_at": timezone.now()})


def worked(queue: str) -> None:
    """Record that a worker of this queue has finished a task or reached the broker.

    The queue may be far behind, but it is alive. So its probes stay frequent, and soon show whether any
    messages were lost.
    """
    now = timezone.now()
    Heartbeat.objects.filter(name=queue, seen_at__lte=now - PULSE).update(seen_at=now)


def pulse(send_probe: Callable[[str, datetime], bool]) -> None:
    """Record that beat is alive, and send a probe to each queue that is due for one."""
    now = timezone.now()
    beat = _row(BEAT, now)
    if beat.seen_at is None or now - beat.seen_at >= PULSE:
        seen(BEAT)
    for queue in QUEUES:
        row = _row(queue, now)
        # Probe a silent queue less and less often, so that probes do not pile up in it.
        wait = min(max(PULSE, (now - (row.seen_at or now)) / 2), LONGEST_PROBE_WAIT)
        if row.sent_at is None or now - row.sent_at >= wait:
            _send(row, now, partial(send_probe, queue, now))


def answer_probe(queue: str, sent_at: datetime) -> None:
    later = Q(drained_to=None) | Q(drained_to__lt=sent_at)
    Heartbeat.objects.filter(later, name=queue).update(drained_to=sent_at, seen_at=timezone.now())


def start_chore(name: str, every: timedelta, send: Callable[[], bool]) -> None:
    """Send the message for a periodic task if it is due, and the last one is not still queued or running.

    Only one message is sent, however many beats run. The task must call `seen` when it finishes.
    """
    now = timezone.now()
    row = _row(name, now)
    if row.sent_at is not None:
        finished = row.seen_at is not None and row.seen_at > row.sent_at
        if now - row.sent_at < (every if finished else max(every, LONGEST_PROBE_WAIT)):
            return
        if not finished and (drained_to(READS) or row.sent_at) <= row.sent_at:
            return
    _send(row, now, send)


def _row(name: str, now: datetime) -> Heartbeat:
    """Return the heartbeat row. A new one counts as just seen, which gives that part time to answer."""
    return Heartbeat.objects.get_or_create(name=name, defaults={"seen_at": now})[0]


def _send(row: Heartbeat, now: datetime, send: Callable[[], bool]) -> None:
    same = Heartbeat.objects.filter(name=row.name)
    if same.filter(sent_at=row.sent_at).update(sent_at=now) and not send():
        same.filter(sent_at=now).update(sent_at=row.sent_at)
