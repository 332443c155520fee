"""For a PVC that stands alone, the rest of the cluster changes no finding."""

import io
import json
from datetime import datetime

from reconciler.model.custom import CustomResource
from reconciler.model.policy import Policy
from reconciler.model.snapshot import COMPLETE, Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.claims.surroundings import stands_alone
from reconciler.planner.scan import scan
from reconciler.sources.dump import read_dump
from tests import builders as b
from tests.reconciler.planner.test_finding_cases import cases


def near(item, claim):
    # PVCs of other namespaces are read wherever one could be a clone.
    anywhere = isinstance(item, CustomResource | Claim)
    named = (item.ref.kind, item.name) in (
        ("Namespace", claim.namespace),
        ("PersistentVolume", claim.spec.volume_name),
    )
    return anywhere or named or item.namespace == claim.namespace


def verdict(objects, claim, now):
    findings = scan(Snapshot(objects, COMPLETE), Policy(), now, ["orphan-claim"]).findings
    ours = [each for each in findings if each.object == claim.ref]
    return [(each.remedies[:1], each.overridable, each.withheld * (not each.remedies)) for each in ours]


def test_in_every_recorded_case():
    judged = 0
    for case in (each.values[0] for each in cases()):
        whole = read_dump([("case.json", io.BytesIO(json.dumps(case["snapshot"]).encode()))])
        now = datetime.fromisoformat(case["at"])
        for claim in whole.all(Claim):
            part = [item for item in whole.objects if near(item, claim)]
            if stands_alone(Snapshot(part, COMPLETE), claim):
                judged += 1
                assert verdict(part, claim, now) == verdict(whole.objects, claim, now), case["name"]
    assert judged > 50


def test_which_pvcs_take_a_wider_read():
    owner = b.claim("owner")
    snapshot = b.snapshot(
        b.claim("plain"),
        b.claim("data-db-0", labels={"app.kubernetes.io/instance": "db"}),
        b.claim("labelled", labels={"app.kubernetes.io/instance": "db"}),
        b.claim("installed", annotations={"meta.helm.sh/release-name": "db"}),
        b.claim("prime-1234"),
        [b.claim("named"), b.pod("user", claims=["named"])],
        [owner, b.claim("owned", owner=owner)],
        b.claim("stray", owner=b.node("unread")),
    )
    alone = {claim.name for claim in snapshot.all(Claim) if stands_alone(snapshot, claim)}
    assert alone == {"plain", "data-db-0", "owned"}
