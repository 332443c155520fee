"""Each PV as the last read showed it. Only the PV tracker, in `services/inventory`, makes these rows."""

from datetime import datetime, timedelta
from typing import Any, ClassVar, Self

from django.db import models
from django.db.models import Q

from fleet.models.scoped import ClusterObject, NarrowedManager, Owned, ScopedQuerySet
from reconciler.model.policy import Policy, Scope


class TrackedVolume(ClusterObject, Owned):
    """A PV. Its `namespace` and the `claim_` columns are those of the PVC that it has, or last had.

    The row of a PV that was ever in quarantine outlives it for a while, so that links still lead somewhere.
    """

    class Leftover(models.TextChoices):
        REPORTED = "reported", "A finding reported it as left over"
        FINISHED = "finished", "A finding showed that its data is finished with"

    class Departure(models.TextChoices):
        PLAN = "plan", "A plan deleted its PVC"
        NAMESPACE = "namespace", "Its namespace was deleted"
        SCALE_DOWN = "scale-down", "Its set was scaled down, and still has replicas"
        OTHER = "other", "Its PVC went some other way"

    claim_name = models.CharField(max_length=253)
    claim_uid = models.CharField(max_length=64, blank=True, default="")
    bytes = models.BigIntegerField(default=0)
    storage_class = models.CharField(max_length=253, blank=True)
    # What happens to the data if the PVC is deleted, as a `reconciler.planner.claims.protection.Cover`. Empty
    # while the PV has no PVC.
    cover = models.CharField(max_length=20, blank=True, default="")
    # What was last seen of the PVC and its workload, as a `reconciler.planner.claims.departures.Sighting` in
    # JSON.
    sighting = models.TextField(default="{}")
    # What is known of why its PVC went, in sentences.
    cause = models.TextField(blank=True, default="")
    # The kind of that cause, and the last read that showed the PVC untouched.
    departure = models.CharField(max_length=10, choices=Departure, blank=True, default="")
    going_after = models.DateTimeField(null=True, blank=True)
    # The deletion that people were told of. The tracker leaves this column alone.
    report = models.ForeignKey("DeletionReport", models.SET_NULL, null=True, blank=True, related_name="+")
    # The disk's id, for finding it in the storage system.
    disk = models.TextField(blank=True, default="")
    # Where its data is, in the form that `services/inventory/shared_disks.py` searches.
    place = models.TextField(blank=True, default="")
    # In that form too, the path that a CSI driver which Fleetkeeper does not know gives in its attributes.
    address = models.TextField(blank=True, default="")
    # Disks of one name are different disks if both have a location, and those differ.
    location = models.TextField(blank=True, default="")
    leftover = models.CharField(max_length=10, choices=Leftover, blank=True, default="")
    # Where the owner came from, as in `reconciler.model.owners.Ownership`. Each value is kept after its label
    # has gone.
    by_object = models.CharField(max_length=100, blank=True, default="")
    by_workload = models.CharField(max_length=100, blank=True, default="")
    by_namespace = models.CharField(max_length=100, blank=True, default="")

    # These are set only in quarantine. They copy the PV's own note, which is the source of truth.
    quarantined_at = models.DateTimeField(null=True, blank=True)
    saved_claim = models.JSONField(null=True, blank=True)
    former_policy = models.CharField(max_length=20)
    # For a node-local PV, the node whose disk it takes up.
    node = models.CharField(max_length=253, blank=True, default="")
    node_gone = models.BooleanField(default=False)
    # Whether a provisioner would delete its disk.
    provisioned = models.BooleanField(default=False)
    # The name of the first PV that the same deletion released. It is empty while this PV is being restored.
    deletion = models.CharField(max_length=253, blank=True, default="")
    # The id of the restore that deleted its PVC to make room for an earlier PV.
    swapped_out_by = models.CharField(max_length=100, blank=True, default="")
    # When a read first showed the PV deleted from the cluster. Only its disk and its `SavedVolume` are left.
    object_deleted_at = models.DateTimeField(null=True, blank=True)

    # The first read that showed it out of quarantine, and the first that showed it gone.
    left_quarantine_at = models.DateTimeField(null=True, blank=True)
    gone_at = models.DateTimeField(null=True, blank=True)

    objects: ClassVar[NarrowedManager[Self]] = NarrowedManager(Q(gone_at=None))
    including_gone = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["uid", "cluster"], condition=Q(gone_at=None), name="one_row_per_existing_volume"
            )
        ]
        indexes = [
            models.Index(fields=["quarantined_at", "id"], name="quarantine_by_age"),
            models.Index(fields=["-bytes", "id"], condition=Q(gone_at=None), name="volume_by_size"),
            # The first page's totals are answered from these alone, in the order of their groups.
            models.Index(
                fields=["cluster", "namespace", "cover", "owner", "bytes", "gone_at"],
                condition=Q(gone_at=None, cover__gt=""),
                name="bound_totals",
            ),
            models.Index(
                fields=[
                    "cluster",
                    "storage_class",
                    "node_gone",
                    "namespace",
                    "owner",
                    "bytes",
                    "quarantined_at",
                ],
                condition=Q(quarantined_at__isnull=False),
                name="quarantine_by_price",
            ),
            models.Index(
                fields=[
                    "owner",
                    "cluster",
                    "storage_class",
                    "node_gone",
                    "namespace",
                    "bytes",
                    "quarantined_at",
                ],
                condition=Q(quarantined_at__isnull=False),
                name="quarantine_by_owner",
            ),
            models.Index(
                fields=["deletion", "cluster", "namespace", "quarantined_at"],
                condition=Q(quarantined_at__isnull=False),
                name="quarantine_by_deletion",
            ),
            models.Index(fields=["disk"], name="volume_by_disk"),
            models.Index(fields=["place"], name="volume_by_place"),
            models.Index(fields=["address"], name="volume_by_address"),
        ]


class QuarantinedVolume(TrackedVolume):
    """A PV that Fleetkeeper kept when its PVC was deleted."""

    quarantined_at: datetime
    saved_claim: dict[str, Any]

    objects: ClassVar[NarrowedManager[Self]] = NarrowedManager(Q(quarantined_at__isnull=False))

    class Meta:
        proxy = True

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


class SavedVolume(models.Model):
    """The manifest of a PV that has Fleetkeeper's note, from which a restore can recreate the PV."""

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+", db_index=False)
    uid = models.CharField(max_length=64)
    resource_version = models.CharField(max_length=64)
    # A `reconciler.model.storage.Volume` as JSON, which contains no secret. Once the PV is deleted, this is
    # its outline, as in `reconciler.model.deleted_volumes`.
    outline = models.TextField()
    # The whole spec. It is encrypted because mount options and a driver's attributes may contain a password.
    encrypted_manifest = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="one_saved_volume")]

    def __str__(self) -> str:
        return self.uid
