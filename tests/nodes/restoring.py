"""Applications on real nodes, judged by what their containers read."""

import subprocess

from tests.fleet.cli.running import FLEETKEEPER
from tests.lab.objects import is_deleted, name_of
from tests.lab.waiting import eventually

PODS = 5


def fleetkeeper(lab, *words):
    """Run the command with a kubeconfig alone, and return what it printed."""
    done = subprocess.run(
        [FLEETKEEPER, *words, f"--kubeconfig={lab.kubeconfig}"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def mounts(lab, namespace):
    """Return each pod of `shop`, once they are all there, with each of its volumes and that one's PVC."""

    def all_there():
        pods = [pod for pod in lab.list("Pod", namespace) if not is_deleted(pod)]
        return pods if len(pods) == PODS else None

    return [
        (pod, volume["name"], volume["persistentVolumeClaim"]["claimName"])
        for pod in eventually(all_there, 240)
        for volume in pod["spec"]["volumes"]
        if "persistentVolumeClaim" in volume
    ]


def fill(lab, namespace):
    """Have each pod write its PVCs' names on them, and return what was written."""
    for pod, volume, claim in mounts(lab, namespace):
        lab.write(pod, f"bytes of {claim}", volume)
    return contents(lab, namespace)


def contents(lab, namespace):
    return {claim: lab.read(pod, volume) for pod, volume, claim in mounts(lab, namespace)}


def delete_namespace(lab, namespace):
    doomed = lab.get("Namespace", "", namespace)
    lab.delete(doomed)
    lab.wait_gone(doomed)
    eventually(
        lambda: all(
            each["status"]["phase"] == "Released"
            for each in lab.list("PersistentVolume")
            if each["spec"].get("claimRef", {}).get("namespace") == name_of(doomed)
        )
    )
