"""Models PVCs ("claims"), PVs ("volumes") and VolumeAttachments, and the note on a retained PV.

When Fleetkeeper sets a PV to Retain, it adds an annotation, the *note* (`Retention`). The note records the
PV's former reclaim policy and a copy of its PVC. If that PVC is deleted, the PV becomes Released and keeps
its data. It is then *in quarantine*, until it is restored or purged.
"""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import msgspec

from reconciler.model.meta import Meta, Object, Ref, Requirement, Timestamp, Wire, plausible
from reconciler.model.quantity import Quantity, whole
from reconciler.model.restoring import RESTORING_ANNOTATION
from reconciler.model.volume_sources import VolumeSources

RETENTION_ANNOTATION = "fleetkeeper.io/quarantine"
# The value of a note's `plan` if protection retained the PV, and not a plan.
BY_PROTECTION = "protection"
# The time in a note that the admission policy wrote, since it has no clock. It is read as the PV's creation
# time.
NO_CLOCK = datetime(1970, 1, 1, tzinfo=UTC)
# On a PV that a restore has reserved or bound: the plan's id.
RESTORED_ANNOTATION = "fleetkeeper.io/restored-by"
# On a PV that a restore made again after its object was deleted: an `Origin`, as JSON.
REMADE_ANNOTATION = "fleetkeeper.io/remade-from"
# On a PVC that `detach-claims` took from a CloneSet: the set's name.
DETACHED_ANNOTATION = "fleetkeeper.io/detached-from"
# Kubernetes' own finalizer. What the object owns survives its deletion, unless the delete request says
# otherwise.
ORPHAN_FINALIZER = "orphan"
# The finalizers of CSI and in-tree provisioners. Each is removed once the disk is wiped, or the PV is on
# Retain.
_RECLAIM_FINALIZERS = frozenset(
    {"external-provisioner.volume.kubernetes.io/finalizer", "kubernetes.io/pv-controller"}
)
_VELERO_RESTORE_LABEL = "velero.io/restore-name"
_CLOCKS_MAY_DIFFER_BY = timedelta(minutes=5)
# A saved PVC is four levels deep. Whatever stores or prints a far deeper one would run out of stack.
_DEEPEST_SAVED_CLAIM = 10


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

    @property
    def requested(self) -> int:
        return whole(self.spec.resources.requests.get("storage", 0))


class Awaited(Wire, frozen=True):
    """A workload's UID and generation before an expected change by another manager, such as an HPA or Git."""

    uid: str
    generation: int


class Interest(Wire, frozen=True):
    """A sign that someone may want a quarantined PV's data. It stays on the note after the sign has gone."""

    code: str
    at: Timestamp
    # A whole sentence.
    text: str


class Retention(Wire, frozen=True):
    """The note on a PV that Fleetkeeper has set to Retain: enough to find and restore it with no database.

    It is stored in users' clusters, so fields may be added with a default, and none may change.
    """

    version: int
    plan: str
    retained_at: Timestamp
    former_policy: str
    claim_uid: str
    # The PVC's manifest, without its owners or anything that the server wrote.
    claim: dict[str, Any]
    awaits: Awaited | None = None
    # The PV that the note was written on, and the installation that wrote it. Earlier releases set neither.
    volume_uid: str = ""
    installation: str = ""
    # A backup tool has copied the PV with this note, so the disk may be another cluster's.
    copied: bool = False
    # Whether `claim` is the PVC as it was deleted: "seen", "missed", or empty while that is not known.
    last_state: str = ""
    interest: tuple[Interest, ...] = ()
    # How many of the PVC's annotations and labels were left out, to keep the note within its limit.
    omitted: int = 0
    # A restore uses these labels to recreate a deleted namespace. None if they were not read.
    namespace_labels: dict[str, str] | None = None
    # True if the admission policy wrote the note, without the PVC's labels and annotations, and Fleetkeeper
    # has not completed it yet.
    provisional: bool = False
    # A GitOps tool already managed the PV when it was set to Retain, so `former_policy` is that tool's.
    policy_from_git: bool = False

    @property
    def claim_metadata(self) -> Meta:
        return msgspec.convert(self.claim["metadata"], Meta)

    @property
    def former_claim(self) -> Ref:
        saved = self.claim_metadata
        return Ref("PersistentVolumeClaim", saved.namespace, saved.name, self.claim_uid)


# The code that judges a PV asks for its note many times in a row, so a few notes are enough to keep.
@lru_cache(maxsize=64)
def _valid_note(text: str) -> Retention | None:
    try:
        note = msgspec.json.decode(text, type=Retention)
        saved = note.claim_metadata
    except (msgspec.DecodeError, KeyError, RecursionError):
        return None
    times = (note.retained_at, *(each.at for each in note.interest))
    sound = saved.name and saved.namespace and all(map(plausible, times))
    return note if sound and not _nests_deeper(note.claim, _DEEPEST_SAVED_CLAIM) else None


def _nests_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_nests_deeper(each, levels - 1) for each in inner)


def retainer_named(plan: str) -> str:
    """Return who retained a PV, given its note's `plan`: "protection" or "plan ID"."""
    return plan if plan == BY_PROTECTION else f"plan {plan}"


class ClaimRef(Wire, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


def claim_ref_fields(claim: Ref) -> dict[str, Any]:
    """Return the merge patch of a PV's spec that points it at this PVC. With no UID, it reserves the name."""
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


class Origin(Wire, frozen=True):
    """The deleted PV from which a PV was recreated. Its times show how old the data is."""

    uid: str
    claim_uid: str
    created_at: Timestamp
    released_at: Timestamp


class Volume(Object, frozen=True):
    spec: VolumeSpec = VolumeSpec()
    status: VolumeStatus = VolumeStatus()
    # The field managers of its reclaim policy.
    policy_managers: tuple[str, ...] = ()
    # True for an outline (see `deleted_volumes.py`): the PV's object no longer exists in the cluster.
    object_deleted: bool = False
    # True if a client sent the note's annotation. What an admission policy adds gets no field manager.
    note_has_manager: bool = False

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
        """Return the namespace of the PVC that the PV is bound to, was bound to, or is reserved for."""
        return self.spec.claim_ref.namespace if self.spec.claim_ref else ""

    @property
    def reserved_for(self) -> str:
        """Return the PVC name that the PV is reserved for by a claimRef without a UID, or "" if none."""
        held = self.spec.claim_ref
        return held.name if held and not held.uid and self.status.phase != "Bound" else ""

    def awaited_by(self, claim: Claim) -> bool:
        """Return whether the PVC asks for this PV by name, or is unbound and has the reserved name."""
        if claim.spec.volume_name:
            return claim.spec.volume_name == self.name
        return (claim.namespace, claim.name) == (self.claim_namespace, self.reserved_for)

    @property
    def origin(self) -> Origin | None:
        text = self.metadata.annotations.get(REMADE_ANNOTATION)
        try:
            found = msgspec.json.decode(text, type=Origin) if text else None
        except (msgspec.DecodeError, RecursionError):
            return None
        return found if found and plausible(found.created_at) and plausible(found.released_at) else None

    def stands_for(self, ref: Ref) -> bool:
        """Return whether this is the PV that `ref` names, or one that a restore recreated from it."""
        if self.uid == ref.uid:
            return True
        return self.name == ref.name and (origin := self.origin) is not None and origin.uid == ref.uid

    def bound_to(self, claim_uid: str) -> bool:
        return self.spec.claim_ref is not None and self.spec.claim_ref.uid == claim_uid

    @property
    def retention(self) -> Retention | None:
        """Return Fleetkeeper's note if the PV has one and is on Retain, and otherwise None.

        Anyone who can edit the PV can edit the note, so an invalid note is ignored. So is a note that was
        left behind when someone set another reclaim policy.
        """
        text = self.metadata.annotations.get(RETENTION_ANNOTATION)
        if not text or self.policy != "Retain" or (note := _valid_note(text)) is None:
            return None
        # Only the admission policy writes such a note. If a client sent it, it was copied from another PV.
        # Velero hides that it sent one, by putting the original's field managers back.
        from_client = self.note_has_manager or _VELERO_RESTORE_LABEL in self.metadata.labels
        sent = note.provisional and note.retained_at == NO_CLOCK and from_client
        if note.retained_at == NO_CLOCK and (made := plausible(self.metadata.creation_timestamp)):
            note = msgspec.structs.replace(note, retained_at=made)
        if note.copied or sent or self._came_with(note):
            # The note's former policy belongs to the original PV. On this copy, Delete would wipe the
            # original's disk.
            return msgspec.structs.replace(note, copied=True, former_policy="Retain")
        return note

    def _came_with(self, note: Retention) -> bool:
        """Return whether the note was written on another PV, of which this one is a copy."""
        if note.volume_uid:
            return note.volume_uid != self.uid
        made = plausible(self.metadata.creation_timestamp)
        if _VELERO_RESTORE_LABEL in self.metadata.labels:
            return made is None or note.retained_at <= made
        if note.provisional:
            # Such a note has no time to compare. But the admission policy renews it if the PV moves to
            # another PVC, so a note about a different PVC was copied.
            return self.spec.claim_ref is not None and self.spec.claim_ref.uid not in ("", note.claim_uid)
        older = made is not None and note.retained_at < made - _CLOCKS_MAY_DIFFER_BY
        return older and not self.bound_to(note.claim_uid)

    def retained_for(self, claim_uid: str) -> bool:
        """Return whether the PV is retained for this PVC, so that the PVC's deletion quarantines it."""
        note = self.retention
        return note is not None and note.claim_uid == claim_uid

    @property
    def former_policy(self) -> str:
        """Return the reclaim policy that the PV would have if Fleetkeeper had not set Retain."""
        note = self.retention
        return note.former_policy if note else self.policy

    @property
    def quarantined(self) -> bool:
        """Return whether the PV is in quarantine: Fleetkeeper retains it, and it has no PVC.

        It must be Released by the PVC that its note describes, or be left reserved by a restore that created
        no PVC.
        """
        note = self.retention
        if note is None:
            return False
        if self.reserved_for:
            return self.claim_namespace == note.claim_metadata.namespace
        if self.status.phase != "Released":
            return False
        held, saved = self.spec.claim_ref, note.claim_metadata
        # A restore that was killed may have reserved the PV for a name, and never learnt that PVC's UID.
        restoring = RESTORING_ANNOTATION in self.metadata.annotations
        by_name = (
            restoring and held is not None and (held.namespace, held.name) == (saved.namespace, saved.name)
        )
        return by_name or self.bound_to(note.claim_uid)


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
