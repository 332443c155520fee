"""The data that quarantine saved. These rows outlive their PVs, so that totals for any period are right."""

from django.db import models

from fleet.models.scoped import Owned, ScopedQuerySet


class Rescue(Owned):
    """A PV that quarantine kept from being destroyed when its PVC was deleted outside a plan."""

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+", db_index=False)
    # The PV's UID, and the PVC that it lost.
    uid = models.CharField(max_length=64)
    namespace = models.CharField(max_length=63, blank=True)
    claim_name = models.CharField(max_length=253)
    claim_uid = models.CharField(max_length=64)
    bytes = models.BigIntegerField(default=0)
    storage_class = models.CharField(max_length=253, blank=True)
    # The UTC date of the read that first showed the PV in quarantine.
    day = models.DateField()
    # True once a later read has shown the PV bound to a PVC again.
    restored = models.BooleanField(default=False)

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "uid", "claim_uid"], name="one_rescue_per_binding")
        ]
        indexes = [
            models.Index(
                fields=["day", "cluster", "namespace", "owner", "restored", "bytes"], name="rescue_by_day"
            )
        ]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.claim_name}"
