"""The annotations and finalizer that a restore leaves in a cluster. A later restore can resume from them.

`planner/requests/restore/__init__.py` explains the steps, and words such as "earlier PV" and "swapped out".
"""

from reconciler.model.meta import Object

# On a PVC that is about to be swapped out. Once deleted, the PVC stays Terminating, so no pod that names it
# can start. The restore removes the finalizer when every earlier PV is reserved for its PVC name.
RESTORE_FINALIZER = "fleetkeeper.io/restore"
# Set with the finalizer: the name of the PV that is to take over this PVC's name. Only a restore of that PV
# may continue.
GIVES_WAY_ANNOTATION = "fleetkeeper.io/gives-way-to"
# On a restored PV: when it lost its PVC, which is the time that its data dates from.
RESTORED_FROM_ANNOTATION = "fleetkeeper.io/restored-from"
# On a PV that was restored under another name or into another namespace: its former PVC, as NAMESPACE/NAME.
MOVED_FROM_ANNOTATION = "fleetkeeper.io/moved-from"
# On a PVC that is swapped out while an operator's pod mounts it, and then on its earlier PV until the restore
# ends. Once that pod is evicted, nothing else shows that the restore must wait for a new one.
AWAITS_POD_ANNOTATION = "fleetkeeper.io/awaits-pod"
# The plan's ID, on an earlier PV, from when a restore reserves or binds it until the pods are seen to run. It
# stays if the restore is never finished, and means nothing once the PV has lost that PVC too.
RESTORING_ANNOTATION = "fleetkeeper.io/restoring"
# On a PV whose PVC a restore deleted to make room: the plan's id.
SWAPPED_OUT_ANNOTATION = "fleetkeeper.io/swapped-out-by"
# On a CloneSet for as long as a restore has its PVC reuse turned on: the plan's id.
REUSE_ANNOTATION = "fleetkeeper.io/reuse-turned-on-by"
# The prefix of a plan's ID if `fleetkeeper restore` ran the plan without a server.
COMMAND_LINE_PLAN = "cli-"
# After the prefix comes the time at which the plan began, and then a random word.
COMMAND_LINE_PLAN_TIME = f"{COMMAND_LINE_PLAN}%Y%m%d-%H%M%S"


def is_barred(claim: Object) -> bool:
    """Return whether the PVC has a restore's finalizer."""
    return RESTORE_FINALIZER in claim.metadata.finalizers
