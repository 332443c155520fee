"""Claims, volumes and attachments, and the note that Fleetkeeper leaves on a volume that it retains."""

from typing import Any

import msgspec

from reconciler.model.meta import Meta, Object, Ref, Requirement, Timestamp, Wire, plausible
from reconciler.model.quantity import Quantity, whole
from reconciler.model.volume_sources import VolumeSources

RETENTION_ANNOTATION = "fleetkeeper.io/quarantine"
# In a note, in place of a plan's id.
BY_PROTECTION = "protection"
# On a PV that a restore has reserved or bound: the plan's id.
RESTORED_ANNOTATION = "fleetkeeper.io/restored-by"
# On a claim that `detach-claims` took from a CloneSet: the set's name.
DETACHED_ANNOTATION = "fleetkeeper.io/detached-from"
# The garbage collector's own. What the object owns then outlives it, unless its deleter asks otherwise.
ORPHAN_FINALIZER = "orphan"
# Of a CSI provisioner and of an in-tree one. Each leaves a PV once its disk is wiped, or on Retain.
_RECLAIM_FINALIZERS = frozenset(
    {"external-provisioner.volume.kubernetes.io/finalizer", "kubernetes.io/pv-controller"}
)


class Resources(Wire, frozen=True):
    requests: dict[str, Quantity] = {}


class DataSource(Wire, frozen=True):
    kind: str = ""
    name: str = ""
    namespace: str | None = None


class ClaimSpec(Wire, frozen=True):
    volume_name: str = ""
    storage_class_name: str | None = None
    resources: Resources = Resources()
    data_source: DataSource | None = None
    data_source_ref: DataSource | None = None


class ClaimStatus(Wire, frozen=True):
    phase: str = "Pending"
    capacity: dict[str, Quantity] = {}


class Claim(Object, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()

    @property
    def ref(self) -> Ref:
        return self.ref_as("v1", "PersistentVolumeClaim")

    @property
    def size(self) -> int:
        return whole(self.status.capacity.get("storage") or self.spec.resources.requests.get("storage", 0))


class Awaited(Wire, frozen=True):
    """A workload, as it was before a change that another manager is to make."""

    uid: str
    generation: int


class Retention(Wire, frozen=True):
    """Enough to find and restore a volume with no database. It is stored in clusters: only add to it."""

    version: int
    plan: str
    retained_at: Timestamp
    former_policy: str
    claim_uid: str
    # The claim's manifest, without its owners or anything that the server wrote.
    claim: dict[str, Any]
    awaits: Awaited | None = None

    @property
    def claim_metadata(self) -> Meta:
        return msgspec.convert(self.claim["metadata"], Meta)

    @property
    def former_claim(self) -> Ref:
        saved = self.claim_metadata
        return Ref("PersistentVolumeClaim", saved.namespace, saved.name, self.claim_uid)


def retainer_named(plan: str) -> str:
    """Whoever a note's `plan` stands for."""
    return plan if plan == BY_PROTECTION else f"plan {plan}"


class ClaimRef(Wire, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


def claim_ref_fields(claim: Ref) -> dict[str, Any]:
    """For a merge patch of a volume's spec. With no UID, it reserves the volume for the name."""
    held = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid or None}
    return {"claimRef": held | {"resourceVersion": None}}


class NodeTerm(Wire, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeTerms(Wire, frozen=True):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class NodeAffinity(Wire, frozen=True):
    required: NodeTerms | None = None


class VolumeSpec(VolumeSources, frozen=True):
    capacity: dict[str, Quantity] = {}
    persistent_volume_reclaim_policy: str = "Retain"
    storage_class_name: str = ""
    claim_ref: ClaimRef | None = None
    node_affinity: NodeAffinity | None = None


class VolumeStatus(Wire, frozen=True):
    phase: str = "Pending"
    last_phase_transition_time: Timestamp | None = None
    message: str = ""


class Volume(Object, frozen=True):
    spec: VolumeSpec = VolumeSpec()
    status: VolumeStatus = VolumeStatus()
    # The field managers of its reclaim policy.
    policy_managers: tuple[str, ...] = ()

    @property
    def ref(self) -> Ref:
        return self.ref_as("v1", "PersistentVolume")

    @property
    def size(self) -> int:
        return whole(self.spec.capacity.get("storage", 0))

    @property
    def policy(self) -> str:
        return self.spec.persistent_volume_reclaim_policy

    @property
    def held_by_provisioner(self) -> bool:
        return not _RECLAIM_FINALIZERS.isdisjoint(self.metadata.finalizers)

    @property
    def claim_namespace(self) -> str:
        """That of the claim which it has, had, or is reserved for."""
        return self.spec.claim_ref.namespace if self.spec.claim_ref else ""

    @property
    def reserved_for(self) -> str:
        """The name that a claim must have to bind to it, while none has."""
        held = self.spec.claim_ref
        return held.name if held and not held.uid and self.status.phase != "Bound" else ""

    def awaited_by(self, claim: Claim) -> bool:
        """Whether the claim asks for it by name, or is the unbound one that it is reserved for."""
        if claim.spec.volume_name:
            return claim.spec.volume_name == self.name
        return (claim.namespace, claim.name) == (self.claim_namespace, self.reserved_for)

    def bound_to(self, claim_uid: str) -> bool:
        return self.spec.claim_ref is not None and self.spec.claim_ref.uid == claim_uid

    @property
    def retention(self) -> Retention | None:
        text = self.metadata.annotations.get(RETENTION_ANNOTATION)
        if not text:
            return None
        try:
            note = msgspec.json.decode(text, type=Retention)
            # Anyone who can edit the volume can edit the note.
            saved = note.claim_metadata
            return note if saved.name and saved.namespace and plausible(note.retained_at) else None
        except (msgspec.DecodeError, KeyError):
            return None

    @property
    def former_policy(self) -> str:
        """The policy that its owner chose, looking through a Retain that Fleetkeeper set."""
        note = self.retention
        return note.former_policy if note and self.policy == "Retain" else self.policy

    @property
    def quarantined(self) -> bool:
        """Retained by Fleetkeeper, and either Released by the very claim that the note saved, or left
        reserved by a restore that made no claim."""
        note = self.retention
        if note is None:
            return False
        if self.reserved_for:
            return self.claim_namespace == note.claim_metadata.namespace
        return self.status.phase == "Released" and self.bound_to(note.claim_uid)


class AttachmentSource(Wire, frozen=True):
    persistent_volume_name: str = ""


class AttachmentSpec(Wire, frozen=True):
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()
    attacher: str = ""


class AttachmentError(Wire, frozen=True):
    message: str = ""


class AttachmentStatus(Wire, frozen=True):
    attached: bool = False
    detach_error: AttachmentError = AttachmentError()


class Attachment(Object, frozen=True):
    spec: AttachmentSpec = AttachmentSpec()
    status: AttachmentStatus = AttachmentStatus()

    @property
    def ref(self) -> Ref:
        return self.ref_as("storage.k8s.io/v1", "VolumeAttachment")
