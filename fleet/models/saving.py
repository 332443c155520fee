"""Storage that was freed. These rows outlive the plans behind them, so that any period adds up."""

from django.db import models

from fleet.models.scoped import ScopedQuerySet


class _VolumeRow(models.Model):
    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+", db_index=False)
    namespace = models.CharField(max_length=63, blank=True)
    owner = models.CharField(max_length=100, blank=True)
    # The PV's.
    name = models.CharField(max_length=253)
    uid = models.CharField(max_length=64)
    storage_class = models.CharField(max_length=253, blank=True)
    bytes = models.BigIntegerField()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name


class Saving(_VolumeRow):
    freed_at = models.DateTimeField(db_index=True)
    # None where it was cleaned up by hand. No foreign key, as plans are pruned.
    plan_number = models.BigIntegerField(null=True, blank=True)

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="one_saving_per_volume")]


class Leftover(_VolumeRow):
    """A PV that was reported as left over, or was in quarantine, and that still exists."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="one_leftover_per_volume")]
