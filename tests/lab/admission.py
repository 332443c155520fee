"""Fleetkeeper's admission policies in the lab. The API server heeds a change up to a second late."""

import contextlib
import json

from tests.lab import manifests
from tests.lab.api import ApiError
from tests.lab.waiting import eventually

NOTE = "fleetkeeper.io/quarantine"
NAMES = {
    "MutatingAdmissionPolicy": "fleetkeeper-retain-new-pvs",
    "ValidatingAdmissionPolicy": "fleetkeeper-keep-pvs",
}


def installed(lab):
    found = (lab.get(kind + part, "", name) for kind, name in NAMES.items() for part in ("", "Binding"))
    return [each for each in found if each]


def provisioned(namespace, name="probe", **fields):
    """A PV as a provisioner makes it, for dry runs only: its PVC is missing, so a stored one is reclaimed."""
    return manifests.volume(name, claimRef={"namespace": namespace, "name": name, "uid": "1"}, **fields)


def note_if_made(lab, volume):
    """Return the note that a PV would be made with, or None. Nothing is stored."""
    made = lab.request("POST", lab.path("PersistentVolume"), volume, dryRun="All")
    return json.loads(made["metadata"].get("annotations", {}).get(NOTE, "null"))


def wait_until_enforced(lab, namespace, **fields):
    eventually(lambda: note_if_made(lab, provisioned(namespace, **fields)), ignoring=(ApiError,))
    with _retained(lab) as volume:
        eventually(lambda: _is_refused(lab, volume))


def install(lab, printed, namespace):
    """Apply what `fleetkeeper guard` printed, and wait until it acts on PVs of the namespace."""
    lab.kubectl("apply", "-f", "-", input=printed)
    wait_until_enforced(lab, namespace)


def uninstall(lab):
    """They act on the whole cluster, so no test may leave them to the next."""
    if found := installed(lab):
        for each in found:
            lab.delete(each)
        wait_until_not_enforced(lab)


def wait_until_not_enforced(lab):
    with _retained(lab) as volume:
        eventually(lambda: not _is_refused(lab, volume))


@contextlib.contextmanager
def _retained(lab):
    volume = lab.create(manifests.volume("admission-probe", policy="Retain", annotations={NOTE: "{}"}))
    try:
        yield volume
    finally:
        lab.patch(volume, {"metadata": {"annotations": {NOTE: None}}})
        lab.delete(volume)
        lab.wait_gone(volume)


def _is_refused(lab, volume):
    try:
        lab.request("DELETE", lab.path_of(volume), {"dryRun": ["All"]})
    except ApiError as error:
        assert error.status == 403, error
        return True
    return False
