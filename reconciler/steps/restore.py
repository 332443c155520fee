"""The steps of a restore. Each acts on all of the plan's PVCs, however many those are.

The target of most is the namespace. `planner/requests/restore/__init__.py` explains their order.
"""

import json
import shlex

import msgspec

from reconciler.model import kinds
from reconciler.model.meta import Owner, Ref
from reconciler.model.permission import Permission
from reconciler.model.phrases import count, listed
from reconciler.model.restoring import RESTORE_FINALIZER
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import claim_ref_fields
from reconciler.model.wire.cloneset import reuse_fields
from reconciler.steps import kubectl
from reconciler.steps.base import BaseStep, Disturbance

_PATCH_CLAIMS = Permission("patch", kinds.CLAIM, "keep pods from starting halfway through a restore")
_CREATE_CLAIMS = Permission("create", kinds.CLAIM, "restore PVCs")


class Restoration(msgspec.Struct, frozen=True, omit_defaults=True):
    """An earlier PV, and the PVC that it is to have."""

    volume: Ref
    # The PVC to bind. It has a UID if it already exists and is kept, because it has no PV or has this one.
    claim: Ref
    # The UID of the PVC that has the name now, and is swapped out.
    replaces: str = ""
    # The owners of the swapped-out PVC, for an operator that finds its PVCs by owner reference.
    owners: tuple[Owner, ...] = ()
    # The keys of the saved labels and annotations that the new PVC does not get.
    drops: tuple[str, ...] = ()
    # The other PVs that an unfinished restore has reserved for the name. They go back into quarantine.
    unreserves: tuple[Ref, ...] = ()
    # The labels that the new PVC gets although its PV's note lacks them.
    adds: tuple[tuple[str, str], ...] = ()


class Outgoing(msgspec.Struct, frozen=True, omit_defaults=True):
    """A PVC that is swapped out, and its PV, which goes into quarantine."""

    claim: Ref
    volume: Ref | None = None


class Takeover(msgspec.Struct, frozen=True, omit_defaults=True):
    """The instance ids that a CloneSet should run. A pod with any other id would be on new, empty PVCs."""

    clone_set: Ref
    earlier_ids: tuple[str, ...]
    # The ids of the current pods that keep their PVCs.
    staying_ids: tuple[str, ...] = ()


class MakeNamespace(BaseStep, frozen=True, tag="make-namespace"):
    labels: tuple[tuple[str, str], ...] = ()

    needs = (Permission("create", kinds.NAMESPACE, "make a deleted namespace again for a restore"),)

    def describe(self) -> str:
        labels = ", ".join(map("=".join, self.labels))
        return f"Recreate {self.target}{f', with the labels {labels}' if labels else ''}."

    def commands(self) -> list[str]:
        labelling = [kubectl.command("label", self.target, *map("=".join, self.labels))]
        return [f"kubectl create namespace {self.target.name}", *(labelling if self.labels else [])]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance()


class RemakeVolumes(BaseStep, frozen=True, tag="remake-volumes"):
    """Recreate deleted PV objects. This step and the later ones refer to each by its former UID."""

    volumes: tuple[Ref, ...]

    needs = (Permission("create", kinds.VOLUME, "make a deleted PV again for a restore"),)

    def describe(self) -> str:
        deleted = count(len(self.volumes), "deleted PV")
        return (
            f"Recreate {deleted} ({listed(self.volumes)}) from what Fleetkeeper saved, with the Retain "
            "policy."
        )

    def commands(self) -> list[str]:
        # The manifests are not shown, as mount options may hold a password.
        return [shlex.join(["kubectl", "create", f"--filename={each.name}.yaml"]) for each in self.volumes]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance()


class BarClaims(BaseStep, frozen=True, tag="bar-claims"):
    """Put the restore's finalizer on each PVC that is to be swapped out."""

    outgoing: tuple[Outgoing, ...]
    # The restorations that take over these PVCs' names. The step checks that their PVs fit.
    restorations: tuple[Restoration, ...]
    pods: tuple[Ref, ...]

    needs = (_PATCH_CLAIMS,)

    def describe(self) -> str:
        return (
            f"Put the finalizer {RESTORE_FINALIZER} on {_claims([each.claim for each in self.outgoing])}, "
            "so that no pod can start halfway through the swap."
        )

    def commands(self) -> list[str]:
        return [_change_finalizers(each.claim, "+") for each in self.outgoing]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance()


class PinClaims(BaseStep, frozen=True, tag="pin-claims"):
    """Create or patch a PVC of each name to ask for its earlier PV. It stays Pending until BindVolumes."""

    restorations: tuple[Restoration, ...]

    needs = (_CREATE_CLAIMS, _PATCH_CLAIMS)

    def describe(self) -> str:
        made = [each.claim for each in self.restorations if not each.claim.uid]
        waiting = [each.claim for each in self.restorations if each.claim.uid]
        parts = [f"Recreate {_claims(made)}."] if made else []
        parts += [f"Keep {_claims(waiting)}."] if waiting else []
        return " ".join(
            [*parts, "Each PVC asks for its earlier PV by name, and stays Pending until that PV is bound."]
        )

    def commands(self) -> list[str]:
        return [
            kubectl.patch(each.claim, {"spec": {"volumeName": each.volume.name}})
            if each.claim.uid
            else _make_claim(each)
            for each in self.restorations
        ]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance()


class AttachClaims(BaseStep, frozen=True, tag="attach-claims"):
    """Give earlier PVCs to the target CloneSet. Its next pods then take their instance ids."""

    claims: tuple[Ref, ...]
    turns_reuse_on: bool = False

    needs = (_PATCH_CLAIMS, Permission("patch", kinds.CLONE_SET, "turn PVC reuse on during a restore"))

    def describe(self) -> str:
        if self.turns_reuse_on:
            return (
                f"Turn PVC reuse on in {self.target} for now, and make the set the owner of "
                f"{_claims(self.claims)}."
            )
        return f"Make {self.target} the owner of {_claims(self.claims)}."

    def commands(self) -> list[str]:
        reuse = [kubectl.patch(self.target, {"spec": reuse_fields(self.target, reuse=True)})]
        owners = {"metadata": {"ownerReferences": [self.owner_reference]}}
        return [*(reuse if self.turns_reuse_on else []), *(kubectl.patch(ref, owners) for ref in self.claims)]

    @property
    def owner_reference(self) -> dict[str, object]:
        ref = self.target
        return {
            "apiVersion": ref.api_version,
            "kind": ref.kind,
            "name": ref.name,
            "uid": ref.uid,
            "controller": True,
        }

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance(unblocks=[self.target])


class SwapOutClaims(BaseStep, frozen=True, tag="swap-out-claims"):
    """Delete the PVCs, which the restore's finalizer keeps Terminating, and stop all their pods."""

    outgoing: tuple[Outgoing, ...]
    pods: tuple[Ref, ...]
    # The UIDs of those pods' controllers. A pod that one of them has made since is evicted too.
    controllers: tuple[str, ...]

    needs = (
        Permission("delete", kinds.CLAIM, "quarantine or delete PVCs"),
        Permission("create", kinds.POD, "restart pods on a restored PV", "eviction"),
    )

    def describe(self) -> str:
        evictions = f", evict {listed(self.pods)}, and wait until none of them runs" if self.pods else ""
        return f"Delete {_claims([each.claim for each in self.outgoing])}{evictions}."

    def commands(self) -> list[str]:
        return [
            *(kubectl.command("delete", each.claim, "--wait=false") for each in self.outgoing),
            *map(kubectl.evict, self.pods),
            *(kubectl.command("wait", pod, "--for=delete", "--timeout=30m") for pod in self.pods),
        ]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance(removes=[*(each.claim for each in self.outgoing), *self.pods])


class BindVolumes(BaseStep, frozen=True, tag="bind-volumes"):
    """Reserve every earlier PV, only then let the swapped-out PVCs go, and wait for all PVCs to bind."""

    restorations: tuple[Restoration, ...]
    outgoing: tuple[Outgoing, ...] = ()
    takeovers: tuple[Takeover, ...] = ()

    needs = (_CREATE_CLAIMS, _PATCH_CLAIMS, Permission("patch", kinds.VOLUME, "retain and restore PVs"))

    def describe(self) -> str:
        claims = _claims([each.claim for each in self.restorations])
        if others := [ref for each in self.restorations for ref in each.unreserves]:
            return f"End the reservations of {listed(others)}, and bind {claims} to the chosen PVs."
        if self.outgoing:
            return f"Reserve the earlier PVs, take the finalizer off the deleted PVCs, and bind {claims}."
        return f"Bind {claims} to the earlier {'PV' if len(self.restorations) == 1 else 'PVs'}."

    def commands(self) -> list[str]:
        swapped = [each for each in self.restorations if each.replaces]
        # A StatefulSet recreates a PVC at once, so wait for the PV to be Released instead.
        released = "--for=jsonpath={.status.phase}=Released"
        bound = "--for=jsonpath={.status.phase}=Bound"
        unreserve = "{spec: {claimRef: {uid: .claimUid}}}"
        return [
            *(kubectl.from_note(ref, unreserve) for each in self.restorations for ref in each.unreserves),
            *(
                kubectl.patch(each.volume, {"spec": claim_ref_fields(_name_of(each.claim))})
                for each in self.restorations
            ),
            *(_change_finalizers(each.claim, "-") for each in self.outgoing),
            *(kubectl.command("wait", each.volume, released) for each in self.outgoing if each.volume),
            *(f"{_make_claim(each)} || {kubectl.command('get', each.claim)}" for each in swapped),
            *(kubectl.command("wait", each.claim, bound) for each in self.restorations),
        ]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        names = (each.claim for each in self.restorations)
        pods = (pod.ref for ref in names for pod in snapshot.pods_naming(ref.namespace, ref.name))
        return Disturbance(unblocks=list(dict.fromkeys(pods)))


class AwaitInstances(BaseStep, frozen=True, tag="await-instances"):
    """Wait for the CloneSet to create a pod for each earlier instance id, then put PVC reuse back."""

    takeover: Takeover
    turns_reuse_off: bool = False

    needs = AttachClaims.needs

    def describe(self) -> str:
        then = ", and turn its PVC reuse off again" if self.turns_reuse_off else ""
        return f"Wait for {self.target} to recreate its earlier pods{then}."

    def commands(self) -> list[str]:
        pods = (
            Ref(kinds.POD.name, self.target.namespace, f"{self.target.name}-{each}", "")
            for each in self.takeover.earlier_ids
        )
        reuse = [kubectl.patch(self.target, {"spec": reuse_fields(self.target, reuse=False)})]
        return [
            *(kubectl.command("wait", pod, "--for=create") for pod in pods),
            *(reuse if self.turns_reuse_off else []),
        ]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance(unblocks=[self.target])


class AwaitPods(BaseStep, frozen=True, tag="await-pods"):
    """Wait until each restored PVC that should be mounted has a Ready pod."""

    claims: tuple[str, ...]
    # The PVCs that an operator's pod mounted before. No spec shows that they will be mounted again.
    mounted_before: tuple[str, ...] = ()

    needs = tuple(
        Permission("patch", kind, "end a set's back-off after a restore")
        for kind in (kinds.CLONE_SET, kinds.STATEFUL_SET, kinds.ADVANCED_STATEFUL_SET)
    )

    def describe(self) -> str:
        return "Wait until the pods are Ready on the earlier PVs."

    def commands(self) -> list[str]:
        return [f"kubectl get pods --namespace={self.target.name} --watch"]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance()


class FinishRestore(BaseStep, frozen=True, tag="finish-restore"):
    """Mark the PVs as restored, and give their reclaim policy back to those that are not at risk."""

    restorations: tuple[Restoration, ...]
    # The names of the PVs that keep their Retain, whatever a later read shows.
    retained: tuple[str, ...] = ()

    needs = BindVolumes.needs

    def describe(self) -> str:
        returned = len(self.restorations) - len(self.retained)
        parts = [f"give {count(returned, 'PV')} the former reclaim policy back"] if returned else []
        parts += [f"leave {count(len(self.retained), 'PV')} on Retain"] if self.retained else []
        return f"Mark the restore as finished, and {' and '.join(parts)}."

    def commands(self) -> list[str]:
        retained = set(self.retained)
        return [kubectl.restore_policy(e.volume) for e in self.restorations if e.volume.name not in retained]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance()


def _claims(claims: list[Ref] | tuple[Ref, ...]) -> str:
    return f"PVC {claims[0].name}" if len(claims) == 1 else f"{count(len(claims), 'PVC')} ({listed(claims)})"


def _name_of(claim: Ref) -> Ref:
    return msgspec.structs.replace(claim, uid="")


def _change_finalizers(claim: Ref, sign: str) -> str:
    finalizers = f'(.metadata.finalizers {sign} ["{RESTORE_FINALIZER}"])'
    return kubectl.through_jq(claim, f"{{metadata: {{finalizers: {finalizers}}}}}")


def _make_claim(restoration: Restoration) -> str:
    fields = {
        ".metadata.name": restoration.claim.name,
        ".metadata.namespace": restoration.claim.namespace,
        ".spec.volumeName": restoration.volume.name,
    }
    edits = [f"{path} = {json.dumps(value)}" for path, value in fields.items()]
    edits += [f"del(.metadata[][{json.dumps(key)}]?)" for key in restoration.drops]
    edits += [f".metadata.labels[{json.dumps(key)}] = {json.dumps(value)}" for key, value in restoration.adds]
    return kubectl.from_note(
        restoration.volume, " | ".join([".claim", *edits]), "kubectl create --filename=-"
    )
