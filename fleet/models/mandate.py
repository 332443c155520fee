"""What an admin approves ahead of time, for plans that nobody will look at one by one."""

from django.db import models
from django.utils import timezone

from fleet.models.cluster import Cluster
from fleet.models.people import User


class Mandate(models.Model):
    """A model built on this gets its second person, and its end, from services/approvals/mandates.py."""

    # Begins the names of its audit entries, and names it in their text.
    AUDITED_AS = ""
    NOUN = ""

    # Each model declares its cluster, and the namespace whose admins may give it. Empty is the whole cluster.
    cluster: "models.ForeignKey[Cluster, Cluster]"
    namespace: "models.CharField[str, str]"

    approver = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    # When its admin was found to have lost the role. Giving the role back does not revive it.
    voided_at = models.DateTimeField(null=True, blank=True)
    # A second admin. Whoever changes what it covers makes a new row, which nobody has confirmed.
    confirmed_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    confirmed_at = models.DateTimeField(null=True, blank=True)
    # A file named its admin, who has not said so in person. That cannot count as one of two people.
    unsigned = models.BooleanField(default=False)

    class Meta:
        abstract = True

    @property
    def state(self) -> str:
        """Only an `active` one approves anything. It follows the cluster's policy as that is now."""
        if self.voided_at:
            return "void"
        if self.approver.lapsed:
            return "lapsed"
        short_of_two = self.unsigned or self.confirmed_by is None or self.confirmed_by.lapsed
        return "unconfirmed" if self.cluster.policy.second_person and short_of_two else "active"

    @property
    def terms(self) -> dict[str, object]:
        """What it covers, for the audit log."""
        return {}
