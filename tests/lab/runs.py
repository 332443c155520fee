"""What a finished run leaves in the lab."""

from tests.lab import manifests as m


def finished_pod(lab, namespace, name, **fields):
    pod = lab.wait_ready(lab.create(m.pod(namespace, name, **fields)))
    lab.finish_pod(pod)
    return pod


def deletable(lab, namespace, name="scratch", **fields):
    """A PVC and its PV. Its owner has finished, so that `delete` is offered too."""
    claim = lab.bound_claim(namespace, name, owner=finished_pod(lab, namespace, f"made-{name}"), **fields)
    return claim, lab.volume_of(claim)
