"""One staged situation for each kind of plan: the request, and what must hold once it has succeeded."""

from collections.abc import Callable
from dataclasses import dataclass

from reconciler.model.node import OUT_OF_SERVICE_TAINT
from reconciler.model.storage import RETENTION_ANNOTATION
from reconciler.planner.request import HoldUpdates, LiftHold, Purge, Request, Restore, Scale, Tidy, Unfence
from tests.lab import manifests as m
from tests.lab.objects import (
    annotations_of,
    claims_of,
    is_deleted,
    is_owned_by,
    is_ready,
    name_of,
    phase_of,
    timestamp,
    uid_of,
)
from tests.lab.runs import deletable, finished_pod
from tests.lab.scenes import blocked_cloneset, change_template
from tests.lab.standins.cloneset_spec import REVISION
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import Crash, MemoryJournal, apply, fix, propose, ref_of

SCENES = {}


@dataclass
class Scene:
    request: Request
    achieved: Callable[[], bool]
    # The volumes whose data the approver gave up.
    given_up: tuple[str, ...] = ()


def scene(stage):
    SCENES[stage.__name__] = stage
    return stage


def policy_of(lab, volume):
    return lab.refresh(volume)["spec"]["persistentVolumeReclaimPolicy"]


def in_quarantine(lab, volume):
    now = lab.refresh(volume)
    noted = RETENTION_ANNOTATION in annotations_of(now)
    return noted and (phase_of(now), policy_of(lab, now)) == ("Released", "Retain")


def as_before(lab, volume):
    now = lab.refresh(volume)
    noted = RETENTION_ANNOTATION in annotations_of(now)
    return not noted and (phase_of(now), policy_of(lab, now)) == ("Bound", "Delete")


def protected(lab, volume):
    now = lab.refresh(volume)
    noted = RETENTION_ANNOTATION in annotations_of(now)
    return noted and (phase_of(now), policy_of(lab, now)) == ("Bound", "Retain")


def let_go(lab, volume):
    now = lab.refresh(volume)
    return now is None or now["spec"]["persistentVolumeReclaimPolicy"] == "Delete"


def fenced(lab, node):
    return any(taint["key"] == OUT_OF_SERVICE_TAINT for taint in lab.refresh(node)["spec"].get("taints", []))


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


@scene
def quarantine(lab, namespace, connection):
    claim, volume = orphan(lab, namespace)
    return Scene(
        fix(claim, "orphan-claim", "quarantine"),
        lambda: not lab.refresh(claim) and in_quarantine(lab, volume),
    )


@scene
def delete_claim(lab, namespace, connection):
    claim, volume = deletable(lab, namespace)
    return Scene(
        fix(claim, "orphan-claim", "delete"),
        lambda: not lab.refresh(claim) and let_go(lab, volume),
        (name_of(volume),),
    )


@scene
def finished_run(lab, namespace, connection):
    """Its finished pod still names the scratch PVC."""
    claim, volume = deletable(lab, namespace)
    step = finished_pod(lab, namespace, "step", claims=["scratch"])
    return Scene(
        fix(claim, "orphan-claim", "quarantine"),
        lambda: not lab.refresh(step) and not lab.refresh(claim) and in_quarantine(lab, volume),
    )


@scene
def finished_owner(lab, namespace, connection):
    """The garbage collector deletes the PVC with the pod that the plan removes."""
    claim, volume = orphan(lab, namespace)
    pod = finished_pod(lab, namespace, "driver", claims=["scratch"])
    lab.patch(claim, {"metadata": {"ownerReferences": [m.owner_reference(pod)]}})
    return Scene(
        fix(claim, "orphan-claim", "delete"),
        lambda: not lab.refresh(pod) and not lab.refresh(claim) and let_go(lab, volume),
        (name_of(volume),),
    )


@scene
def restore(lab, namespace, connection):
    claim, volume = orphan(lab, namespace, labels={"team": "shop"})
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))

    def achieved():
        back = lab.refresh(claim)
        same = (back["spec"]["volumeName"], back["metadata"]["labels"]) == (name_of(volume), {"team": "shop"})
        return same and phase_of(back) == "Bound" and as_before(lab, volume)

    return Scene(Restore(ref_of(volume)), achieved)


@scene
def purge(lab, namespace, connection):
    claim, volume = orphan(lab, namespace)
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    return Scene(Purge(ref_of(volume)), lambda: let_go(lab, volume), (name_of(volume),))


def reinstalled(lab, namespace, connection, *, node=None, **fields):
    """A StatefulSet that came up empty: its new PVC and PV, and the earlier PV in quarantine."""
    claim, earlier = orphan(lab, namespace, "data-db-0", node=node)
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    lab.wait_ready(lab.create(m.statefulset(namespace, "db", **fields)))
    claim = lab.refresh(claim)
    return claim, lab.volume_of(claim), earlier


def swapped(lab, claim, volume, earlier):
    pod = eventually(lambda: lab.get("Pod", claim["metadata"]["namespace"], "db-0"))
    lab.wait_ready(pod)
    lab.wait(volume, lambda now: in_quarantine(lab, now))
    return lab.refresh(claim)["spec"]["volumeName"] == name_of(earlier) and as_before(lab, earlier)


@scene
def replace(lab, namespace, connection):
    claim, volume, earlier = reinstalled(lab, namespace, connection)
    return Scene(Restore(ref_of(earlier), replace=True), lambda: swapped(lab, claim, volume, earlier))


@scene
def retain_deleted_claim(lab, namespace, connection):
    claim, volume = orphan(lab, namespace)
    lab.wait_ready(lab.create(m.pod(namespace, "app", claims=["scratch"])))
    lab.delete(claim)
    return Scene(fix(claim, "stuck-claim", "retain-volumes"), lambda: policy_of(lab, volume) == "Retain")


def released(lab, namespace):
    """As a deleted PVC leaves a PV of a Retain class."""
    claim, volume = orphan(lab, namespace)
    lab.patch(volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    lab.delete(claim)
    return lab.wait(volume, lambda now: phase_of(now) == "Released")


@scene
def adopt(lab, namespace, connection):
    volume = released(lab, namespace)
    return Scene(fix(volume, "released-volume", "quarantine"), lambda: in_quarantine(lab, volume))


@scene
def purge_retain_class(lab, namespace, connection):
    volume = released(lab, namespace)
    carry_out(connection, fix(volume, "released-volume", "quarantine"))

    def achieved():
        lab.wait_gone(volume)
        return lab.destroyed_volumes == [name_of(volume)]

    return Scene(Purge(ref_of(volume)), achieved, (name_of(volume),))


@scene
def detach_claims(lab, namespace, connection):
    cloneset, pod = blocked_cloneset(lab, namespace, claim_templates=("data", "logs"))
    claims = [lab.get("PersistentVolumeClaim", namespace, name) for name in claims_of(pod)]
    await_deadline(lab, pod)

    def achieved():
        intact = all(uid_of(lab.refresh(claim)) == uid_of(claim) for claim in claims)
        owned = any(is_owned_by(lab.refresh(claim), cloneset) for claim in claims)
        return intact and not owned and sum(not is_deleted(each) for each in lab.pods_of(cloneset)) == 2

    return Scene(fix(pod, "stuck-pod", "detach-claims"), achieved)


def await_deadline(lab, pod):
    lab.wait(pod, lambda now: now["metadata"]["deletionTimestamp"] < timestamp())


def stuck_on_dead_node(lab, namespace):
    node = lab.add_node()
    pod = lab.wait_ready(lab.create(m.pod(namespace, "app", node=name_of(node))))
    lab.kill_node(name_of(node))
    lab.delete(pod)
    await_deadline(lab, pod)
    return node, pod


@scene
def fence(lab, namespace, connection):
    node, pod = stuck_on_dead_node(lab, namespace)
    return Scene(fix(pod, "stuck-pod", "fence"), lambda: fenced(lab, node))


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


def running_elsewhere(lab, namespace, node):
    pods = lab.list("Pod", namespace)
    return sum(is_ready(pod) and pod["spec"]["nodeName"] != name_of(node) for pod in pods)


def _recovery(lab, namespace, node, volumes, remedy, replicas):
    return Scene(
        fix(node, "dead-node", remedy),
        lambda: (
            fenced(lab, node)
            and running_elsewhere(lab, namespace, node) == replicas
            and all(in_quarantine(lab, volume) for volume in volumes)
        ),
    )


@scene
def fence_and_replace(lab, namespace, connection):
    database = m.statefulset(namespace, "db", storage_class="local", claim_templates=("data", "logs"))
    web = m.cloneset(namespace, "web", 2, storage_class="local")
    node, _, volumes = replicas_on_dead_node(lab, namespace, database, web)
    return _recovery(lab, namespace, node, volumes, "fence", 3)


@scene
def replace_replicas(lab, namespace, connection):
    """Fenced by hand, and the set has made a pod that waits for the old disk."""
    database = m.statefulset(namespace, "db", storage_class="local")
    node, _, volumes = replicas_on_dead_node(lab, namespace, database)
    [pod] = lab.list("Pod", namespace)
    lab.kubectl("taint", "nodes", name_of(node), f"{OUT_OF_SERVICE_TAINT}=nodeshutdown:NoExecute")
    lab.delete(pod, grace=0)
    lab.wait(pod, lambda now: uid_of(now) != uid_of(pod) and now["status"].get("conditions"))
    return _recovery(lab, namespace, node, volumes, "replace-replicas", 1)


@scene
def unfence(lab, namespace, connection):
    node, pod = stuck_on_dead_node(lab, namespace)
    carry_out(connection, fix(pod, "stuck-pod", "fence"))
    lab.revive_node(name_of(node))
    return Scene(Unfence(ref_of(node)), lambda: not fenced(lab, node))


@scene
def force_delete(lab, namespace, connection):
    node, pod = stuck_on_dead_node(lab, namespace)
    lab.remove_node(name_of(node))
    return Scene(fix(pod, "stuck-pod", "force-delete"), lambda: not lab.refresh(pod))


@scene
def delete_failed_pod(lab, namespace, connection):
    cloneset, [claim], _ = running_cloneset(lab, namespace, 1)
    [pod] = lab.pods_of(cloneset)
    lab.finish_pod(pod, "Failed")

    def achieved():
        return uid_of(lab.refresh(pod)) != uid_of(pod) and uid_of(lab.refresh(claim)) == uid_of(claim)

    return Scene(fix(pod, "stuck-pod", "delete"), achieved)


@scene
def delete_finished_pods(lab, namespace, connection):
    claim, volume = orphan(lab, namespace)
    pods = [lab.create(m.pod(namespace, name, claims=["scratch"])) for name in ("first", "second")]
    for pod in pods:
        lab.finish_pod(lab.wait_ready(pod))
    lab.delete(claim)
    await_deadline(lab, claim)

    def achieved():
        lab.wait(volume, lambda now: phase_of(now) == "Released")
        return not any(map(lab.refresh, pods)) and in_quarantine(lab, volume)

    return Scene(fix(claim, "stuck-claim", "delete-finished-pods"), achieved)


@scene
def release(lab, namespace, connection):
    node = name_of(lab.add_node())
    claim, volume = orphan(lab, namespace, "data-db-0", node=node)
    lab.remove_node(node)
    database = lab.create(m.statefulset(namespace, "db", storage_class="local"))
    lab.wait(database, lambda now: now["status"]["replicas"] == 1)

    def achieved():
        renewed = uid_of(lab.refresh(claim)) != uid_of(claim)
        return renewed and is_ready(lab.get("Pod", namespace, "db-0")) and in_quarantine(lab, volume)

    return Scene(fix(volume, "lost-volume", "release"), achieved)


@scene
def delete_lost_volume(lab, namespace, connection):
    volume = lab.create(m.volume(f"{namespace}-spare", hostname="long-gone"))
    lab.wait(volume, lambda now: phase_of(now) == "Available")
    return Scene(fix(volume, "lost-volume", "delete"), lambda: not lab.refresh(volume), (name_of(volume),))


def leaked_podgroup(lab, namespace):
    """Of a CloneSet at zero: Volcano itself removes the group of a ReplicaSet."""
    owner = lab.wait_ready(lab.create(m.cloneset(namespace, "old", 0, claim_templates=())))
    return lab.create(m.podgroup(namespace, f"podgroup-{uid_of(owner)}", owner=owner))


@scene
def delete_podgroup(lab, namespace, connection):
    group = leaked_podgroup(lab, namespace)
    return Scene(fix(group, "leaked-podgroup", "delete"), lambda: not lab.refresh(group))


@scene
def scale_down(lab, namespace, connection):
    cloneset, _, volumes = running_cloneset(lab, namespace, 3)

    def achieved():
        lab.wait_ready(cloneset)
        for volume in volumes:
            lab.wait(volume, lambda now: in_quarantine(lab, now) or as_before(lab, now))
        return len(lab.pods_of(cloneset)) == sum(as_before(lab, volume) for volume in volumes) == 2

    return Scene(Scale(ref_of(cloneset), 2), achieved)


@scene
def scale_down_destroying(lab, namespace, connection):
    retention = {"whenScaled": "Delete"}
    database = m.statefulset(namespace, "db", 2, persistentVolumeClaimRetentionPolicy=retention)
    database = lab.wait_ready(lab.create(database))
    kept, given_up = (lab.volume_of(claim) for claim in lab.list("PersistentVolumeClaim", namespace))
    return Scene(
        Scale(ref_of(database), 1, destroy_data=True),
        lambda: len(lab.pods_of(database)) == 1 and as_before(lab, kept) and let_go(lab, given_up),
        (name_of(given_up),),
    )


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


@scene
def keep_claims(lab, namespace, connection):
    cloneset, claims, volumes = running_cloneset(lab, namespace, 2, updateStrategy={"paused": True})
    change_template(lab, cloneset)
    return Scene(
        fix(cloneset, "rollout-risk", "keep-claims"), lambda: updated(lab, cloneset, claims, volumes)
    )


@scene
def resume(lab, namespace, connection):
    cloneset, claims, volumes = running_cloneset(
        lab, namespace, 2, updateStrategy={"type": "InPlaceIfPossible"}
    )
    carry_out(connection, HoldUpdates(ref_of(cloneset)))
    change_template(lab, cloneset)
    return Scene(fix(cloneset, "rollout-risk", "resume"), lambda: updated(lab, cloneset, claims, volumes))


def paused(lab, cloneset):
    return lab.refresh(cloneset)["spec"].get("updateStrategy", {}).get("paused")


@scene
def hold(lab, namespace, connection):
    cloneset, _, _ = running_cloneset(lab, namespace, 1)
    return Scene(HoldUpdates(ref_of(cloneset)), lambda: paused(lab, cloneset))


@scene
def lift_hold(lab, namespace, connection):
    cloneset, _, _ = running_cloneset(lab, namespace, 1)
    carry_out(connection, HoldUpdates(ref_of(cloneset)))
    lab.wait_ready(cloneset)
    return Scene(LiftHold(ref_of(cloneset)), lambda: not paused(lab, cloneset))


@scene
def tidy(lab, namespace, connection):
    """A plan retained the volume, and its worker never came back."""
    claim, volume = orphan(lab, namespace)
    retain_only(connection, propose(connection, fix(claim, "orphan-claim", "quarantine")))
    return Scene(Tidy(ref_of(claim), (ref_of(volume),)), lambda: as_before(lab, volume))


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
