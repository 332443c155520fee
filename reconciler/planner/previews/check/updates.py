"""A manifest against its live object: what differs, and which pods and PVCs that costs."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from reconciler.controllers import update as controllers
from reconciler.controllers.apply.outcome import Applied, Outcome
from reconciler.controllers.apply.refusals import pod_policy
from reconciler.controllers.apply.versions import converted
from reconciler.controllers.forecast import LEAVING, Forecast, Member
from reconciler.controllers.garbage import doomed_with
from reconciler.controllers.update import Spec, Update
from reconciler.model import kinds
from reconciler.model.claim_mentions import at
from reconciler.model.decode import decode_item
from reconciler.model.keys import Key
from reconciler.model.manifest import Json, Manifest, dict_at
from reconciler.model.meta import Object
from reconciler.model.phrases import count, listed
from reconciler.model.workload import Workload
from reconciler.planner.previews.check import safer
from reconciler.planner.previews.check.scene import Scene, blank
from reconciler.planner.previews.check.shapes import ObjectChange
from reconciler.planner.previews.losses import DeletedClaim, loss_of

_GOING = (*LEAVING, "recreated")


class Comparison:
    """With no manifest, only an autoscaler's manifest bears on the workload."""

    def __init__(self, scene: Scene, live: Object, original: Json, manifest: Manifest | None) -> None:
        self._scene, self._live, self._manifest = scene, live, manifest
        self._key = Key.of(live)
        kind = self._key.known_kind
        assert kind is not None
        self._kind = kind
        self._api_version = manifest.api_version if manifest else live.ref.api_version
        if isinstance(live, Workload):
            original = converted(original, live, self._api_version)
        original = original | {"apiVersion": self._api_version}
        self._applied = Applied(kind, original, manifest, scene.change.former(self._key))

    @property
    def refused(self) -> bool:
        return any(outcome.refusals for outcome in self._applied.outcomes if not outcome.doubt)

    def result(self) -> ObjectChange:
        """Of the ways that the object may end up, the one that costs most. Those in doubt only warn."""
        judged = [(outcome, self._judge(outcome)) for outcome in self._applied.outcomes]
        worst = max((change for outcome, change in judged if not outcome.doubt), key=lambda c: len(c.costly))
        known, doubts = {loss.claim for loss in worst.costly}, list(worst.doubts)
        for outcome, other in judged:
            doubts += other.doubts if outcome.doubt == "" else ()
            if outcome.doubt and (more := [loss for loss in other.costly if loss.claim not in known]):
                paths = listed(f"`{path}`" for path in other.paths if path not in worst.paths)
                doubts.append(
                    f"These may change too, which would delete {count(len(more), 'PVC')} with data: "
                    f"{paths or 'the same paths, further'}. {outcome.doubt}"
                )
            elif outcome.doubt and other.doubts:
                doubts += other.doubts
        return replace(worst, doubts=tuple(dict.fromkeys(doubts)))

    def _judge(self, outcome: Outcome) -> ObjectChange:
        warnings = list(outcome.refusals)
        if outcome.paths and (unknown := self._applied.unknown_fields):
            warnings.append(
                f"These fields are not known where they stand, and count for nothing: {listed(unknown)}."
            )
        change = replace(blank(self._key, "changed", self._manifest), paths=tuple(outcome.paths))
        if not isinstance(self._live, Workload):
            return replace(change, warnings=tuple(warnings))
        old, new = self._spec(self._applied.before, self._live), self._spec(outcome.stored, self._live)
        if at(outcome.stored, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") and any(
            path.endswith(".whenDeleted") for path in outcome.paths
        ):
            warnings.append("From now on, deleting the set deletes its PVCs.")
        ceiling = self._scene.change.ceilings.get(self._key)
        capped = ceiling is not None and ceiling.replicas < (new.workload.replicas or 0)
        if ceiling and capped:
            new = Spec(replace(new.workload, replicas=ceiling.replicas), new.template, new.pod_policy)
            warnings.append(f"{ceiling.autoscaler.key} allows fewer replicas than that, and scales it down.")
            change = replace(change, paths=tuple(dict.fromkeys((*change.paths, "spec.replicas"))))
        if self._live.released_in_steps and old.template != new.template:
            new = Spec(replace(new.workload, paused=False, partition=0), new.template, new.pod_policy)
            warnings.append("Kruise Rollouts releases it in steps, whatever its pause and its partition say.")
        change = replace(change, warnings=tuple(warnings))
        if _steering(old) == _steering(new):
            return change
        return self._followed(change, Update(old, new, self._template_of), capped)

    def _spec(self, stored: Json, live: Workload) -> Spec:
        metadata = {"name": live.name, "labels": stored["metadata"]["labels"]}
        data = msgspec.json.encode({"metadata": metadata, "spec": stored["spec"]})
        workload = decode_item(self._kind, self._api_version, data)
        assert isinstance(workload, Workload)
        # Only pods that the set has made under a start ordinal show whether Kruise heeds it.
        unseen = workload.start_ordinal != live.start_ordinal
        meta = (
            replace(live.metadata, generation=live.status.observed_generation + 1)
            if unseen
            else live.metadata
        )
        workload = replace(workload, metadata=meta, status=live.status, selector=live.selector)
        return Spec(workload, dict_at(stored, "spec", "template"), pod_policy(stored["spec"]))

    def _template_of(self, item: Object) -> Json | None:
        whole = self._scene.originals.of(item) or {}
        template = dict_at(whole.get("data", whole), "spec", "template")
        if isinstance(item, Workload):
            dict_at(template, "metadata", "labels").pop("pod-template-hash", None)
        return self._applied.speller.template(template) if template else None

    def _followed(self, change: ObjectChange, update: Update, capped: bool) -> ObjectChange:
        scene, old, new = self._scene, update.old.workload, update.new.workload
        needed = [kinds.POD, kinds.CLAIM, *([kinds.REPLICA_SET] if self._kind == kinds.DEPLOYMENT else [])]
        if unread := scene.unread(needed, old.namespace):
            return replace(change, doubts=tuple(unread))
        forecast = controllers.forecast(scene.snapshot, update, scene.now)
        spare = controllers.spare_claims_lost(scene.snapshot, update)
        losses = {loss.claim: loss for loss in self._losses(forecast)}
        losses |= {loss.claim: loss for loss in (loss_of(scene.snapshot, claim) for claim in spare)}
        given = self._manifest is None or at(self._manifest.body, "spec", "replicas") is not None
        dropped = not given and not capped and new.replicas != old.replicas
        going = [member.pod for member in forecast.having(*_GOING, "blocked")]
        change = replace(
            change,
            removed_pods=_names(forecast.having(*LEAVING)),
            recreated_pods=_names(forecast.having("recreated")),
            updated_pods=_names(forecast.having("updated")),
            uncertain_pods=_names([m for m in forecast.members if m.uncertain or m.uncertain_later]),
            claims=tuple(losses[name] for name in sorted(losses)),
            warnings=(*change.warnings, *self._warnings(update, forecast, dropped, capped)),
            doubts=tuple(scene.missing_from_file([old], going)),
        )
        if not change.costly or change.accepted:
            return change
        return replace(
            change, safer=safer.for_update(update, forecast, replicas_dropped=dropped, capped=capped)
        )

    def _losses(self, forecast: Forecast) -> Iterator[DeletedClaim]:
        snapshot = self._scene.snapshot
        tied = {member for member in forecast.members if member.uncertain or member.uncertain_later}
        doomed = {
            m: doomed_with(snapshot, forecast, m) for m in (*tied, *forecast.having(*_GOING, "blocked"))
        }
        # It makes no odds which pods a scale-down takes if the rollout then takes the rest.
        matters = any(member.fate not in _GOING for member in tied)
        for member, claims in doomed.items():
            unsure = member.fate == "blocked" or (matters and member in tied)
            for claim in claims:
                yield loss_of(snapshot, claim, deleted=member.fate in _GOING, uncertain=unsure)

    def _warnings(self, update: Update, forecast: Forecast, dropped: bool, capped: bool) -> Iterator[str]:
        old, new = update.old.workload, update.new.workload
        if dropped:
            yield "The manifest no longer sets `spec.replicas`, which resets it to 1."
        elif new.replicas != old.replicas and not capped and (managers := self._applied.replica_managers):
            yield f"{listed(managers)} set the present size, and applying the manifest overrides it."
        if forecast.stall:
            yield forecast.stall
        if held := _names(forecast.having("held")):
            yield f"A preDelete hook delays the deletion of {listed(held)}, until the hook is cleared."
        if any(member.gated for member in forecast.members):
            yield (
                "The PVC templates differ too. If Kruise runs with the "
                "RecreatePodWhenChangeVCTInCloneSetGate feature gate, it deletes the pods and their PVCs."
            )
        if new.kind == "CloneSet" and (waiting := sum(not m.updated for m in forecast.having("kept"))):
            yield f"The update does not yet reach {count(waiting, 'pod')}. Check what lets it go on too."


def _steering(spec: Spec) -> tuple[object, ...]:
    """All that makes a controller touch a pod. PVC templates bear only on pods yet to be made."""
    return replace(spec.workload, claim_specs=()), spec.template, spec.pod_policy


def _names(members: list[Member]) -> tuple[str, ...]:
    return tuple(sorted(member.name for member in members))
