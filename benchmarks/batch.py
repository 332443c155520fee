"""1,000 quarantines in a cluster of 10,000 pods, and a restore that is approved behind the first 200."""

import time
from datetime import datetime

from benchmarks.cleanups import site
from benchmarks.measure import Row

PER_NAMESPACE = 50
PER_CALL = 200


def run(bench):
    pods, namespaces = bench.sized(10_000), bench.sized(20)
    with site(pods, {f"leftovers-{n}": PER_NAMESPACE for n in range(namespaces)}, interval_seconds=60) as at:
        [volume] = at.admin.rows("quarantine/")
        restore = at.admin.post(f"quarantine/{volume['id']}/restore/", {})
        findings = at.findings("leftovers-%")
        assert len(findings) == namespaces * PER_NAMESPACE
        at.used()
        started = time.monotonic()
        at.quarantine(findings[:PER_CALL])
        at.admin.approve(restore)
        [(queued,)] = at.query("SELECT count(*) FROM fleet_plan WHERE state = 'approved' AND rule != ''")
        for first in range(PER_CALL, len(findings), PER_CALL):
            at.quarantine(findings[first : first + PER_CALL])
        size, requests = at.used()
        seconds = time.monotonic() - started
        [times] = at.query("SELECT approved_at, started_at FROM fleet_plan WHERE id = ?", restore["id"])
    yield Row(
        f"{len(findings):,} quarantines, {pods:,} pods",
        f"{size / 1e6:.0f} MB in {requests:,} requests; {seconds:.0f} s",
        "under 500 MB and 10 minutes",
        size < 500e6 and seconds < 600,
    )
    approved, began = map(datetime.fromisoformat, times)
    waited = (began - approved).total_seconds()
    yield Row(f"A restore, approved behind {queued} of them", f"starts in {waited:.1f} s", "5 s", waited <= 5)
