"""The steps that plans are made of. They are data, and all of it is in the digest: no times, no
resourceVersions. The executor has one handler for each."""

from typing import Literal

import msgspec

from reconciler.model.meta import Ref


class _Step(msgspec.Struct, frozen=True, kw_only=True, tag_field="action", omit_defaults=True):
    target: Ref
    # Just before the write, a fresh read must show that the finding still offers this remedy. Only for
    # a step that comes before the plan's own writes have changed the finding.
    recheck: bool = False
    # Only safe together with the step before it: no cancel or freeze comes between them.
    joined: bool = False


class RetainVolume(_Step, frozen=True, tag="retain-volume"):
    """Set Retain, and note the former policy and the claim on the volume."""

    claim: Ref
    former_policy: str


class ReturnPolicy(_Step, frozen=True, tag="return-policy"):
    """Undo RetainVolume if the claim lives on. A volume that lost its claim stays in quarantine."""

    claim: Ref
    # In a Tidy, the plan whose Retain it lifts. A later plan that relies on that Retain makes it stale.
    retained_by: str = ""


class DropVolume(_Step, frozen=True, tag="drop-volume"):
    """Give a Released volume its former policy, unless a pod names its claim. This destroys data."""

    claim: Ref
    former_policy: str
    # The reservation of an abandoned restore, which the step ends first. Any other stops it.
    reserved_for: str = ""


class DeleteVolume(_Step, frozen=True, tag="delete-volume"):
    """Remove the object of an unbound or Released volume whose node is lost."""

    # As in DropVolume.
    reserved_for: str = ""


class DeleteClaim(_Step, frozen=True, tag="delete-claim"):
    """Delete a claim and see it go. Its volume, if it has one, must be retained."""

    volume: Ref | None
    # Unscheduled pods that may name it. Any other pod stops the step.
    waiting_pods: tuple[Ref, ...] = ()


class RestoreClaim(_Step, frozen=True, tag="restore-claim"):
    """Make the saved claim again, see it bind to the target volume, then return the former policy."""

    namespace: str
    claim_name: str


class DetachClaims(_Step, frozen=True, tag="detach-claims"):
    """Take the CloneSet's owner reference off all of the target pod's claims, or off none."""

    workload: Ref
    claims: tuple[Ref, ...]


class DeletePod(_Step, frozen=True, tag="delete-pod"):
    """Delete a pod, provided that it is still in the state that made this safe."""

    because: Literal["finished", "unscheduled", "node-lost"]


class AwaitReplacement(_Step, frozen=True, tag="await-replacement"):
    """Wait for the target workload to make a pod in place of this one."""

    pod: Ref
    # If set, the replacement must be Ready, and this claim gone.
    ready_without: Ref | None = None


class FenceNode(_Step, frozen=True, tag="fence-node"):
    """Taint a node out of service, unless it is Ready, renews its Lease, or has gained a pod."""

    pods: tuple[Ref, ...]


class UnfenceNode(_Step, frozen=True, tag="unfence-node"):
    """Lift that taint from a node that is Ready again."""


class DeletePodGroup(_Step, frozen=True, tag="delete-podgroup"):
    """Delete a PodGroup, list the pods again, and put it back if one has joined."""


class SetReplicas(_Step, frozen=True, tag="set-replicas"):
    """One patch of `replicas` and, for a CloneSet, `podsToDelete`."""

    former: int
    replicas: int
    # The spec that the prediction was made for.
    generation: int
    pods_to_delete: tuple[Ref, ...] = ()


class AwaitScale(_Step, frozen=True, tag="await-scale"):
    """Wait until the workload is down to size and nothing more will be deleted because of it."""

    replicas: int
    # Predicted. The executor records what it observed beside them.
    removed_pods: tuple[Ref, ...]
    deleted_claims: tuple[Ref, ...]
    recreated_pods: tuple[Ref, ...] = ()
    # Those of the removed pods that a preDelete hook will hold. The step does not wait for the hook.
    held_pods: tuple[Ref, ...] = ()
    # These may go or stay.
    uncertain_pods: tuple[Ref, ...] = ()
    # A rollout may keep this many pods above `replicas`.
    surge: int = 0
    # Where a CloneSet's rollout follows: it is over once at most this many pods are on an old revision.
    old_pods: int | None = None


class AwaitUpdate(_Step, frozen=True, tag="await-update"):
    """Wait until at most `old_pods` of a CloneSet's pods are off this revision."""

    revision: str
    old_pods: int
    # Whether the others must be ready, too.
    ready: bool = False
    # Predicted to outlive the update. The step stops at the first sign that one will not.
    kept_claims: tuple[Ref, ...] = ()


class SetHold(_Step, frozen=True, tag="set-hold"):
    """Pause a CloneSet and mark the pause as Fleetkeeper's, or lift both."""

    held: bool
    # The step stops if the template has changed, and so this revision.
    revision: str


class ReplacePods(_Step, frozen=True, tag="replace-pods"):
    """Evict a batch of a paused CloneSet's pods, and wait until each is back, available, on the new
    revision and the same claims."""

    revision: str
    pods: tuple["PodWithClaims", ...]
    # No pod is evicted while this many of the set's replicas are unavailable, unless it is one of them.
    max_unavailable: int


class PodWithClaims(msgspec.Struct, frozen=True):
    pod: Ref
    claims: tuple[Ref, ...]


Step = (
    RetainVolume
    | ReturnPolicy
    | DropVolume
    | DeleteVolume
    | DeleteClaim
    | RestoreClaim
    | DetachClaims
    | DeletePod
    | AwaitReplacement
    | FenceNode
    | UnfenceNode
    | DeletePodGroup
    | SetReplicas
    | AwaitScale
    | AwaitUpdate
    | SetHold
    | ReplacePods
)
