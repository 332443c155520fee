"""When a cluster's credentials expire, and whether they are renewed automatically."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from reconciler.model.phrases import when

WARN_AHEAD = timedelta(days=7)


class CredentialState(models.Model):
    # Null if the credentials never expire, or do not say when.
    credentials_end_at = models.DateTimeField(null=True, blank=True)
    # Whether they are renewed automatically. Null until that is known.
    credentials_renew = models.BooleanField(null=True, blank=True)
    # NAMESPACE/NAME of the service account, for a token that a TokenRequest could renew.
    credentials_account = models.TextField(blank=True, default="")
    # The original token's lifetime. Each renewal asks for this, even if the last one was granted less.
    credentials_life_seconds = models.BigIntegerField(null=True, blank=True)
    # Why the last renewal failed.
    credentials_problem = models.TextField(blank=True, default="")
    # When a worker should next check the credentials. Null for a cluster that has none.
    credentials_check_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        abstract = True

    @property
    def credentials_ended(self) -> bool:
        return self.credentials_end_at is not None and self.credentials_end_at <= timezone.now()

    @property
    def credentials_warning(self) -> str:
        """Return a warning if the credentials have expired, or will within a week without renewal."""
        ends, now = self.credentials_end_at, timezone.now()
        advice = f"Run `fleetkeeper connect {self}` to replace them."
        if self.credentials_ended:
            return f"The credentials ended at {when(ends)}, so nothing is read or protected. {advice}"
        if ends and ends <= now + WARN_AHEAD and self.credentials_renew is False:
            return f"The credentials end at {when(ends)}, and do not renew themselves. {advice}"
        return ""
