"""A finding, which keeps its identity between reads."""

from functools import cached_property

import msgspec
from django.db import models

from fleet.models.scoped import ClusterObject, ScopedQuerySet
from reconciler.planner import finding


class Finding(ClusterObject):
    rule = models.CharField(max_length=40)
    summary = models.TextField()
    # The planner's finding, whole. The columns below repeat what lists filter, sort and sum.
    content = models.JSONField()
    fixable = models.BooleanField(default=False)
    node = models.CharField(max_length=253, blank=True)
    bytes = models.BigIntegerField(default=0)
    storage_class = models.CharField(max_length=253, blank=True)
    blocked_replicas = models.PositiveIntegerField(default=0)
    queue = models.CharField(max_length=253, blank=True)
    cpu_millis = models.BigIntegerField(default=0)
    memory_bytes = models.BigIntegerField(default=0)
    gpus = models.BigIntegerField(default=0)

    first_seen = models.DateTimeField()
    # The start of the present run of reads that all showed it.
    seen_since = models.DateTimeField()
    resolved_at = models.DateTimeField(null=True, blank=True)

    snoozed_until = models.DateTimeField(null=True, blank=True)
    dismissed = models.BooleanField(default=False)
    quiet_reason = models.TextField(blank=True)

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "rule", "uid"], name="one_finding_per_object")
        ]

    @cached_property
    def detail(self) -> finding.Finding:
        return msgspec.convert(self.content, finding.Finding)
