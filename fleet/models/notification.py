"""The outbox: one line of news for one destination, written in the transaction that made it true."""

from django.db import models
from django.utils import timezone


class Notification(models.Model):
    class Topic(models.TextChoices):
        PLAN_FAILED = "plan-failed", "Plans that failed"
        PLAN_WAITING = "plan-waiting", "Plans that wait for approval"
        FINDING = "finding", "New findings"

    # A hash of the Apprise URL, which holds a credential.
    destination = models.CharField(max_length=32)
    topic = models.CharField(max_length=20, choices=Topic)
    text = models.TextField()
    # The page that it is about.
    path = models.TextField()
    # How many findings or plans the line stands for.
    count = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.text
