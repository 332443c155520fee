"""The data that quarantine kept from being lost. These rows outlive the PV, so that any period adds up."""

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
    # In UTC, of the read that showed it in quarantine.
    day = models.DateField()
    # A later read showed it bound to a PVC again.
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
