"""The fleet's configuration file, as it was last applied."""

from django.db import models


class FleetFile(models.Model):
    """A single row, which gives settings to clusters that are added or labelled later. It has no secret."""

    content = models.JSONField()
    applied_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"the file applied at {self.applied_at}"
