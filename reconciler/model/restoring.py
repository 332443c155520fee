"""The marks that a restore leaves in a cluster. With these alone, a later restore can carry it on."""

from reconciler.model.meta import Object

# On a PVC that is about to be swapped out. Once deleted it stays Terminating, and no pod that names a
# Terminating PVC can start. The restore takes it off when every earlier PV is ready for its name.
RESTORE_FINALIZER = "fleetkeeper.io/restore"
# Set with the finalizer: the name of the PV that is to have this PVC's name. Only that restore may go on.
GIVES_WAY_ANNOTATION = "fleetkeeper.io/gives-way-to"
# On a restored PV: when it had lost its PVC, and so of which time its data was.
RESTORED_FROM_ANNOTATION = "fleetkeeper.io/restored-from"
# On a PV that was restored under another name or into another namespace: its PVC before, as NAMESPACE/NAME.
MOVED_FROM_ANNOTATION = "fleetkeeper.io/moved-from"
# On a barred PVC that an operator's pod mounts, and then on its earlier PV until the restore has finished.
# Once that pod has been evicted, nothing else says that the restore must wait for another.
AWAITS_POD_ANNOTATION = "fleetkeeper.io/awaits-pod"
# On an earlier PV, from when a restore gives it to a name until it has seen the pods run: the plan's id.
# It stays if the restore is never finished, and means nothing once the PV has lost that PVC too.
RESTORING_ANNOTATION = "fleetkeeper.io/restoring"
# On a PV whose PVC a restore deleted to make room: the plan's id.
SWAPPED_OUT_ANNOTATION = "fleetkeeper.io/swapped-out-by"
# On a CloneSet for as long as a restore has its PVC reuse turned on: the plan's id.
REUSE_ANNOTATION = "fleetkeeper.io/reuse-turned-on-by"
# How the id of a plan begins if `fleetkeeper restore` ran it, with no server.
COMMAND_LINE_PLAN = "cli-"
# The id goes on with the time at which the plan began, and ends in a random word.
COMMAND_LINE_PLAN_TIME = f"{COMMAND_LINE_PLAN}%Y%m%d-%H%M%S"


def is_barred(claim: Object) -> bool:
    """Return whether the PVC has a restore's finalizer."""
    return RESTORE_FINALIZER in claim.metadata.finalizers
