"""Keeps a finding open while its object is being deleted, whatever its rule.

Rules pass over an object that is Terminating, as no remedy applies to it. But a finalizer may hold it for
weeks, and until it has gone nothing is resolved. A finding that was about the deletion itself is different:
when its rule stops reporting it, as after the PVs at risk were retained, it has really ended.
"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from fleet.models import Cluster, Finding
from fleet.services.core import rows
from reconciler.model.phrases import listed, when
from reconciler.model.snapshot import Snapshot
from reconciler.planner import finding as planned
from reconciler.planner.scan import Report

# A key in the stored content of a finding that its rule reported of an object that was being deleted.
ABOUT_A_DELETION = "about_a_deletion"


def is_being_deleted(snapshot: Snapshot, uid: str) -> bool:
    return (item := snapshot.by_uid.get(uid)) is not None and item.deleting


def among(
    cluster: Cluster, snapshot: Snapshot, report: Report, unreported: Mapping[int, str]
) -> Iterator[planned.Finding]:
    """Yield those of the stored findings that must stay open, as they now are.

    `unreported` has the object's UID by the id of each open finding that the read did not report.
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
            withheld=(f"{said} This finding stays open until it has gone.",),
            # Only one finding has the bytes of a PV, so that they can be summed.
            impact=replace(found.impact, bytes=0) if row.uid in counted else found.impact,
        )
