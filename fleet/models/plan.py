"""A plan: what was proposed, who approved it, and how far it has come. Its object is the request's target."""

from functools import cached_property

import msgspec
from django.db import models
from django.utils import timezone

from fleet.models.people import User
from fleet.models.scoped import ClusterObject, ScopedQuerySet
from reconciler.executor.progress import Progress
from reconciler.planner import plan


class Plan(ClusterObject):
    class State(models.TextChoices):
        PROPOSED = "proposed"
        APPROVED = "approved"
        APPLYING = "applying"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        STALE = "stale"
        REJECTED = "rejected"
        EXPIRED = "expired"
        CANCELLED = "cancelled"

    finding = models.ForeignKey("Finding", models.SET_NULL, null=True, blank=True, related_name="plans")
    # The remedy's name, or the request's action: scale, restore, purge and so on.
    action = models.CharField(max_length=40)
    summary = models.TextField()
    content = models.JSONField()
    digest = models.CharField(max_length=64)
    state = models.CharField(max_length=12, choices=State, default=State.PROPOSED)
    saved_progress = models.JSONField(default=dict, blank=True)
    # Why it ended as it did, or what it waits for.
    message = models.TextField(blank=True)

    # None where Fleetkeeper proposed it by itself.
    requested_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    approved_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    approved_at = models.DateTimeField(null=True, blank=True)
    finished_at = models.DateTimeField(null=True, blank=True)

    objects = ScopedQuerySet.as_manager()

    @cached_property
    def detail(self) -> plan.Plan:
        return msgspec.convert(self.content, plan.Plan)

    @property
    def progress(self) -> Progress:
        return msgspec.convert(self.saved_progress, Progress)
