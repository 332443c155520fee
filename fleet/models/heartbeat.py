"""Signs of life from beat and each queue's workers, and the last runs of periodic tasks."""

from django.db import models


class Heartbeat(models.Model):
    name = models.CharField(max_length=40, primary_key=True)
    # When beat last sent a probe or started the periodic task.
    sent_at = models.DateTimeField(null=True, blank=True)
    seen_at = models.DateTimeField(null=True, blank=True)
    # The `sent_at` of the newest probe that a worker answered. Earlier messages have all left the queue.
    drained_to = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name
