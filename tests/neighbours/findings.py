"""Scans a live cluster for the finding on one object."""

from datetime import UTC, datetime

from reconciler.planner.scan import scan
from reconciler.sources.live import read_snapshot
from tests.lab.objects import uid_of
from tests.reconciler.executor.harness import EAGER


def finding_on(connection, manifest, rule):
    """Return the rule's finding on the object, or None."""
    report = scan(read_snapshot(connection, EAGER), EAGER, datetime.now(UTC), [rule])
    return next((each for each in report.findings if each.object.uid == uid_of(manifest)), None)
