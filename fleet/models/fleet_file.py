"""The fleet's configuration file, as it was last applied."""

from django.db import models


class FleetFile(models.Model):
    """One row, from which a cluster that is added or labelled later gets its settings. It holds no secret."""

    content = models.JSONField()
    applied_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"the file applied at {self.applied_at}"
