"""One staged situation for each kind of plan: the request, and what must hold once it has succeeded."""

from collections.abc import Callable
from dataclasses import dataclass

from reconciler.model.node import OUT_OF_SERVICE_TAINT
from reconciler.planner.request import HoldUpdates, LiftHold, Purge, Request, Restore, Scale, Tidy, Unfence
from tests.lab import manifests as m
from tests.lab.objects import (
    claims_of,
    is_deleted,
    is_owned_by,
    is_ready,
    name_of,
    phase_of,
    uid_of,
)
from tests.lab.runs import deletable, finished_pod
from tests.lab.scenes import blocked_cloneset, change_template
from tests.reconciler.executor.harness import fix, propose, ref_of
from tests.reconciler.executor.restoring import came_back_empty, restoring, shop
from tests.reconciler.executor.setups import (
    await_deadline,
    carry_out,
    leaked_podgroup,
    orphan,
    reinstalled,
    released,
    replicas_on_dead_node,
    retain_only,
    running_cloneset,
    stuck_on_dead_node,
)
from tests.reconciler.executor.states import (
    as_before,
    fenced,
    in_quarantine,
    let_go,
    paused,
    policy_of,
    running_elsewhere,
    swapped,
    updated,
)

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


@scene
def replace(lab, namespace, connection):
    claim, volume, earlier = reinstalled(lab, namespace, connection)
    return Scene(Restore(ref_of(earlier), replace=True), lambda: swapped(lab, claim, volume, earlier))


@scene
def restore_namespace(lab, namespace, connection):
    application = came_back_empty(lab, namespace, connection, shop(namespace))
    return Scene(restoring(connection, namespace), application.is_whole)


@scene
def retain_deleted_claim(lab, namespace, connection):
    claim, volume = orphan(lab, namespace)
    lab.wait_ready(lab.create(m.pod(namespace, "app", claims=["scratch"])))
    lab.delete(claim)
    return Scene(fix(claim, "stuck-claim", "retain-volumes"), lambda: policy_of(lab, volume) == "Retain")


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


@scene
def fence(lab, namespace, connection):
    node, pod = stuck_on_dead_node(lab, namespace)
    return Scene(fix(pod, "stuck-pod", "fence"), lambda: fenced(lab, node))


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
        # The plan ends once the pod has gone, which may be before the set makes the next.
        successor = lab.wait(pod, bool)
        return uid_of(successor) != uid_of(pod) and uid_of(lab.refresh(claim)) == uid_of(claim)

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
