"""People and what they may do."""

from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models import Q
from django.utils import timezone


class Role(models.IntegerChoices):
    """Each role includes those below it."""

    VIEWER = 1, "viewer"
    OPERATOR = 2, "operator"
    APPROVER = 3, "approver"
    ADMIN = 4, "admin"


class User(AbstractUser):
    """A person. Users are deactivated and never deleted, since plans and the audit log name them."""

    # When the identity provider last confirmed this person. Null for someone who does not use single sign-on.
    vouched_at = models.DateTimeField(null=True, blank=True)

    @property
    def lapsed(self) -> bool:
        """Whether the identity provider has not confirmed this person for too long.

        Their sessions, tokens and standing approvals then stop working until it confirms them again.
        """
        lasts = timedelta(hours=settings.OIDC_LAPSE_HOURS)
        return bool(lasts and self.vouched_at and self.vouched_at + lasts <= timezone.now())


class Grant(models.Model):
    """A role for the fleet (no cluster), for a cluster (no namespace), or for one namespace in it."""

    user = models.ForeignKey(User, models.CASCADE, related_name="grants")
    role = models.PositiveSmallIntegerField(choices=Role)
    cluster = models.ForeignKey("Cluster", models.CASCADE, null=True, blank=True, related_name="grants")
    namespace = models.CharField(max_length=63, blank=True)
    # Given by the person's OIDC groups, and worked out again whenever the provider is asked.
    from_oidc = models.BooleanField(default=False)

    class Meta:
        constraints = [
            # Without a cluster, such a row would be read as a grant for the whole fleet.
            models.CheckConstraint(
                condition=Q(namespace="") | Q(cluster__isnull=False), name="namespace_needs_cluster"
            )
        ]

    def __str__(self) -> str:
        return f"{self.get_role_display()} of {self.scope}"

    @property
    def scope(self) -> str:
        return "/".join(filter(None, [str(self.cluster or ""), self.namespace])) or "the fleet"
