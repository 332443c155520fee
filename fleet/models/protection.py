"""Which PVs are protected, which were destroyed outside a plan, and which may be purged unasked."""

import msgspec
from django.db import models

from fleet.models.mandate import Mandate
from fleet.models.scoped import Owned, ScopedQuerySet
from reconciler.model.policy import Scope


class _VolumeRow(Owned):
    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+", db_index=False)
    # The PV's name and UID.
    volume = models.CharField(max_length=253)
    uid = models.CharField(max_length=64)
    # Of the PVC that it has, or last had.
    namespace = models.CharField(max_length=63, blank=True)
    claim_name = models.CharField(max_length=253)
    claim_uid = models.CharField(max_length=64)
    bytes = models.BigIntegerField(default=0)
    storage_class = models.CharField(max_length=253, blank=True)
    # What is known of why its PVC went, in sentences.
    cause = models.TextField(blank=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.namespace}/{self.claim_name}"


class SeenVolume(_VolumeRow):
    """A PV that has or had a PVC, as of the last read. Once it has gone, nothing else tells of it."""

    # A `reconciler.planner.claims.protection.Cover`, or nothing once its PVC has gone.
    cover = models.CharField(max_length=20, blank=True)
    # A `reconciler.planner.claims.departures.Sighting`.
    sighting = models.TextField()

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="one_sighting_per_volume")]


class Loss(_VolumeRow):
    """A PV that was destroyed outside a plan. It went between the two times."""

    last_seen_at = models.DateTimeField()
    noticed_at = models.DateTimeField()

    objects = ScopedQuerySet.as_manager()

    class Meta:
        # A Recycle PV outlives its data, and may lose that of each PVC in turn.
        constraints = [
            models.UniqueConstraint(fields=["cluster", "uid", "claim_uid"], name="one_loss_per_binding")
        ]
        indexes = [models.Index(fields=["noticed_at", "id"], name="loss_by_age")]


class StandingPurge(Mandate):
    """An admin's approval to purge what one scope has kept for its quarantine time. It is no part of the
    policy, so that no edit of a file or a form can begin or widen it."""

    AUDITED_AS = "standing-purge"
    NOUN = "standing purge"

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="standing_purges")
    namespace = models.CharField(max_length=63, blank=True)
    # As they were when it was typed. It ends when either changes.
    saved_scope = models.JSONField()
    quarantine_seconds = models.BigIntegerField()

    objects = ScopedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"the PVs of {self.scope}"

    @property
    def scope(self) -> Scope:
        return msgspec.convert(self.saved_scope, Scope)

    @property
    def terms(self) -> dict[str, object]:
        return {"scope": self.saved_scope, "quarantine_seconds": self.quarantine_seconds}
