"""A deletion that put data in quarantine, as it is reported to people."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from django.db import models
from django.urls import reverse

from fleet.models.scoped import ScopedQuerySet
from reconciler.model.kinds import NAMESPACE_NAME

# How far to widen the audit log's search. A workload may be deleted a while before its PVCs are, and the API
# server's clock may differ from ours.
_MARGIN = timedelta(minutes=10)
# jq conditions for the requests in a cluster's audit log that can delete a namespace's PVCs.
_OF_A_NAMESPACE = '.objectRef.resource == "namespaces" and .verb == "delete"'
_OF_ITS_CONTENTS = (
    '((.verb | startswith("delete")) or ((.verb == "update" or .verb == "patch") and '
    '(.objectRef.resource | endswith("sets")) and .objectRef.subresource != "status"))'
)


class DeletionReport(models.Model):
    """One deletion, which its PVs' `TrackedVolume` rows point to. See `inventory/deletion_reports.py`."""

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+", db_index=False)
    namespace = models.CharField(max_length=63)
    # True for a scale-down, which is announced without urgency and is not on the first page.
    routine = models.BooleanField(default=False)
    namespace_deleted = models.BooleanField(default=False)
    cause = models.TextField()
    # The last read that showed its PVCs untouched, and the first and the last that showed one gone.
    began_after = models.DateTimeField()
    first_seen_at = models.DateTimeField()
    last_seen_at = models.DateTimeField()
    # The earliest time at which one of its PVs is due for a purge.
    purge_after = models.DateTimeField()
    announced_at = models.DateTimeField(null=True, blank=True)
    # When its last PV left quarantine, or someone said that it was intended.
    ended_at = models.DateTimeField(null=True, blank=True)

    objects = ScopedQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["cluster", "ended_at"], name="report_by_end")]

    def __str__(self) -> str:
        return f"deletion in {self.namespace}"

    @property
    def path(self) -> str:
        query = urlencode({"cluster": self.cluster.name, "namespace": self.namespace})
        return f"{reverse('quarantine-list')}?{query}"

    @property
    def audit_filter(self) -> str:
        """Return a jq command that searches the API server's audit log for who made the deletion.

        Anyone who can edit a PV's note can choose the namespace, so return no command if its name is invalid.
        """
        if not NAMESPACE_NAME.fullmatch(self.namespace):
            return ""
        conditions = (
            '.stage == "ResponseComplete"',
            f'.objectRef.namespace == "{self.namespace}"',
            f'.requestReceivedTimestamp >= "{_stamp(self.began_after - _MARGIN)}"',
            f'.requestReceivedTimestamp <= "{_stamp(self.last_seen_at + _MARGIN)}"',
            _OF_A_NAMESPACE if self.namespace_deleted else _OF_ITS_CONTENTS,
        )
        shown = "{time: .requestReceivedTimestamp, user: .user.username, verb, objectRef}"
        return f"jq -c 'select({' and '.join(conditions)}) | {shown}' audit.log"


def _stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
