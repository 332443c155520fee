"""How each PV ended. These rows outlive their plans and cluster, so that totals for any period are right."""

from typing import ClassVar, Self

import yaml
from django.db import models
from django.db.models import Q

from fleet.models.scoped import NarrowedManager, Owned


class VolumeEnd(Owned):
    """The end of one PV's data. Only `services/inventory/ledger.py` writes these rows."""

    class How(models.TextChoices):
        LOST = "lost", "Destroyed outside a plan"
        FREED = "freed", "Freed by a plan"
        CLEANED_UP = "cleaned-up", "Left over, and cleaned up by hand"
        UNEXPLAINED = "unexplained", "Gone in a time that a restored database has no record of"

    how = models.CharField(max_length=20, choices=How, default=How.LOST)
    # None once the cluster has been removed. Only a role on the whole fleet then shows the row.
    cluster = models.ForeignKey("Cluster", models.SET_NULL, null=True, related_name="+", db_index=False)
    cluster_name = models.CharField(max_length=100, default="")
    # The price of a GiB for a month when the cluster was removed. Until then its present prices apply.
    last_price = models.FloatField(null=True, blank=True)
    # Another registration of the cluster may have recorded the same end.
    may_repeat = models.BooleanField(default=False)

    # The PV's name and UID.
    volume = models.CharField(max_length=253)
    uid = models.CharField(max_length=64, db_index=True)
    # The PVC that the PV last had.
    namespace = models.CharField(max_length=63, blank=True)
    claim_name = models.CharField(max_length=253)
    claim_uid = models.CharField(max_length=64)
    bytes = models.BigIntegerField(default=0)
    storage_class = models.CharField(max_length=253, blank=True)
    # What is known of why its PVC went, in sentences.
    cause = models.TextField(blank=True)
    # What to look for in the storage system or its backups, and the PVC's manifest if a note had saved it.
    disk = models.TextField(blank=True, default="")
    saved_claim = models.JSONField(null=True, blank=True)
    # The id of the plan that freed it. This is no foreign key, because old plans are pruned.
    plan_number = models.BigIntegerField(null=True, blank=True)
    # The PV went at some point between these two times.
    last_seen_at = models.DateTimeField()
    noticed_at = models.DateTimeField()

    objects: ClassVar[NarrowedManager[Self]] = NarrowedManager()

    class Meta:
        # A Recycle PV outlives its data, so it can have one end for each PVC that it has had.
        constraints = [
            models.UniqueConstraint(fields=["cluster", "uid", "claim_uid"], name="one_end_per_binding")
        ]
        # The columns after the id let a period be added up without the wide rows.
        indexes = [
            models.Index(
                fields=[
                    *("how", "noticed_at", "id", "cluster", "namespace", "owner", "storage_class"),
                    *("bytes", "last_price", "may_repeat", "uid", "claim_uid"),
                ],
                name="end_by_age",
            )
        ]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.claim_name}"


class Loss(VolumeEnd):
    """A PV that was destroyed outside a plan."""

    objects: ClassVar[NarrowedManager[Self]] = NarrowedManager(Q(how=VolumeEnd.How.LOST))

    class Meta:
        proxy = True

    @property
    def saved_claim_as_yaml(self) -> str:
        return yaml.safe_dump(self.saved_claim, allow_unicode=True)


class Saving(VolumeEnd):
    """A PV whose storage was freed, by a plan or by hand."""

    objects: ClassVar[NarrowedManager[Self]] = NarrowedManager(
        Q(how__in=[VolumeEnd.How.FREED, VolumeEnd.How.CLEANED_UP])
    )

    class Meta:
        proxy = True
