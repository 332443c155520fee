"""What Fleetkeeper does without being asked each time."""

from django.db import models

from fleet.models.mandate import Mandate
from fleet.models.scoped import ScopedQuerySet
from reconciler.planner import catalog
from reconciler.planner.traits import Traits


class StandingApproval(Mandate):
    """An admin's approval, given ahead of time, of one rule's remedy that loses no data."""

    AUDITED_AS = "standing"
    NOUN = "standing approval"

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="standing_approvals")
    # Empty is every namespace.
    namespace = models.CharField(max_length=63, blank=True)
    rule = models.CharField(max_length=40)
    remedy = models.CharField(max_length=40)

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "namespace", "rule"], name="one_standing_approval")
        ]

    def __str__(self) -> str:
        return f"{self.remedy} for {self.rule} in {self.namespace or 'every namespace'}"

    @property
    def terms(self) -> dict[str, object]:
        return {"rule": self.rule, "remedy": self.remedy}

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
