"""What Fleetkeeper may do without being asked each time."""

from typing import ClassVar, Self

import msgspec
from django.db import models
from django.db.models import Q
from django.utils import timezone

from fleet.models.cluster import Cluster
from fleet.models.people import User
from fleet.models.scoped import NarrowedManager, ScopedQuerySet
from reconciler.model.policy import Scope
from reconciler.planner import catalog
from reconciler.planner.traits import Traits


class StandingAuthority(models.Model):
    """An admin's approval, given ahead of time, of plans that nobody will look at one by one.

    It covers either one rule's remedy that loses no data, or the purges of one protection scope. It is no
    part of the policy, so that no edit of a file or a form can begin or widen a standing purge.
    """

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    # The namespace whose admins may give it. Empty is the whole cluster.
    namespace = models.CharField(max_length=63, blank=True)
    # Both are empty for a standing purge.
    rule = models.CharField(max_length=40, blank=True)
    remedy = models.CharField(max_length=40, blank=True)
    # For a standing purge, as they were when it was typed. It ends when either changes.
    saved_scope = models.JSONField(null=True, blank=True)
    quarantine_seconds = models.BigIntegerField(default=0)
    # The id that the API still shows for a standing purge of a release that numbered those apart.
    former_id = models.BigIntegerField(null=True, blank=True)

    approver = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    # When its admin was found to have lost the role. Giving the role back does not revive it.
    voided_at = models.DateTimeField(null=True, blank=True)
    # A second admin. Whoever changes what it covers makes a new row, which nobody has confirmed.
    confirmed_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    confirmed_at = models.DateTimeField(null=True, blank=True)
    # A file named its admin, who has not said so in person. That cannot count as one of two people.
    unsigned = models.BooleanField(default=False)

    objects: ClassVar[models.Manager[Self]] = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "namespace", "rule"], condition=~Q(rule=""), name="one_standing_approval"
            )
        ]

    def __str__(self) -> str:
        if self.purges:
            return f"the PVs of {self.scope}"
        return f"{self.remedy} for {self.rule} in {self.namespace or 'every namespace'}"

    @property
    def number(self) -> int:
        """Its id in the API and the audit log."""
        return self.former_id or int(self.pk)

    @property
    def purges(self) -> bool:
        return not self.rule

    @property
    def noun(self) -> str:
        return "standing purge" if self.purges else "standing approval"

    @property
    def scope(self) -> Scope:
        return msgspec.convert(self.saved_scope, Scope)

    @property
    def traits(self) -> Traits:
        return catalog.traits_of(self.rule, self.remedy or "purge")

    @property
    def state(self) -> str:
        """Only an `active` one approves anything. It follows the cluster's policy as that is now."""
        if self.voided_at:
            return "void"
        if self.approver.lapsed:
            return "lapsed"
        short_of_two = self.unsigned or self.confirmed_by is None or self.confirmed_by.lapsed
        return "unconfirmed" if self.cluster.policy.second_person and short_of_two else "active"


class StandingApproval(StandingAuthority):
    """A standing authority for one rule's remedy."""

    objects: ClassVar[NarrowedManager[Self]] = NarrowedManager(~Q(rule=""))

    class Meta:
        proxy = True


class StandingPurge(StandingAuthority):
    """A standing authority to purge what one scope has kept for its quarantine time."""

    objects: ClassVar[NarrowedManager[Self]] = NarrowedManager(Q(rule=""))

    class Meta:
        proxy = True


class PurgeNotice(models.Model):
    """The record that one destination was, or is being, told of some PVs that a standing purge will take."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    destination = models.CharField(max_length=32)
    # The UIDs of their former PVCs, so that a PV which enters quarantine again is announced again.
    claim_uids = models.JSONField()
    delivered_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"notice of {len(self.claim_uids)} purges"


class SeenInterest(models.Model):
    """A sign of interest in a quarantined PV. It is kept here too, as a freeze may keep it off the PV."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    # Of the PV's former PVC.
    claim_uid = models.CharField(max_length=64)
    code = models.CharField(max_length=40)
    at = models.DateTimeField()
    text = models.TextField()

    def __str__(self) -> str:
        return self.text


class Cooldown(models.Model):
    """Keeps Fleetkeeper from proposing the same thing after every read."""

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+")
    key = models.CharField(max_length=200)
    until = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "key"], name="one_cooldown")]

    def __str__(self) -> str:
        return self.key
