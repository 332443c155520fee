"""Brings the lab into the situations that plans start from."""

from tests.lab import manifests as m
from tests.lab.objects import (
    name_of,
    phase_of,
    timestamp,
    uid_of,
)
from tests.reconciler.executor.harness import Crash, MemoryJournal, apply, fix, propose


def carry_out(connection, request):
    progress = apply(connection, propose(connection, request), hurry=5)
    assert progress.state == "succeeded", progress.message


def orphan(lab, namespace, name="scratch", **fields):
    claim = lab.bound_claim(namespace, name, **fields)
    return claim, lab.volume_of(claim)


def running_cloneset(lab, namespace, replicas, **fields):
    cloneset = lab.wait_ready(lab.create(m.cloneset(namespace, "web", replicas, **fields)))
    claims = lab.list("PersistentVolumeClaim", namespace)
    return cloneset, claims, [lab.volume_of(claim) for claim in claims]


def reinstalled(lab, namespace, connection, *, node=None, **fields):
    """A StatefulSet that came up empty: its new PVC and PV, and the earlier PV in quarantine."""
    claim, earlier = orphan(lab, namespace, "data-db-0", node=node)
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    lab.wait_ready(lab.create(m.statefulset(namespace, "db", **fields)))
    claim = lab.refresh(claim)
    return claim, lab.volume_of(claim), earlier


def released(lab, namespace):
    """As a deleted PVC leaves a PV of a Retain class."""
    claim, volume = orphan(lab, namespace)
    lab.patch(volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    lab.delete(claim)
    return lab.wait(volume, lambda now: phase_of(now) == "Released")


def await_deadline(lab, pod):
    lab.wait(pod, lambda now: now["metadata"]["deletionTimestamp"] < timestamp())


def stuck_on_dead_node(lab, namespace):
    node = lab.add_node()
    pod = lab.wait_ready(lab.create(m.pod(namespace, "app", node=name_of(node))))
    lab.kill_node(name_of(node))
    lab.delete(pod)
    await_deadline(lab, pod)
    return node, pod


def replicas_on_dead_node(lab, namespace, *sets):
    """Sets whose pods and local PVs are on one node, which then dies. Returns it, the PVCs and the PVs."""
    others, node = lab.list("Node"), lab.add_node()
    for each in others:
        lab.patch(each, {"spec": {"unschedulable": True}})
    lab.settle()
    for each in [lab.create(each) for each in sets]:
        lab.wait_ready(each)
    assert {pod["spec"]["nodeName"] for pod in lab.list("Pod", namespace)} == {name_of(node)}
    lab.kill_node(name_of(node))
    for each in others:
        lab.patch(each, {"spec": {"unschedulable": None}})
    claims = lab.list("PersistentVolumeClaim", namespace)
    return node, claims, [lab.volume_of(claim) for claim in claims]


def leaked_podgroup(lab, namespace):
    """Of a CloneSet at zero: Volcano itself removes the group of a ReplicaSet."""
    owner = lab.wait_ready(lab.create(m.cloneset(namespace, "old", 0, claim_templates=())))
    return lab.create(m.podgroup(namespace, f"podgroup-{uid_of(owner)}", owner=owner))


def retain_only(connection, plan):
    """Apply a plan's first step, and return the journal from which it could go on."""
    journal = MemoryJournal(after_save=crash_after_first_step)
    apply(
        connection, plan, journal=journal, until=lambda saved: saved.steps and saved.steps[0].state == "done"
    )
    journal.after_save = None
    return journal


def crash_after_first_step(progress, entry):
    if entry and entry.action == "step-ended":
        raise Crash
