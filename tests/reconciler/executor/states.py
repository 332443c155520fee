"""What tests ask of the lab's objects once a plan has run."""

from reconciler.model.node import OUT_OF_SERVICE_TAINT
from reconciler.model.storage import RETENTION_ANNOTATION
from tests.lab.objects import (
    annotations_of,
    is_ready,
    name_of,
    phase_of,
    uid_of,
)
from tests.lab.standins.cloneset_spec import REVISION
from tests.lab.waiting import eventually


def policy_of(lab, volume):
    return lab.refresh(volume)["spec"]["persistentVolumeReclaimPolicy"]


def _standing(lab, volume):
    """Its phase, its reclaim policy, and whether it has Fleetkeeper's note."""
    now = lab.refresh(volume)
    noted = RETENTION_ANNOTATION in annotations_of(now)
    return phase_of(now), now["spec"]["persistentVolumeReclaimPolicy"], noted


def in_quarantine(lab, volume):
    return _standing(lab, volume) == ("Released", "Retain", True)


def as_before(lab, volume):
    return _standing(lab, volume) == ("Bound", "Delete", False)


def protected(lab, volume):
    return _standing(lab, volume) == ("Bound", "Retain", True)


def let_go(lab, volume):
    now = lab.refresh(volume)
    return now is None or now["spec"]["persistentVolumeReclaimPolicy"] == "Delete"


def fenced(lab, node):
    return any(taint["key"] == OUT_OF_SERVICE_TAINT for taint in lab.refresh(node)["spec"].get("taints", []))


def swapped(lab, claim, volume, earlier):
    pod = eventually(lambda: lab.get("Pod", claim["metadata"]["namespace"], "db-0"))
    lab.wait_ready(pod)
    lab.wait(volume, lambda now: in_quarantine(lab, now))
    return lab.refresh(claim)["spec"]["volumeName"] == name_of(earlier) and as_before(lab, earlier)


def running_elsewhere(lab, namespace, node):
    pods = lab.list("Pod", namespace)
    return sum(is_ready(pod) and pod["spec"]["nodeName"] != name_of(node) for pod in pods)


def updated(lab, cloneset, claims, volumes):
    now = lab.refresh(cloneset)
    revisions = {pod["metadata"]["labels"][REVISION] for pod in lab.pods_of(cloneset)}
    kept = protected if "fleetkeeper.io/hold" in annotations_of(now) else as_before
    return (
        revisions == {now["status"]["updateRevision"]}
        and now["spec"]["updateStrategy"]["paused"]
        and all(uid_of(lab.refresh(claim)) == uid_of(claim) for claim in claims)
        and all(kept(lab, volume) for volume in volumes)
    )


def paused(lab, cloneset):
    return lab.refresh(cloneset)["spec"].get("updateStrategy", {}).get("paused")
