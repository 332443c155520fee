"""The demo's clusters. The first has at least one incident for each rule, among workloads that are fine."""

from datetime import UTC, datetime

import msgspec

from reconciler.executor.manifests import saved_claim
from reconciler.model.storage import RETENTION_ANNOTATION, Retention
from tests.lab import manifests, scenes
from tests.lab.objects import name_of, phase_of, uid_of

# Nothing can be made old on a real API server, so the waits are short instead.
POLICY = {
    "interval_seconds": 5,
    "min_age_seconds": 0,
    "stuck_after_seconds": 0,
    "confirm_seconds": 5,
    "protect": [{"namespaces": ["payments", "billing"]}],
    "storage_prices": {"network": 0.10, "local": 0.17},
}
SHRUNK = {"payments": "ledger", "mail": "outbox"}
TO_QUARANTINE = "export-2025"
DELETED = "billing"


def stage_all(lab):
    for namespace in ("shop", "search", "analytics", "training"):
        lab.add_namespace(namespace)
    healthy_workloads(lab, "shop")
    orphan_claims(lab, "analytics")
    stuck_claim(lab, "analytics")
    released_volume(lab, "analytics")
    stuck_deletion(lab, "analytics")
    unreclaimed_volume(lab)
    leaked_podgroup(lab, "training")
    missing_podgroup(lab, "training")
    rollout_risk(lab, "search")
    lost_volume(lab, "search")
    lifted_pause(lab, "search")
    retained_volume(lab, "analytics")
    deleted_volume(lab, "analytics")
    deleted_namespace(lab, "reviews")
    data_in_quarantine(lab, "search")
    stalled_scale_down(lab, "search")
    sets_to_shrink(lab)
    scenes.blocked_cloneset(lab, "shop", "checkout", 3, node="node-7", size="50Gi")
    scenes.half_unschedulable_cloneset(lab, "shop", "catalog", size="10Gi")


def application(namespace):
    """A database and a web tier, with four PVCs between them."""
    release = {"meta.helm.sh/release-name": namespace, "meta.helm.sh/release-namespace": namespace}
    return [
        manifests.statefulset(namespace, "db", 3, size="200Gi", annotations=release),
        manifests.claim(namespace, "uploads", size="50Gi"),
        manifests.deployment(namespace, "web", 2, claims=["uploads"], annotations=release),
    ]


def stage_applications(lab):
    """The second cluster is healthy, and has the same application three times."""
    made = []
    for namespace in ("shop", "payments", DELETED):
        lab.add_namespace(namespace)
        made += map(lab.create, application(namespace))
    for each in made:
        if each["kind"] != "PersistentVolumeClaim":
            lab.wait_ready(each)


def healthy_workloads(lab, namespace):
    lab.create(manifests.claim(namespace, "product-images", size="100Gi"))
    lab.wait_ready(lab.create(manifests.deployment(namespace, "storefront", 4, claims=["product-images"])))
    lab.wait_ready(lab.create(manifests.statefulset(namespace, "orders-db", 3, size="200Gi")))
    lab.create(manifests.disruption_budget(namespace, "orders-db", maxUnavailable=1))


def orphan_claims(lab, namespace):
    lab.bound_claim(namespace, "scratch", size="500Gi")
    lab.bound_claim(namespace, TO_QUARANTINE, size="250Gi")
    lab.bound_claim(namespace, "legal-hold", size="80Gi", annotations={"helm.sh/resource-policy": "keep"})
    shrunk = lab.wait_ready(lab.create(manifests.statefulset(namespace, "kafka", 4, size="300Gi")))
    lab.wait_ready(lab.patch(shrunk, {"spec": {"replicas": 2}}))


def stuck_claim(lab, namespace):
    claim = lab.bound_claim(namespace, "report-cache", size="40Gi")
    pod = manifests.pod(namespace, "nightly-report", claims=[name_of(claim)], restartPolicy="Never")
    lab.finish_pod(lab.wait_ready(lab.create(pod)))
    lab.delete(claim)


def released_volume(lab, namespace):
    claim = lab.bound_claim(namespace, "old-warehouse", size="1Ti")
    volume = lab.patch(lab.volume_of(claim), {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    lab.delete(claim)
    lab.wait(volume, lambda now: phase_of(now) == "Released")


def stuck_deletion(lab, namespace):
    held = ["snapshot.storage.kubernetes.io/pvc-as-source-protection"]
    lab.delete(lab.bound_claim(namespace, "monthly-reports", size="60Gi", finalizers=held))


def unreclaimed_volume(lab):
    volume = lab.create(manifests.volume("pvc-of-a-ci-runner", size="30Gi", policy="Retain"))
    lab.wait(volume, lambda now: phase_of(now) == "Available")


def leaked_podgroup(lab, namespace):
    owner = lab.wait_ready(lab.create(manifests.cloneset(namespace, "ranker", 0, claim_templates=())))
    held = {"cpu": "64", "memory": "512Gi", "nvidia.com/gpu": "8"}
    name = f"podgroup-{uid_of(owner)}"
    lab.create(manifests.podgroup(namespace, name, owner=owner, queue="research", minResources=held))


def missing_podgroup(lab, namespace):
    lab.create(manifests.group_member(namespace, "finetune-0", "finetune"))


def rollout_risk(lab, namespace):
    paused = {"type": "ReCreate", "paused": True, "maxUnavailable": 1}
    cloneset = manifests.cloneset(namespace, "query-cache", 4, size="120Gi", updateStrategy=paused)
    scenes.change_template(lab, lab.wait_ready(lab.create(cloneset)))


def lifted_pause(lab, namespace):
    kept = {"fleetkeeper.io/hold": "true"}
    lab.wait_ready(lab.create(manifests.cloneset(namespace, "suggest", 2, size="20Gi", annotations=kept)))


def retained_volume(lab, namespace):
    claim = lab.bound_claim(namespace, "dashboards", size="20Gi")
    lab.wait_ready(lab.create(manifests.deployment(namespace, "dashboards", 1, claims=["dashboards"])))
    _retain(lab, claim)


def deleted_volume(lab, namespace):
    claim = lab.bound_claim(namespace, "event-log", size="200Gi")
    lab.wait_ready(lab.create(manifests.deployment(namespace, "event-log", 1, claims=["event-log"])))
    lab.delete(lab.volume_of(claim))


def deleted_namespace(lab, namespace):
    doomed = lab.add_namespace(namespace)
    lab.bound_claim(namespace, "uploads", size="90Gi")
    pod = lab.wait_ready(lab.create(manifests.pod(namespace, "moderator", claims=["uploads"])))
    lab.patch(pod, {"metadata": {"finalizers": ["lab.invalid/drain"]}})
    lab.delete(doomed)


def data_in_quarantine(lab, namespace):
    """A chart is installed again, and comes up empty."""
    earlier = lab.bound_claim(namespace, "data-synonyms-0", size="30Gi")
    _retain(lab, earlier)
    lab.delete(earlier)
    lab.wait_gone(earlier)
    lab.wait_ready(lab.create(manifests.statefulset(namespace, "synonyms", size="30Gi")))


def stalled_scale_down(lab, namespace):
    scenes.half_unschedulable_cloneset(lab, namespace, "spellcheck", size="10Gi")
    # The pool would take the waiting pods as room came free.
    lab.kubectl("cordon", f"--selector=pool={namespace}-spellcheck")
    lab.kubectl("-n", namespace, "scale", "cloneset/spellcheck", "--replicas=10")


def _retain(lab, claim):
    """As an earlier plan would have left its PV."""
    note = Retention(1, "1", datetime.now(UTC), "Delete", uid_of(claim), saved_claim(claim))
    metadata = {"annotations": {RETENTION_ANNOTATION: msgspec.json.encode(note).decode()}}
    lab.patch(
        lab.volume_of(claim), {"metadata": metadata, "spec": {"persistentVolumeReclaimPolicy": "Retain"}}
    )


def sets_to_shrink(lab):
    """Alike, but only the first is protected."""
    for namespace, name in SHRUNK.items():
        lab.add_namespace(namespace)
        lab.wait_ready(lab.create(manifests.cloneset(namespace, name, 3, size="150Gi")))


def lost_volume(lab, namespace):
    """A node is taken away for good, and a StatefulSet's pod waits for the disk that went with it."""
    node = name_of(lab.add_node("node-5"))
    lab.bound_claim(namespace, "data-indexer-0", node=node, size="400Gi", labels={"app": "indexer"})
    indexer = manifests.statefulset(namespace, "indexer", storage_class="local", size="400Gi")
    [pod] = lab.pods_of(lab.wait_ready(lab.create(indexer)))
    lab.remove_node(node)
    lab.delete(pod, grace=0)
    lab.wait(pod, lambda now: uid_of(now) != uid_of(pod) and now["status"].get("conditions"))
