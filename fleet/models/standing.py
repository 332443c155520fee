"""Approvals given in advance, and the records that Fleetkeeper keeps to act on them safely."""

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
    """An admin's approval, given in advance, of plans that nobody will review one by one.

    It covers either one rule's remedy that loses no data, or the purges of one protection scope. It is kept
    outside the policy, so that no edit of a file or a form can start or widen a standing purge.
    """

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    # The namespace whose admins may give it. Empty is the whole cluster.
    namespace = models.CharField(max_length=63, blank=True)
    # Both are empty for a standing purge.
    rule = models.CharField(max_length=40, blank=True)
    remedy = models.CharField(max_length=40, blank=True)
    # For a standing purge, the scope and quarantine time that the admin confirmed. It ends if a change would
    # let it destroy more, or sooner.
    saved_scope = models.JSONField(null=True, blank=True)
    quarantine_seconds = models.BigIntegerField(default=0)
    # An earlier release numbered standing purges separately. The API still shows that id for those.
    former_id = models.BigIntegerField(null=True, blank=True)

    approver = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    # When its admin was found to have lost the role. Giving the role back does not revive it.
    voided_at = models.DateTimeField(null=True, blank=True)
    # The second admin. Changing what the authority covers makes a new row, which needs confirming again.
    confirmed_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    confirmed_at = models.DateTimeField(null=True, blank=True)
    # True if the fleet's file gave it in an admin's name and they have not confirmed it. They do not count as
    # one of two people until they do.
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
        findings = f"“{catalog.rule_named(self.rule).title}” findings"
        return f"“{self.traits.title}” for {findings} in {self.namespace or 'every namespace'}"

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
        """The state under the cluster's current policy. Only an `active` authority approves anything."""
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
    """A standing authority to purge one scope's PVs once their quarantine is over."""

    objects: ClassVar[NarrowedManager[Self]] = NarrowedManager(Q(rule=""))

    class Meta:
        proxy = True


class PurgeNotice(models.Model):
    """The record that one destination was, or is being, told of PVs that a standing purge will destroy."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    destination = models.CharField(max_length=32)
    # The UIDs of their former PVCs, so that a PV which enters quarantine again is announced again.
    claim_uids = models.JSONField()
    delivered_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"notice of {len(self.claim_uids)} purges"


class SeenInterest(models.Model):
    """A sign that someone wants a quarantined PV's data.

    It is also written to the PV's note, but a freeze may prevent that write.
    """

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    # The UID of the PV's former PVC.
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
