"""An OpenKruise CloneSet, as the last read showed it. Its two API versions give the same columns."""

from django.db import models

from fleet.models.scoped import ClusterObject, ScopedQuerySet


class CloneSet(ClusterObject):
    """A mirrored CloneSet. It has the same id as its `Workload`, which previews and plans use."""

    class Strategy(models.TextChoices):
        RECREATE = "ReCreate", "ReCreate"
        IN_PLACE_IF_POSSIBLE = "InPlaceIfPossible", "InPlaceIfPossible"
        IN_PLACE_ONLY = "InPlaceOnly", "InPlaceOnly"
        ON_DELETE = "OnDelete", "OnDelete"

    class NextUpdate(models.TextChoices):
        DELETES = "deletes", "Deletes PVCs"
        MAY_DELETE = "may-delete", "May delete PVCs"
        WAITS = "waits", "Waits for approval"
        KEEPS = "keeps", "Keeps PVCs"
        NO_PVCS = "no-pvcs", "No PVCs to lose"

    LOSING: tuple[str, ...] = (NextUpdate.DELETES, NextUpdate.MAY_DELETE)

    workload = models.OneToOneField("Workload", models.CASCADE, primary_key=True, related_name="+")

    replicas = models.PositiveIntegerField()
    ready_replicas = models.PositiveIntegerField()
    updated_replicas = models.PositiveIntegerField()
    current_revision = models.CharField(max_length=253, blank=True)
    update_revision = models.CharField(max_length=253, blank=True)

    update_strategy = models.CharField(max_length=20, choices=Strategy)
    # Each is a number or a percentage, as the manifest has it.
    partition = models.CharField(max_length=20)
    max_surge = models.CharField(max_length=20)
    max_unavailable = models.CharField(max_length=20, blank=True)
    paused = models.BooleanField()
    # True if Fleetkeeper paused it, for "Keep PVCs on updates".
    held = models.BooleanField()

    # The `name`, `storage_class` and `bytes` of each of its volumeClaimTemplates.
    claim_templates = models.JSONField(default=list, blank=True)
    reuses_claims = models.BooleanField()
    # What the next change to its pod template does to its PVCs, and why.
    next_update = models.CharField(max_length=20, choices=NextUpdate)
    next_update_reason = models.TextField()
    # The PVCs that such an update could delete, and how much of their data no Retain would keep.
    # Both are null if its PVCs could not be read.
    claims_at_risk = models.PositiveIntegerField(null=True)
    bytes_at_risk = models.BigIntegerField(null=True)

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="one_row_per_clone_set")]
        indexes = [models.Index(fields=["name", "workload"], name="clone_set_by_name")]

    @property
    def loses_pvcs(self) -> bool:
        return self.next_update in self.LOSING

    @property
    def template_names(self) -> str:
        return " ".join(each["name"] for each in self.claim_templates)
