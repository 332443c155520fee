"""Steps of a restore: free the name if another PVC has it, and bind a PVC of that name to the PV."""

from reconciler import steps
from reconciler.executor.client import Client, Live
from reconciler.executor.handler import Handler
from reconciler.executor.handlers.pods import evict
from reconciler.executor.handlers.volumes import end_retention, retained_for
from reconciler.executor.manifests import Manifest, fitting_spec
from reconciler.executor.notes import renew_note
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model.meta import Ref
from reconciler.model.pod import Pod
from reconciler.model.storage import RESTORED_ANNOTATION, Claim, Volume, claim_ref_fields


def _reserved(volume: Volume, claim: Ref) -> bool:
    return (volume.claim_namespace, volume.reserved_for) == (claim.namespace, claim.name)


def _reserve(client: Client, volume: Live[Volume], claim: Ref, plan_id: str) -> None:
    """From then on, the binder gives it to the next unbound PVC of that name, whoever makes that."""
    name = Ref(claim.kind, claim.namespace, claim.name, "")
    client.patch(
        volume, {"metadata": {"annotations": {RESTORED_ANNOTATION: plan_id}}, "spec": claim_ref_fields(name)}
    )


def _unreserve(client: Client, volume: Live[Volume], former: Ref) -> None:
    client.patch(
        volume, {"metadata": {"annotations": {RESTORED_ANNOTATION: None}}, "spec": claim_ref_fields(former)}
    )


def _require_quarantined(volume: Volume) -> None:
    if volume.deleting or volume.policy != "Retain":
        raise Blocked(f"{volume.ref} is no longer retained.")
    if not volume.quarantined:
        raise Blocked(f"{volume.ref} is no longer in quarantine.")


def _require_fit(volume: Live[Volume], claim: Live[Claim]) -> None:
    """Of what no snapshot holds. A PVC that does not fit would be given a new PV, or none."""
    asked, offered = claim.manifest["spec"], volume.manifest["spec"]
    for key in ("volumeMode", "volumeAttributesClassName"):
        if asked.get(key) != offered.get(key):
            raise Blocked(f"{claim.object.ref} and {volume.object.ref} differ in {key}.")
    if lacking := set(asked["accessModes"]) - set(offered["accessModes"]):
        raise Blocked(f"{claim.object.ref} asks for {min(lacking)}, which {volume.object.ref} lacks.")


class VacateClaim(Handler[steps.VacateClaim]):
    """The PV is reserved first. Wherever the plan stops after that, the pods' next PVC binds to it."""

    # A database may take its time to shut down.
    deadline_seconds = 1800

    def observe(self) -> str | None:
        volume = self.require(self.step.target, Volume).object
        # A write whose reply was lost has changed the plan, and the rest must follow it.
        self.record.accepted |= self.record.wrote and _reserved(volume, self.step.claim)
        # Pods first: one that started on the next PVC of the name is then seen with this one gone.
        holders = self._holders()
        live = self.client.get(self.step.claim, Claim)
        if live is None:
            return f"{self.step.claim} is gone."
        if strangers := [pod for pod in holders if pod.ref not in self.step.pods]:
            raise Blocked(f"{strangers[0].ref} now mounts {self.step.claim}.")
        if not (live.object.deleting and _reserved(volume, self.step.claim)):
            return None
        if any(not pod.deleting for pod in holders):
            return None
        if holders:
            raise Waiting(f"{holders[0].ref} is terminating.")
        raise Waiting(f"The PVC waits on finalizers: {', '.join(live.object.metadata.finalizers)}.")

    def act(self) -> None:
        claim = self.client.get(self.step.claim, Claim)
        if claim is None:
            return
        volume = self.require(self.step.target, Volume)
        _require_quarantined(volume.object)
        self._require_retained(claim.object)
        pods = [p for ref in self.step.pods if (p := self.client.get(ref, Pod)) and not p.object.deleting]
        if not claim.object.deleting:
            self.require_unmarked(claim.object)
            _require_fit(volume, claim)
            # Deleting the PVC cannot be taken back, so a budget must not first object after that.
            for pod in pods:
                evict(self.client, pod, only_try=True)
        if not _reserved(volume.object, self.step.claim):
            _reserve(self.client, volume, self.step.claim, self.context.plan_id)
        elif not claim.object.deleting:
            self.client.delete(claim, propagationPolicy="Orphan")
        elif pods:
            evict(self.client, pods[0])

    def put_back(self) -> str | None:
        volume = self.client.get(self.step.target, Volume) if self.record.wrote else None
        if volume is None or (note := volume.object.retention) is None:
            return None
        claim = self.client.get(self.step.claim, Claim)
        if claim is None or claim.object.deleting:
            return None
        if _reserved(volume.object, self.step.claim):
            _unreserve(self.client, volume, note.former_claim)
        return f"{self.step.claim} stays as it was, and {self.step.target} in quarantine."

    def left_behind(self) -> str | None:
        if not self.record.wrote or self.record.state == "put-back":
            return None
        return (
            f"{self.step.claim} may have been deleted, with its PV retained. {self.step.target} is set aside "
            "for the next PVC of that name: restart the pods, or restore it again."
        )

    def _holders(self) -> list[Pod]:
        return [pod for pod in self.pods_naming(self.step.claim) if pod.spec.node_name]

    def _require_retained(self, claim: Claim) -> None:
        """Its own PV, and those of the PVCs that go with the pods."""
        if self.step.volume is None and claim.status.phase == "Bound":
            raise Blocked(f"{claim.ref} has been bound to a PV that is not retained.")
        for step in self.context.plan.steps:
            if isinstance(step, steps.RetainVolume) and (live := self.client.get(step.target, Volume)):
                own = step.target == self.step.volume
                if not retained_for(live.object, step.claim) or (own and live.object.deleting):
                    raise Blocked(f"{step.target} is no longer retained, so the swap goes no further.")


class RestoreClaim(Handler[steps.RestoreClaim]):
    """Three writes: reserve the volume for the name, make the claim, and once bound return the policy.
    A controller may make the claim first, which does as well."""

    def observe(self) -> str | None:
        volume, live = self._look()
        if live is None:
            return None
        claim = live.object
        if self._is_to_be_offered(volume.object, claim):
            return None
        if not (volume.object.awaited_by(claim) or volume.object.bound_to(claim.uid)):
            raise Blocked(f"Another PVC has taken the name of {self.step.claim}. Restore under another name.")
        if claim.deleting:
            raise Blocked(f"{self.step.claim} is being deleted again, so the PV stays retained.")
        if not _bound_together(volume.object, claim):
            raise Waiting(f"{self.step.claim} is not bound to the PV yet.")
        if volume.object.retention is None:
            return f"{self.step.claim} is bound, and the PV's policy is {volume.object.policy}."
        if retained_for(volume.object, claim.ref) and (reason := self._to_retain(volume.object, claim)):
            return f"{self.step.claim} is bound, and its PV stays on Retain, as {reason}."
        return None

    def act(self) -> None:
        volume, claim = self._look()
        if claim is not None and not self._is_to_be_offered(volume.object, claim.object):
            if claim.object.deleting or not _bound_together(volume.object, claim.object):
                return
            if self._to_retain(volume.object, claim.object):
                renew_note(self.client, volume, claim, self.now)
            else:
                end_retention(self.client, volume)
            return
        _require_quarantined(volume.object)
        if _reserved(volume.object, self.step.claim):
            self.client.create(self._manifest(volume))
            return
        if claim is None:
            # A missing namespace or a full quota shows here, before the volume is touched.
            self.client.create(self._manifest(volume), only_try=True)
        else:
            _require_fit(volume, claim)
        _reserve(self.client, volume, self.step.claim, self.context.plan_id)

    def put_back(self) -> str | None:
        volume = self.client.get(self.step.target, Volume) if self.record.wrote else None
        # After a swap the reservation is the pods' way back to their data.
        if volume is None or volume.object.retention is None or self.step.joined:
            return None
        former = volume.object.retention.former_claim
        # Otherwise it is back already, as after a reply that was lost.
        if not volume.object.bound_to(former.uid):
            claim = self.client.named(self.step.claim, Claim)
            if not _reserved(volume.object, self.step.claim) or (
                claim and volume.object.awaited_by(claim.object)
            ):
                return None
            _unreserve(self.client, volume, former)
        return f"{self.step.target} is back in quarantine."

    def left_behind(self) -> str | None:
        if self.record.wrote and self.record.state != "put-back":
            return f"{self.step.target} is still retained, and set aside for {self.step.claim}."
        return None

    def _to_retain(self, volume: Volume, claim: Claim) -> str:
        return self.step.retained_as or self.context.reasons_in(claim.namespace).to_retain(claim, volume)

    def _look(self) -> tuple[Live[Volume], Live[Claim] | None]:
        # The binder writes the PV first, so a PVC that is read first is never ahead of it.
        claim = self.client.named(self.step.claim, Claim)
        return self.require(self.step.target, Volume), claim

    def _is_to_be_offered(self, volume: Volume, claim: Claim) -> bool:
        """It is the PVC that the plan found waiting, and the PV is not reserved for it yet."""
        unbound = claim.spec.volume_name in ("", volume.name) and not claim.deleting
        offered = _reserved(volume, self.step.claim) or volume.bound_to(claim.uid)
        return claim.ref == self.step.waiting and unbound and not offered

    def _manifest(self, volume: Live[Volume]) -> Manifest:
        note = volume.object.retention
        assert note is not None
        saved = note.claim_metadata
        return {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {
                "name": self.step.claim_name,
                "namespace": self.step.namespace,
                "labels": saved.labels,
                "annotations": saved.annotations,
            },
            # From the PV, which may have been resized since the note.
            "spec": fitting_spec(volume.manifest) | {"volumeName": volume.object.name},
        }


def _bound_together(volume: Volume, claim: Claim) -> bool:
    return volume.bound_to(claim.uid) and volume.status.phase == claim.status.phase == "Bound"
