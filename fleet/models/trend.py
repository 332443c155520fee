"""The totals of a namespace's open findings and bound PVs at the end of a UTC day, or so far today."""

from django.db import models

from fleet.models.scoped import ScopedQuerySet


class DailyTotal(models.Model):
    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+", db_index=False)
    namespace = models.CharField(max_length=63, blank=True)
    day = models.DateField()
    findings = models.PositiveIntegerField(default=0)
    bytes = models.BigIntegerField(default=0)
    blocked_replicas = models.BigIntegerField(default=0)
    # The protected share is `protected_bytes` over `bound_bytes`. Ephemeral PVCs are in neither.
    bound_bytes = models.BigIntegerField(default=0)
    protected_bytes = models.BigIntegerField(default=0)

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "day", "namespace"], name="one_total_per_day")
        ]
        indexes = [
            models.Index(
                fields=["day", "findings", "bytes", "blocked_replicas", "bound_bytes", "protected_bytes"],
                name="total_by_day",
            )
        ]

    def __str__(self) -> str:
        return f"{self.day} {self.namespace}"
