"""Tokens, sign-in links and password attempts. The secrets that we issue are stored only as hashes."""

from django.db import models
from django.utils import timezone

from fleet.models.people import User


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    # The first characters, so that a person can tell which token a script uses.
    hint = models.CharField(max_length=12)
    read_only = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    last_used_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"{self.name} ({self.hint}…)"

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "active" if self.expires_at > timezone.now() else "expired"


class SignInLink(models.Model):
    """A one-time sign-in link. A person has at most one, and using it deletes it."""

    user = models.OneToOneField(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Sign-in link for {self.user}"


class RefreshToken(models.Model):
    """An OIDC refresh token, for rechecking a person with the identity provider. It is stored encrypted."""

    user = models.OneToOneField(User, models.CASCADE, related_name="+")
    issuer = models.TextField()
    encrypted = models.TextField()
    asked_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Refresh token of {self.user}"


class PasswordThrottle(models.Model):
    """The password tries for one name or address since `started_at`."""

    key = models.CharField(max_length=64, unique=True)
    tries = models.PositiveIntegerField(default=0)
    started_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"{self.tries} tries"
