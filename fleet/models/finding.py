"""A stored finding, which keeps its id from one read to the next.

A read that shows a finding unchanged does not write its row. `last_seen` and `reads_seen` are worked out from
the cluster's last read, so fetch findings with `select_related("cluster")`.
"""

from datetime import datetime
from functools import cached_property
from typing import Self

import msgspec
from django.db import models
from django.db.models import Q
from django.utils import timezone

from fleet.models.scoped import ClusterObject, Owned, ScopedQuerySet
from reconciler.model.meta import Ref
from reconciler.planner import catalog, finding
from reconciler.planner.rule import Category, Rule

UNRESOLVED = Q(resolved_at=None)
URGENCY = ("-doomed_bytes", "-blocked_replicas", "-bytes", "-id")
# An index that ends with these columns can tell what is open and visible without reading the wide rows.
_FILTERED = ("namespace", "owner", "dismissed", "snoozed_until", "resolved_at")


class FindingQuerySet(ScopedQuerySet["Finding"]):
    def unresolved(self) -> Self:
        return self.filter(UNRESOLVED)

    def open(self) -> Self:
        return self.unresolved().filter(
            Q(snoozed_until=None) | Q(snoozed_until__lte=timezone.now()), dismissed=False
        )

    def leftovers(self) -> Self:
        """Return the findings about storage that is left over, which are most findings."""
        # Given a plain IN, SQLite takes an index that starts with the rule, and then reads every wide row.
        return self.exclude(~Q(rule__in=catalog.rules_in(Category.LEFTOVER)))

    def snoozed(self) -> Self:
        return self.unresolved().filter(snoozed_until__gt=timezone.now(), dismissed=False)

    def dismissed(self) -> Self:
        return self.unresolved().filter(dismissed=True)

    def resolved(self) -> Self:
        return self.exclude(UNRESOLVED)


class Finding(ClusterObject, Owned):
    rule = models.CharField(max_length=40)
    summary = models.TextField()
    # For a PV, the PVC that it has or last had.
    claim_name = models.CharField(max_length=253, blank=True, default="")
    # Other names that a search finds it by: its workload, pods and PVCs, separated by spaces.
    related_names = models.TextField(blank=True, default="")
    fixable = models.BooleanField(default=False)
    # Separated by spaces. Remedies found in an uploaded dump are left out, since they cannot be planned.
    remedy_names = models.TextField(blank=True)
    node = models.CharField(max_length=253, blank=True)
    bytes = models.BigIntegerField(default=0)
    # Its bytes are on the disk of a node that has left the cluster, so they cost nothing.
    node_gone = models.BooleanField(default=False)
    # Bytes that are still in use although their PVC, PV or namespace is being deleted.
    doomed_bytes = models.BigIntegerField(default=0)
    storage_class = models.CharField(max_length=253, blank=True)
    blocked_replicas = models.PositiveIntegerField(default=0)
    queue = models.CharField(max_length=253, blank=True)
    cpu_millis = models.BigIntegerField(default=0)
    memory_bytes = models.BigIntegerField(default=0)
    gpus = models.BigIntegerField(default=0)

    first_seen = models.DateTimeField()
    reopened_at = models.DateTimeField(null=True, blank=True)
    resolved_at = models.DateTimeField(null=True, blank=True)
    # Set if it ended because its data was destroyed.
    loss = models.ForeignKey("VolumeEnd", models.SET_NULL, null=True, blank=True, related_name="findings")
    # The time and number of the read that began the current unbroken run of reads showing this finding.
    seen_since = models.DateTimeField()
    seen_since_read = models.BigIntegerField(default=0)
    # Null while that run continues. Afterwards, the last time that the finding was seen.
    seen_until = models.DateTimeField(null=True, blank=True)

    # For a PVC: the last pod seen to use it, and when that pod was seen to have gone.
    last_used_by = models.TextField(blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True)

    snoozed_until = models.DateTimeField(null=True, blank=True)
    dismissed = models.BooleanField(default=False)
    quiet_reason = models.TextField(blank=True)

    # `content` is the planner's whole finding. The columns above repeat what lists filter, sort and sum by.
    content_digest = models.CharField(max_length=32, blank=True)
    content = models.JSONField()

    objects = FindingQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "rule", "uid"], name="one_finding_per_object")
        ]
        indexes = [
            models.Index(
                fields=[*URGENCY, "cluster", "rule", "fixable", *_FILTERED],
                condition=UNRESOLVED,
                name="finding_by_urgency",
            ),
            models.Index(
                fields=["cluster", "node", "rule", "fixable", "blocked_replicas", *_FILTERED],
                condition=UNRESOLVED & Q(node__gt=""),
                name="finding_by_node",
            ),
            models.Index(
                fields=["rule", "cluster", "queue", "cpu_millis", "memory_bytes", "gpus", *_FILTERED],
                condition=UNRESOLVED,
                name="finding_by_queue",
            ),
            models.Index(fields=["bytes", "id"], condition=UNRESOLVED, name="finding_by_size"),
            models.Index(fields=["first_seen", "id"], condition=UNRESOLVED, name="finding_by_age"),
            models.Index(fields=["name", "id"], condition=UNRESOLVED, name="finding_by_name"),
            models.Index(fields=["resolved_at", "id"], condition=~UNRESOLVED, name="finding_by_resolution"),
            # Counts and sums of open findings are answered from this alone, without the wide rows.
            models.Index(
                fields=[
                    "cluster",
                    "rule",
                    "storage_class",
                    "fixable",
                    "node_gone",
                    *("owner", "namespace", "dismissed", "snoozed_until", "resolved_at"),
                    "bytes",
                    "blocked_replicas",
                ],
                condition=UNRESOLVED,
                name="finding_totals",
            ),
            models.Index(
                fields=[
                    *("owner", "cluster", "storage_class", "node_gone", "rule"),
                    *("namespace", "dismissed", "snoozed_until", "resolved_at", "bytes", "blocked_replicas"),
                ],
                condition=UNRESOLVED,
                name="finding_by_owner",
            ),
        ]

    @cached_property
    def detail(self) -> finding.Finding:
        return msgspec.convert(self.content, finding.Finding)

    @property
    def title(self) -> str:
        """The name to show. A PV goes by its PVC's name, since its own is usually just a UUID."""
        return f"PV of {self.claim_name}" if self.claim_name else self.name

    @property
    def former_claim(self) -> dict[str, Ref]:
        """The audit data that makes an entry about a PV's finding show in its PVC's history."""
        claim = Ref("PersistentVolumeClaim", self.namespace, self.claim_name, "")
        return {"claim": claim} if self.claim_name else {}

    @property
    def traits(self) -> Rule:
        return catalog.rule_named(self.rule)

    @property
    def state(self) -> str:
        if self.resolved_at:
            return "resolved"
        if self.dismissed:
            return "dismissed"
        return "snoozed" if self.snoozed_until and self.snoozed_until > timezone.now() else "open"

    @property
    def outcome(self) -> str:
        """How the finding ended, or an empty string if it has not."""
        return ("data destroyed" if self.loss_id else "resolved") if self.resolved_at else ""

    @property
    def last_seen(self) -> datetime:
        return self.seen_until or self.cluster.last_read_at or self.seen_since

    @property
    def unbroken(self) -> bool:
        """Whether every read since `seen_since` has shown the finding, and the last read is recent."""
        return self.seen_until is None and self.resolved_at is None and self.cluster.fresh

    @property
    def reads_seen(self) -> int:
        return self.cluster.reads - self.seen_since_read + 1 if self.unbroken else 0

    @property
    def seconds_seen(self) -> float:
        """The seconds from the first read of the unbroken run to its latest read, and not up to now."""
        return (self.last_seen - self.seen_since).total_seconds() if self.unbroken else 0.0
