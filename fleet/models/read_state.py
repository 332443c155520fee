"""How a cluster's last read went and when the next is due. Only the reconcile services write these."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from fleet.models.leased import Leased
from reconciler.model.phrases import not_judged
from reconciler.model.policy import Policy


class Health(models.TextChoices):
    OK = "ok", "Read in full"
    PARTIAL = "partial", "Partly read"
    FAILING = "failing", "Cannot be read"
    STALE = "stale", "Not read lately"
    PENDING = "pending", "Not read yet"
    UPLOADED = "uploaded", "From a file"


class ReadState(Leased):
    last_read_at = models.DateTimeField(null=True, blank=True)
    last_attempt_at = models.DateTimeField(null=True, blank=True)
    # Why the last attempt failed.
    error = models.TextField(blank=True)
    failures = models.PositiveIntegerField(default=0)
    # From the last good read: {"kind", "reason"} for each kind that could not be read, and the number of
    # objects of each kind.
    unread = models.JSONField(default=list, blank=True)
    counts = models.JSONField(default=dict, blank=True)
    # What that read did not judge: the numbers of "young" and "undated" objects and of "skipped" files.
    # "files" has the name and reason of the first skipped ones.
    left_out = models.JSONField(default=dict, blank=True)
    # The number of good reads so far, and how long the last one took.
    reads = models.BigIntegerField(default=0)
    read_seconds = models.FloatField(default=0)
    # Which copy of the database the PVs were last tracked in, to tell when a backup has been restored.
    tracked_in = models.CharField(max_length=20, blank=True, default="")
    # For an uploaded dump, the identity of the cluster that it was taken from, if that is known.
    dump_of = models.CharField(max_length=64, blank=True, default="")
    # By table, a random value that changes with the cluster's rows in it. See `inventory/row_cache.py`.
    stamps = models.JSONField(default=dict, blank=True)

    next_read_at = models.DateTimeField(default=timezone.now)
    # Someone wants a full read now. A read that is already running does not count.
    read_requested = models.BooleanField(default=False)

    class Meta:
        abstract = True

    @property
    def policy(self) -> Policy:
        raise NotImplementedError

    @property
    def uploaded(self) -> bool:
        raise NotImplementedError

    @property
    def fresh(self) -> bool:
        """Whether the last good read is recent enough for the next one to follow it without a gap."""
        allowed = timedelta(seconds=2 * self.policy.interval_seconds + 120)
        return self.last_read_at is not None and timezone.now() - self.last_read_at <= allowed

    @property
    def health(self) -> Health:
        if self.error:
            return Health.FAILING
        if self.last_read_at is None:
            return Health.PENDING
        if not self.uploaded and not self.fresh:
            return Health.STALE
        if self.unread:
            return Health.PARTIAL
        return Health.UPLOADED if self.uploaded else Health.OK

    @property
    def unjudged(self) -> list[str]:
        return not_judged(self.left_out.get("young", 0), self.left_out.get("undated", 0))

    @property
    def problems(self) -> list[str]:
        """The sentences that say why the cluster's findings may be incomplete."""
        if self.error:
            return [self.error]
        gaps = [f"{gap['kind']} could not be read: {gap['reason']}" for gap in self.unread]
        if self.health == Health.STALE:
            return ["A read is overdue. Check that beat and a worker are running.", *gaps]
        return gaps
