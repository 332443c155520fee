"""1,000 quarantines in a cluster of 10,000 pods, and a restore that is approved behind them."""

import time
from datetime import datetime

from benchmarks.cleanups import site
from benchmarks.measure import Row

PER_NAMESPACE = 50
SECONDS_EACH = 0.0835


def run(bench):
    pods, namespaces = bench.sized(10_000), bench.sized(20)
    with site(pods, {f"leftovers-{n}": PER_NAMESPACE for n in range(namespaces)}, interval_seconds=60) as at:
        [volume] = at.admin.rows("quarantine/")
        restore = at.admin.post(f"quarantine/{volume['id']}/restore/", {})
        findings = at.findings("leftovers-%")
        assert len(findings) == namespaces * PER_NAMESPACE
        at.used()
        started = time.monotonic()
        at.quarantine(findings)
        answered = time.monotonic() - started
        at.admin.approve(restore)
        [(queued,)] = at.query("SELECT count(*) FROM fleet_plan WHERE state = 'approved' AND rule != ''")
        size, requests = at.used()
        seconds = time.monotonic() - started
        [times] = at.query("SELECT approved_at, started_at FROM fleet_plan WHERE id = ?", restore["id"])
    each = requests / len(findings)
    yield Row(
        f"{len(findings):,} quarantines in one approval, {pods:,} pods",
        f"{each:.1f} requests each, {size / 1e6:.0f} MB in all",
        "under 15 requests each",
        each < 15,
    )
    yield Row(
        "… from the proposal to the read that follows the last",
        f"{seconds:.0f} s, of which {answered:.0f} s to propose and approve",
        f"at most {SECONDS_EACH * len(findings):.0f} s",
        seconds <= SECONDS_EACH * len(findings),
    )
    approved, began = map(datetime.fromisoformat, times)
    waited = (began - approved).total_seconds()
    yield Row(f"A restore, approved behind {queued} of them", f"starts in {waited:.1f} s", "5 s", waited <= 5)
