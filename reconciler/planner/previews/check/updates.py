"""Compares a manifest with its live object: what differs, and which pods and PVCs are lost as a result."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from reconciler.controllers import update as controllers
from reconciler.controllers.apply.outcome import Applied, Outcome
from reconciler.controllers.apply.refusals import pod_policy
from reconciler.controllers.apply.versions import converted
from reconciler.controllers.forecast import LEAVING, Forecast, Member
from reconciler.controllers.garbage import doomed_with
from reconciler.controllers.limits import cloneset_limits
from reconciler.controllers.update import Spec, Update
from reconciler.model import kinds
from reconciler.model.claim_mentions import at
from reconciler.model.decode import decode_item
from reconciler.model.keys import Key
from reconciler.model.manifest import Ceiling, Json, Manifest, dict_at
from reconciler.model.meta import Object
from reconciler.model.phrases import count, listed
from reconciler.model.workload import Workload
from reconciler.planner.previews.check import safer
from reconciler.planner.previews.check.scene import Scene, blank
from reconciler.planner.previews.check.shapes import ObjectChange
from reconciler.planner.previews.check.stakes import Stake
from reconciler.planner.previews.check.veil import Veil
from reconciler.planner.previews.losses import DeletedClaim, loss_of

_GOING = (*LEAVING, "recreated")


class Comparison:
    """Compares one object. `manifest` is None if only the workload's autoscaler is in the change."""

    def __init__(
        self,
        scene: Scene,
        live: Object,
        original: Json,
        manifest: Manifest | None,
        veil: Veil | None = None,
        *,
        ceiling: Ceiling | None = None,
    ) -> None:
        """Prepare the comparison. A `ceiling` replaces the limit that the manifests' autoscaler sets."""
        self._scene, self._live, self._manifest, self._veil = scene, live, manifest, veil
        if veil:
            template = veil.over(dict_at(original, "spec", "template"))
            original = original | {"spec": dict_at(original, "spec") | {"template": template}}
        self._key = Key.of(live)
        self._ceiling = ceiling or scene.change.ceilings.get(self._key)
        kind = self._key.known_kind
        assert kind is not None
        self._kind = kind
        self._api_version = manifest.api_version if manifest else live.ref.api_version
        if isinstance(live, Workload):
            original = converted(original, live, self._api_version)
        original = original | {"apiVersion": self._api_version}
        replaces = manifest is not None and scene.force_on(manifest).replaces
        self._applied = Applied(kind, original, manifest, scene.change.former(self._key), replaces=replaces)

    @property
    def refused(self) -> bool:
        return any(outcome.refusals for outcome in self._applied.outcomes if not outcome.doubt)

    def result(self) -> ObjectChange:
        """Return the costliest of the object's possible outcomes. An uncertain outcome only adds a doubt."""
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
        change = replace(worst, doubts=tuple(dict.fromkeys(doubts)))
        if not self.refused:
            return change
        why = (
            "People and tools often work around a refused change by deleting the object, and often its PVCs "
            "too."
        )
        return self._scene.stakes.doubted(change, self._scene.stakes.below(self._key), why)

    def _judge(self, outcome: Outcome) -> ObjectChange:
        warnings = list(outcome.refusals)
        if outcome.paths and (unknown := self._applied.unknown_fields):
            warnings.append(
                "These fields are unknown at their place in the manifest, and have no effect: "
                f"{listed(unknown)}."
            )
        change = replace(blank(self._key, "changed", self._manifest), paths=tuple(outcome.paths))
        if not isinstance(self._live, Workload):
            return replace(change, warnings=tuple(warnings))
        old, new = self._spec(self._applied.before, self._live), self._spec(outcome.stored, self._live)
        if at(outcome.stored, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") and any(
            path.endswith(".whenDeleted") for path in outcome.paths
        ):
            warnings.append("From now on, deleting the set deletes its PVCs.")
        ceiling = self._ceiling
        capped = ceiling is not None and ceiling.replicas < (new.workload.replicas or 0)
        if ceiling and capped:
            new = Spec(replace(new.workload, replicas=ceiling.replicas), new.template, new.pod_policy)
            warnings.append(
                f"{ceiling.autoscaler.key} allows fewer replicas than the workload would have, and scales "
                "it down."
            )
            change = replace(change, paths=tuple(dict.fromkeys((*change.paths, "spec.replicas"))))
        if self._live.released_in_steps and old.template != new.template:
            new = Spec(replace(new.workload, paused=False, partition=0), new.template, new.pod_policy)
            warnings.append(
                "Kruise Rollouts updates this workload in steps, whatever its pause and its partition say."
            )
        change = replace(change, warnings=tuple(warnings))
        if _steering(old) == _steering(new):
            return change
        return self._followed(change, Update(old, new, self._template_of), capped)

    def _spec(self, stored: Json, live: Workload) -> Spec:
        metadata = {"name": live.name, "labels": stored["metadata"]["labels"]}
        data = msgspec.json.encode({"metadata": metadata, "spec": stored["spec"]})
        workload = decode_item(self._kind, self._api_version, data)
        assert isinstance(workload, Workload)
        # Only pods created under a start ordinal show whether Kruise respects it, so treat a new one as
        # unseen.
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
        if template and self._veil:
            template = self._veil.over(template)
        return self._applied.normalizer.template(template) if template else None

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
        change = self._under_feature_gates(change, update, forecast)
        # A CloneSet's new pods get new PVCs. An ephemeral PVC is meant to start empty.
        kept = any(loss.deleted and loss.data in ("retained", "protected") for loss in change.claims)
        renewed = kept and new.kind == "CloneSet" and bool(new.claim_specs and change.recreated_pods)
        if (change.costly or renewed) and not change.accepted:
            way = safer.for_update(update, forecast, replicas_dropped=dropped, capped=capped)
            way = safer.KEEP_NAMES if way == safer.RETAIN_FIRST and not change.costly else way
            return replace(change, safer=way, starts_empty=renewed and not change.costly)
        if self._swaps_claims(old, new):
            return replace(change, safer=change.safer or safer.KEEP_NAMES, starts_empty=True)
        return change

    def _swaps_claims(self, old: Workload, new: Workload) -> bool:
        """Return whether the pods give up a PVC with data for one that is yet to be made."""
        claims = self._scene.snapshot.claims
        before, after = (
            {(old.namespace, name) for name in each.template.named_claims} for each in (old, new)
        )
        left = any(key in claims and claims[key].spec.volume_name for key in before - after)
        return left and any(key not in claims for key in after - before)

    def _under_feature_gates(self, change: ObjectChange, update: Update, forecast: Forecast) -> ObjectChange:
        """Return the change with the doubts that depend on Kruise's feature gates, which cannot be read."""
        scene, old, new = self._scene, update.old.workload, update.new.workload
        updated = [member for member in forecast.having("kept") if member.updated]
        behind = len(forecast.having("kept")) - len(updated)
        rolls_back = (
            new.kind == "CloneSet"
            and new.partition != old.partition
            and update.old.template == update.new.template
            and 0 < behind < cloneset_limits(new, new.replicas or 0).partition
        )
        gates = {
            "The PVC templates differ too. Under its feature gate RecreatePodWhenChangeVCTInCloneSetGate, "
            "Kruise deletes the pods and their PVCs. Change the PVC templates in a commit of their own, "
            "after this update.": [member for member in forecast.members if member.gated],
            "The partition asks for more old pods than there are. Under its feature gate "
            "CloneSetPartitionRollback, Kruise rolls pods back, which may delete their PVCs.": updated
            * rolls_back,
        }
        for why, members in gates.items():
            claims = (claim for member in members for claim in doomed_with(scene.snapshot, forecast, member))
            change = scene.stakes.doubted(change, map(Stake, claims), why)
        return change

    def _losses(self, forecast: Forecast) -> Iterator[DeletedClaim]:
        snapshot = self._scene.snapshot
        tied = {member for member in forecast.members if member.uncertain or member.uncertain_later}
        doomed = {
            m: doomed_with(snapshot, forecast, m) for m in (*tied, *forecast.having(*_GOING, "blocked"))
        }
        # It does not matter which pods a scale-down removes if the rollout then recreates the rest.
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
            yield (
                f"{listed(managers)} set the current replica count, and applying the manifest overrides "
                "that count."
            )
        if forecast.stall:
            yield forecast.stall
        if held := _names(forecast.having("held")):
            yield f"A preDelete hook delays the deletion of {listed(held)}, until the hook is cleared."
        if new.kind == "CloneSet" and (waiting := sum(not m.updated for m in forecast.having("kept"))):
            yield _not_reached(new, waiting)


def _not_reached(clone_set: Workload, waiting: int) -> str:
    """Return a warning about the pods that stay on an old revision, and so were not judged."""
    pods = count(waiting, "pod")
    if clone_set.paused:
        return f"The pause keeps {pods} on the old revision. Check again before you unpause the set."
    if cloneset_limits(clone_set, clone_set.replicas or 0).partition >= waiting:
        return f"The partition keeps {pods} on the old revision. Check again before you lower it."
    return f"The update does not yet reach {pods}. Check again before you let the update continue."


def _steering(spec: Spec) -> tuple[object, ...]:
    """Return the parts of a spec that make a controller touch a pod. PVC templates affect only new pods."""
    return replace(spec.workload, claim_specs=()), spec.template, spec.pod_policy


def _names(members: list[Member]) -> tuple[str, ...]:
    return tuple(sorted(member.name for member in members))
