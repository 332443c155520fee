"""What Fleetkeeper does without being asked each time."""

from django.db import models
from django.utils import timezone

from fleet.models.people import User
from fleet.models.scoped import ScopedQuerySet
from reconciler.planner import catalog
from reconciler.planner.traits import Traits


class StandingApproval(models.Model):
    """An admin's approval, given ahead of time, of one rule's remedy that loses no data."""

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="standing_approvals")
    # Empty is every namespace.
    namespace = models.CharField(max_length=63, blank=True)
    rule = models.CharField(max_length=40)
    remedy = models.CharField(max_length=40)
    approver = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    # When its admin was found to have lost the role. Giving the role back does not revive it.
    voided_at = models.DateTimeField(null=True, blank=True)

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "namespace", "rule"], name="one_standing_approval")
        ]

    def __str__(self) -> str:
        return f"{self.remedy} for {self.rule} in {self.namespace or 'every namespace'}"

    @property
    def traits(self) -> Traits:
        return catalog.traits_of(self.rule, self.remedy)


class Cooldown(models.Model):
    """Keeps Fleetkeeper from proposing the same thing after every read."""

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+")
    key = models.CharField(max_length=200)
    until = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "key"], name="one_cooldown")]

    def __str__(self) -> str:
        return self.key
