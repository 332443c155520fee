"""Notification routes, the outbox, and the record of what each destination has been told."""

from django.db import models
from django.utils import timezone


class Urgency(models.IntegerChoices):
    INFO = 1, "info"
    WARNING = 2, "warning"
    URGENT = 3, "urgent"


class Route(models.Model):
    """A destination, which is sent the notices that meet all of the conditions set here."""

    name = models.CharField(max_length=100, unique=True)
    encrypted_url = models.TextField()
    # A hash of the Apprise URL, which contains a secret. Routes with the same URL share it, and get each
    # message once.
    destination = models.CharField(max_length=32)
    # Such as `Slack`.
    service = models.CharField(max_length=100)
    cluster_labels = models.JSONField(default=dict, blank=True)
    namespaces = models.JSONField(default=list, blank=True)
    owners = models.JSONField(default=list, blank=True)
    # The lowest urgency that is sent to this route.
    urgency = models.PositiveSmallIntegerField(choices=Urgency, default=Urgency.INFO)
    # For a route of the fleet's file: the environment variable that gave its URL.
    url_variable = models.CharField(max_length=200, blank=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Notification(models.Model):
    """One unsent line for one destination, written in the same transaction as the change it reports."""

    destination = models.CharField(max_length=32)
    topic = models.CharField(max_length=20)
    urgency = models.PositiveSmallIntegerField(choices=Urgency, default=Urgency.INFO)
    text = models.TextField()
    # Lines that follow it, such as commands.
    details = models.TextField(blank=True, default="")
    # The page that it is about.
    path = models.TextField()
    # How many findings or plans the line stands for.
    count = models.PositiveIntegerField(default=1)
    # If set, the line is sent in a separate message with this title, which opens an incident or, with `ends`,
    # closes it.
    incident = models.TextField(blank=True)
    ends = models.BooleanField(default=False)
    # The dated clean-up that waits until this has been delivered.
    announces = models.ForeignKey("Plan", models.CASCADE, null=True, blank=True, related_name="undelivered")
    # The notice that standing purges wait for until this has been delivered.
    purge_notice = models.ForeignKey(
        "PurgeNotice", models.SET_NULL, null=True, blank=True, related_name="undelivered"
    )
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.text


class DatedNotice(models.Model):
    """The record that one destination was, or is being, told of a clean-up's date."""

    plan = models.ForeignKey("Plan", models.CASCADE, related_name="+", db_index=False)
    destination = models.CharField(max_length=32)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["plan", "destination"], name="one_dated_notice")]

    def __str__(self) -> str:
        return f"notice of plan {self.plan_id}"


class Alert(models.Model):
    """An open incident that a destination was told of, and so must be told the end of."""

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+", db_index=False)
    destination = models.CharField(max_length=32)
    topic = models.CharField(max_length=20)
    key = models.CharField(max_length=200)
    incident = models.TextField()
    text = models.TextField()
    path = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "topic", "key", "destination"], name="one_alert")
        ]

    def __str__(self) -> str:
        return self.text
