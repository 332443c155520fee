"""The columns that let one worker at a time take a row as its work. See services/core/leases.py."""

from django.db import models


class Leased(models.Model):
    # When a message was sent that no worker has taken yet.
    woken_at = models.DateTimeField(null=True, blank=True)
    lease_token = models.CharField(max_length=32, blank=True)
    lease_until = models.DateTimeField(null=True, blank=True)

    class Meta:
        abstract = True
