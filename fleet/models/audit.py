"""The audit log. It stores names and not foreign keys, so that it outlives users and clusters."""

import hashlib
import json
from datetime import UTC
from typing import Any

from django.db import models

from fleet.models.scoped import ScopedQuerySet

GENESIS = "0" * 64


class AuditEntry(models.Model):
    """One entry. Only `services.core.audit` writes these, and triggers refuse any change or removal."""

    # Counted up from 1 with no gaps, under the chain's lock.
    id = models.BigIntegerField(primary_key=True)
    # The version of the format: which fields the hash covers, and how they are serialized.
    format = models.PositiveSmallIntegerField(default=1)
    at = models.DateTimeField(db_index=True)
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=60)
    # Access goes by the cluster's id, because a later cluster may take the same name.
    cluster_id = models.BigIntegerField(null=True)
    cluster_name = models.CharField(max_length=100, blank=True)
    namespace = models.CharField(max_length=63, blank=True)
    target = models.TextField(blank=True)
    plan_id = models.BigIntegerField(null=True, db_index=True)
    summary = models.TextField()
    data = models.JSONField(default=dict)
    previous_hash = models.CharField(max_length=64)
    hash = models.CharField(max_length=64)

    objects = ScopedQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        # In each index the id follows the filtered column, so that the newest matches are found without a
        # sort.
        indexes = [
            models.Index(fields=["cluster_id", "id", "at", "actor", "action"], name="audit_by_cluster"),
            models.Index(fields=["cluster_name", "id", "cluster_id"], name="audit_by_cluster_name"),
            models.Index(fields=["namespace", "id", "cluster_id"], name="audit_by_namespace"),
            models.Index(fields=["actor", "id", "action", "cluster_id"], name="audit_by_actor"),
            models.Index(fields=["action", "id", "actor", "cluster_id"], name="audit_by_action"),
        ]

    def __str__(self) -> str:
        return self.summary

    def content(self) -> dict[str, Any]:
        """Return the fields that the hash covers. Exports have the same, so anyone can verify them."""
        return {
            "id": self.id,
            "format": self.format,
            "at": self.at.astimezone(UTC).isoformat(timespec="microseconds"),
            "actor": self.actor,
            "action": self.action,
            "cluster_id": self.cluster_id,
            "cluster_name": self.cluster_name,
            "namespace": self.namespace,
            "target": self.target,
            "plan_id": self.plan_id,
            "summary": self.summary,
            "data": self.data,
            "previous_hash": self.previous_hash,
        }

    def expected_hash(self) -> str:
        canonical = json.dumps(self.content(), sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(canonical.encode()).hexdigest()


class AuditMention(models.Model):
    """An index of the objects that entries mention besides their target. No hash covers it."""

    entry_id = models.BigIntegerField()
    plan_id = models.BigIntegerField(null=True)
    # These three are an `audit_mentions.Mention`.
    namespace = models.CharField(max_length=63, blank=True)
    name = models.CharField(max_length=253)
    via = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["name", "namespace", "plan_id"], name="mention_by_name")]

    def __str__(self) -> str:
        return f"{self.name} in entry {self.entry_id}"


class AuditHead(models.Model):
    """A single row with the log's length and last hash.

    Writers lock this row and continue from it, so entries that were cut off the end leave a visible gap.
    """

    length = models.BigIntegerField(default=0)
    hash = models.CharField(max_length=64, default=GENESIS)

    def __str__(self) -> str:
        return self.hash
