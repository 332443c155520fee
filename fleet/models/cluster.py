"""A registered cluster: how to reach it, what it allows, and how its last read went."""

import secrets
from typing import Any, Self

import msgspec
from django.conf import settings
from django.db import models
from django.utils import timezone

from fleet.models.credential_state import CredentialState
from fleet.models.people import Role, User
from fleet.models.read_state import ReadState
from reconciler.model.policy import Policy


class Installation(models.Model):
    """A single row with this installation's ID, which tells its notes on PVs from another's."""

    name = models.CharField(max_length=64)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def current(cls) -> str:
        return cls.objects.get_or_create(pk=1, defaults={"name": secrets.token_hex(6)})[0].name


class ClusterQuerySet(models.QuerySet["Cluster"]):
    def visible_to(self, user: User, role: Role = Role.VIEWER) -> Self:
        """Return the clusters on which the user has this role. A namespace's grant counts only as viewer."""
        grants = [g for g in user.grants.all() if g.role >= role and (role == Role.VIEWER or not g.namespace)]
        ids = {grant.cluster_id for grant in grants}
        return self if None in ids else self.filter(pk__in=ids)


class Cluster(ReadState, CredentialState):
    class Source(models.TextChoices):
        INLINE = "inline", "Stored kubeconfig"
        FILE = "file", "Kubeconfig on the server"
        SERVICE_ACCOUNT = "service-account", "The pod's service account"
        UPLOAD = "upload", "Uploaded dump"

    name = models.CharField(max_length=100, unique=True)
    labels = models.JSONField(default=dict, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    source = models.CharField(max_length=20, choices=Source)
    encrypted_kubeconfig = models.TextField(blank=True)
    kubeconfig_path = models.TextField(blank=True)
    context = models.TextField(blank=True)
    server = models.TextField(blank=True)
    # The UID of the kube-system namespace, stored at the first contact.
    identity = models.CharField(max_length=64, blank=True)
    # The installation's ID. It is repeated on every row so that `policy` needs no query.
    installation = models.CharField(max_length=64, default="", editable=False)

    allow_writes = models.BooleanField(default=False)
    # The policy fields that differ from the defaults.
    policy_overrides = models.JSONField(default=dict, blank=True)
    # Why the last attempt to protect the cluster's PVs failed for some of them.
    protection_error = models.TextField(blank=True, default="")
    # Which of Fleetkeeper's admission policies the cluster has, as a `fleet.services.inventory.guards.Check`.
    guards = models.JSONField(default=dict, blank=True, editable=False)

    # Not a column. A pasted kubeconfig while it is being tested, before it is encrypted and saved.
    unsaved_kubeconfig = ""
    # Not a column. True if, after the current read, the history of deleted PVCs is not yet complete, so that
    # standing purges must wait.
    history_lags = False

    objects = ClusterQuerySet.as_manager()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.installation = self.installation or Installation.current()
        super().save(*args, **kwargs)

    @property
    def policy(self) -> Policy:
        policy = msgspec.convert(self.policy_overrides, Policy)
        return policy.of_installation(settings.INSTALLATION or self.installation)

    @property
    def uploaded(self) -> bool:
        return self.source == self.Source.UPLOAD
