"""People and what they may do."""

from django.contrib.auth.models import AbstractUser
from django.db import models


class Role(models.IntegerChoices):
    """Each role includes those below it."""

    VIEWER = 1, "viewer"
    OPERATOR = 2, "operator"
    APPROVER = 3, "approver"
    ADMIN = 4, "admin"


class User(AbstractUser):
    pass


class Grant(models.Model):
    """A role for the fleet (no cluster), for a cluster (no namespace), or for one namespace in it."""

    user = models.ForeignKey(User, models.CASCADE, related_name="grants")
    role = models.PositiveSmallIntegerField(choices=Role)
    cluster = models.ForeignKey("Cluster", models.CASCADE, null=True, blank=True, related_name="grants")
    namespace = models.CharField(max_length=63, blank=True)

    def __str__(self) -> str:
        scope = "/".join(filter(None, [str(self.cluster or ""), self.namespace])) or "the fleet"
        return f"{self.get_role_display()} of {scope}"
