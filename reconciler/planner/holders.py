"""Finds what keeps a deleted object from being removed, and the next thing to do about each cause.

Fleetkeeper only explains these. It never removes a finalizer to speed up a deletion.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.discretion import about
from reconciler.model.meta import Object
from reconciler.model.namespace import Namespace
from reconciler.model.phrases import count, listed, quoted, titled
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import Attachment, Claim, Volume
from reconciler.planner.evidence import node_state

_CONTROLLER_MANAGER = "Look at kube-controller-manager's log."
# What each finalizer waits for, and what to do about it, by the prefix of the finalizer's name.
_FINALIZERS = {
    "kubernetes.io/pvc-protection": ("no pod with a node names the PVC", _CONTROLLER_MANAGER),
    "kubernetes.io/pv-protection": ("the PV is no longer Bound", _CONTROLLER_MANAGER),
    "snapshot.storage.kubernetes.io/": (
        "each VolumeSnapshot of the PVC is ready or gone",
        "Fix or delete the VolumeSnapshots that are not ready. If there is none, look at the snapshot "
        "controller's log.",
    ),
    "provisioner.storage.kubernetes.io/cloning-protection": (
        "each clone of the PVC is bound or gone",
        "Fix or delete the Pending PVCs that have this PVC as their data source.",
    ),
    "external-attacher/": (
        "its CSI driver has detached the disk",
        "Look at the log of that driver's external-attacher, and at the disk in the storage system.",
    ),
    "external-provisioner.volume.kubernetes.io/": (
        "its provisioner has deleted the disk",
        "Look at the PV's events and the provisioner's log. On Retain, the provisioner takes its finalizer "
        "off and the disk stays.",
    ),
    "kubernetes.io/pv-controller": ("its disk is deleted", "Look at the PV's events."),
    "foregroundDeletion": (
        "everything that the object owns is gone",
        "Look for objects that name this one as their owner.",
    ),
    "orphan": ("the garbage collector has orphaned what the object owns", _CONTROLLER_MANAGER),
}
_NAMESPACE_CONDITIONS = {
    "NamespaceDeletionDiscoveryFailure": (
        "an API that does not answer",
        "Find that API with `kubectl get apiservices`. Fix its server or, if that is gone for good, delete "
        "the APIService.",
    ),
    "NamespaceDeletionGroupVersionParsingFailure": (
        "an API whose version cannot be parsed",
        "Fix or delete that APIService.",
    ),
    "NamespaceDeletionContentFailure": (
        "content that cannot be deleted",
        "Fix the webhook or the API that refuses the deletion.",
    ),
    "NamespaceFinalizersRemaining": (
        "finalizers on its content",
        "Run the controllers that own those finalizers. Install an operator again if it was removed first.",
    ),
    "NamespaceContentRemaining": (
        "objects that are left in the namespace",
        "Look at why each of those objects still exists.",
    ),
}


class Holder(NamedTuple):
    # A noun phrase that completes "The deletion waits on".
    name: str
    evidence: str
    advice: str


class Holders:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def of(self, item: Object) -> list[Holder]:
        """Return what the object's deletion waits on, the most specific cause first."""
        return [*self._particular(item), *map(finalizer_holder, item.metadata.finalizers)]

    def _particular(self, item: Object) -> Iterator[Holder]:
        match item:
            case Claim():
                yield from self._of_claim(item)
            case Volume():
                yield from map(self._attached, self._attachments.get(item.name, []))
            case Attachment():
                yield from self._of_attachment(item)
            case Namespace():
                yield from self._of_namespace(item)

    @cached_property
    def _attachments(self) -> dict[str, list[Attachment]]:
        return grouped(self._snapshot.all(Attachment), lambda a: [a.spec.source.persistent_volume_name])

    @cached_property
    def _copies(self) -> dict[tuple[str, str], list[CustomResource]]:
        return grouped(self._snapshot.all(CustomResource), lambda resource: resource.copying)

    def _of_claim(self, claim: Claim) -> Iterator[Holder]:
        # A snapshot or clone can block a PVC's deletion only through its controller's finalizer.
        if set(claim.metadata.finalizers) - {"kubernetes.io/pvc-protection"}:
            for copy in self._copies.get((claim.namespace, claim.name), []):
                say = partial(about, copy, claim.namespace, name=titled(copy))
                name = titled(copy) if copy.namespace == claim.namespace else "a copy in another namespace"
                yield Holder(
                    name, say("{} is a copy of this PVC that is not ready."), say("Fix or delete {}.")
                )

    def _node(self, name: str) -> str:
        if self._snapshot.gaps([kinds.NODE]):
            return name
        return f"{name}, which is {node_state(self._snapshot.nodes.get(name))}"

    def _attached(self, attachment: Attachment) -> Holder:
        name, where = titled(attachment), self._node(attachment.spec.node_name)
        advice = (
            f"{name} is being deleted too. Find out what blocks that deletion."
            if attachment.deleting
            else f"If nothing on {attachment.spec.node_name} uses the disk, delete {name} to detach the disk."
        )
        return Holder(name, f"{name} attaches this PV to {where}.", advice)

    def _of_attachment(self, attachment: Attachment) -> Iterator[Holder]:
        volume, node = attachment.spec.source.persistent_volume_name, attachment.spec.node_name
        if volume and volume not in self._snapshot.volumes and not self._snapshot.gaps([kinds.VOLUME]):
            yield Holder(
                f"the PV {volume}, which was not found",
                f"The VolumeAttachment attaches that PV to {self._node(node)}. The attacher needs the PV to "
                "find the disk.",
                f"Recreate the PV {volume}, with its former volumeHandle and the policy Retain.",
            )
        elif error := attachment.status.detach_error.message:
            yield Holder(
                f"a failing detach from {node}",
                f"Detaching from {self._node(node)}, fails with {quoted(error)}.",
                "Fix that in the storage system. The attacher tries again by itself.",
            )
        else:
            yield Holder(
                f"a detach from {node}",
                f"The VolumeAttachment attaches {f'PV {volume}' if volume else 'an inline volume'} to "
                f"{self._node(node)}.",
                f"Check that the controller of {attachment.spec.attacher or 'its CSI driver'} runs.",
            )

    def _of_namespace(self, namespace: Namespace) -> Iterator[Holder]:
        raised = {each.type: each for each in namespace.status.conditions if each.status == "True"}
        for kind, (name, advice) in _NAMESPACE_CONDITIONS.items():
            if kind in raised:
                yield Holder(
                    name, f"The namespace's condition {kind} says {quoted(raised[kind].message)}.", advice
                )
        content = self._snapshot.objects_in(namespace.name)
        finalizers = sorted({name for each in content for name in each.metadata.finalizers})
        if held := [titled(each) for each in content if each.metadata.finalizers or isinstance(each, Pod)]:
            among = f" Their finalizers are {listed(finalizers, 10)}." if finalizers else ""
            yield Holder(
                f"{count(len(held), 'object')} in the namespace",
                f"These objects are still in the namespace: {listed(held, 10)}.{among}",
                "Look at the findings in this namespace.",
            )
        for name in namespace.spec.finalizers:
            if name != "kubernetes":
                yield finalizer_holder(name)
            elif not raised and not held:
                evidence = "The namespace still has the finalizer kubernetes, and no condition gives a cause."
                yield Holder("the namespace controller", evidence, _CONTROLLER_MANAGER)


def finalizer_holder(name: str) -> Holder:
    unknown = (
        "its controller takes it off",
        f"Find the controller that owns {name}, and check that it runs.",
    )
    until, advice = next((known for start, known in _FINALIZERS.items() if name.startswith(start)), unknown)
    return Holder(f"the finalizer {name}", f"The finalizer {name} stays until {until}.", advice)
