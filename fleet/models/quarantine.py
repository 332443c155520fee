"""A volume in quarantine. The row mirrors the volume's own annotation, which is the record."""

from datetime import datetime, timedelta

from django.db import models

from fleet.models.scoped import ClusterObject, Owned, ScopedQuerySet
from reconciler.model.policy import Policy, Scope


class QuarantinedVolume(ClusterObject, Owned):
    claim_name = models.CharField(max_length=253)
    saved_claim = models.JSONField()
    former_policy = models.CharField(max_length=20)
    bytes = models.BigIntegerField(default=0)
    storage_class = models.CharField(max_length=253, blank=True)
    quarantined_at = models.DateTimeField()
    # For a node-local PV, the node whose disk it takes up.
    node = models.CharField(max_length=253, blank=True, default="")
    node_gone = models.BooleanField(default=False)
    # What to look for in the storage system, and whether a provisioner would delete that.
    disk = models.TextField(blank=True, default="")
    provisioned = models.BooleanField(default=False)
    # What is known of why its PVC went, in sentences.
    cause = models.TextField(blank=True, default="")

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="one_row_per_volume")]
        indexes = [models.Index(fields=["quarantined_at", "id"], name="quarantine_by_age")]

    def scopes(self, policy: Policy) -> list[Scope]:
        labels = self.saved_claim.get("metadata", {}).get("labels") or {}
        return policy.scopes_of(self.namespace, self.storage_class, labels)

    def due_under(self, policy: Policy) -> datetime:
        return self.quarantined_at + timedelta(seconds=policy.quarantine_in(*self.scopes(policy)))

    @property
    def purge_destroys(self) -> bool:
        return self.node_gone or self.provisioned or self.former_policy != "Retain"

    @property
    def purge_after(self) -> datetime:
        return self.due_under(self.cluster.policy)


class LeftQuarantine(ClusterObject):
    """A PV that was in quarantine, under the id that it had there, so that old links still lead somewhere."""

    id = models.BigIntegerField(primary_key=True)
    claim_name = models.CharField(max_length=253)
    left_at = models.DateTimeField()

    objects = ScopedQuerySet.as_manager()
