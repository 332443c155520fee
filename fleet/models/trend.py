"""What a namespace's open findings came to at the end of a day (UTC), or so far today."""

from django.db import models

from fleet.models.scoped import ScopedQuerySet


class DailyTotal(models.Model):
    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+", db_index=False)
    namespace = models.CharField(max_length=63, blank=True)
    day = models.DateField()
    findings = models.PositiveIntegerField(default=0)
    bytes = models.BigIntegerField(default=0)
    blocked_replicas = models.BigIntegerField(default=0)

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "day", "namespace"], name="one_total_per_day")
        ]
        indexes = [models.Index(fields=["day", "findings", "bytes", "blocked_replicas"], name="total_by_day")]

    def __str__(self) -> str:
        return f"{self.day} {self.namespace}"
