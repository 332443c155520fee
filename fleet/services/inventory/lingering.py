"""Keeps a finding open while its object is being deleted, whatever its rule.

Rules skip an object that is Terminating, because no remedy applies to it. But a finalizer may keep the object
for weeks, and the problem is not resolved until it has gone. A finding about the deletion itself is
different. When its rule stops reporting it, for example because the PVs at risk were retained, it has really
ended.
"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from fleet.models import Cluster, Finding
from fleet.services.core import rows
from reconciler.model.phrases import listed, when
from reconciler.model.snapshot import Snapshot
from reconciler.planner import finding as planned
from reconciler.planner.scan import Report

# This key is set in a finding's stored content if the object was already being deleted when the rule reported
# it.
ABOUT_A_DELETION = "about_a_deletion"


def is_being_deleted(snapshot: Snapshot, uid: str) -> bool:
    return (item := snapshot.by_uid.get(uid)) is not None and item.deleting


def among(
    cluster: Cluster, snapshot: Snapshot, report: Report, unreported: Mapping[int, str]
) -> Iterator[planned.Finding]:
    """Yield the unreported findings that must stay open, with their remedies removed.

    `unreported` maps the id of each open finding that the read did not report to its object's UID.
    """
    ids = [pk for pk, uid in unreported.items() if is_being_deleted(snapshot, uid)]
    if not ids:
        return
    counted = {link.object.uid for f in report.findings if f.impact.bytes for link in f.chain}
    counted |= {each.object.uid for each in report.findings if each.impact.bytes}
    excludes = cluster.policy.excludes
    for row in (row for batch in rows.batches(ids) for row in Finding.objects.filter(pk__in=batch)):
        if row.content.get(ABOUT_A_DELETION) or excludes(row.namespace):
            continue
        found, meta = row.detail, snapshot.by_uid[row.uid].metadata
        waits = f", and waits on {listed(meta.finalizers)}" if meta.finalizers else ""
        said = f"{row.ref} was deleted at {when(meta.deletion_timestamp)}{waits}."
        yield replace(
            found,
            remedies=(),
            overridable=(),
            withheld=(f"{said} This finding stays open until the object has gone.",),
            # Only one finding may carry a PV's bytes, or totals would count them twice.
            impact=replace(found.impact, bytes=0) if row.uid in counted else found.impact,
        )
