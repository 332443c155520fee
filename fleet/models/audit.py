"""The audit log. It holds names, not foreign keys, so that it outlives users and clusters."""

from django.db import models


class AuditEntry(models.Model):
    at = models.DateTimeField()
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=60)
    # The id decides who may read it: a later cluster may take the same name.
    cluster_id = models.BigIntegerField(null=True)
    cluster_name = models.CharField(max_length=100, blank=True)
    namespace = models.CharField(max_length=63, blank=True)
    target = models.TextField(blank=True)
    plan_id = models.BigIntegerField(null=True)
    summary = models.TextField()
    data = models.JSONField(default=dict)

    def __str__(self) -> str:
        return self.summary
