"""For tests that stop a plan halfway and play the CloneSet controller's part."""

from reconciler.executor.leftovers import unreturned
from reconciler.model.decode import decode_object
from tests.lab.scenes import change_template
from tests.reconciler.executor import setups
from tests.reconciler.executor.harness import MemoryJournal, apply


def step_of(plan, kind):
    return next(step for step in plan.steps if isinstance(step, kind))


def apply_up_to_the_controller(lab, connection, cloneset, plan):
    """Returns the journal of a plan that waits for a controller which does nothing."""
    lab.keep_off(cloneset, "cloneset")
    journal = MemoryJournal()
    apply(connection, plan, journal=journal, until=lambda progress: "pods have gone" in progress.message)
    return journal


def catch_up(lab, cloneset):
    generation = lab.refresh(cloneset)["metadata"]["generation"]
    lab.patch(cloneset, {"status": {"observedGeneration": generation}}, "status")


def remove(lab, manifest):
    lab.delete(manifest, grace=0)
    lab.wait_gone(manifest)


def half_updated(lab, namespace, replicas):
    """A settled CloneSet whose partition of 50% keeps half of its pods on the old revision."""
    cloneset, _, _ = setups.running_cloneset(lab, namespace, replicas, updateStrategy={"partition": "50%"})
    change_template(lab, cloneset)
    lab.wait(cloneset, lambda now: now["status"]["updatedReadyReplicas"] == replicas // 2)
    cloneset = lab.wait_ready(cloneset)
    lab.settle()
    return cloneset


def left_on_retain(lab, plan, progress):
    """Of the PVs that the plan's record offers for a Tidy, those that the cluster has on Retain and bound."""
    volumes = {volume["metadata"]["name"]: decode_object(volume) for volume in lab.list("PersistentVolume")}
    offered = ((ref, volumes.get(ref.name)) for ref in unreturned(plan, progress))
    return [ref for ref, volume in offered if volume and volume.retention and not volume.quarantined]
