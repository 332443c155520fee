"""The state behind the approval checks: the fleet's freeze, and each cluster's breaker."""

from django.db import models


class Freeze(models.Model):
    """A single row. It is also the lock that makes approvals and freezes happen one at a time."""

    since = models.DateTimeField(null=True, blank=True)
    by = models.CharField(max_length=200, blank=True)
    reason = models.TextField(blank=True)

    def __str__(self) -> str:
        if not self.since:
            return "The fleet is not frozen."
        return f"{self.by} froze the fleet" + (f": {self.reason}" if self.reason else ".")


class Breaker(models.Model):
    cluster = models.OneToOneField("Cluster", models.CASCADE, primary_key=True, related_name="breaker")
    tripped_at = models.DateTimeField(null=True, blank=True)
    reason = models.TextField(blank=True)
    # Why it tripped: the rules that found too much, and "nodes" if too many nodes were lost. Empty if
    # unknown.
    causes = models.JSONField(default=list, blank=True)
    # Whatever seemed gone before this time has been reviewed by an admin, and does not count again.
    reset_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.reason


class NodeCensus(models.Model):
    """Which nodes a cluster had, since a deleted node leaves no trace in the next read."""

    cluster = models.OneToOneField("Cluster", models.CASCADE, primary_key=True, related_name="+")
    ready = models.JSONField(default=list)
    # By node name, the Unix time at which the node was first seen missing or not Ready.
    lost = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"{len(self.ready)} nodes Ready"
