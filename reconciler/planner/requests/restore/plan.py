"""Turns chosen PVs into a restore request, and a restore request into its steps."""

import re
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from reconciler import steps
from reconciler.controllers.garbage import claims_going_with
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.namespace import Namespace
from reconciler.model.policy import Policy
from reconciler.model.reasons import Reason
from reconciler.model.snapshot import Snapshot
from reconciler.planner.effects import deletions, removals_after
from reconciler.planner.plan import Change, Effect, Intent, Refusal
from reconciler.planner.request import Restore
from reconciler.planner.requests.restore import wording
from reconciler.planner.requests.restore.applications import Applications
from reconciler.planner.requests.restore.choice import one_for_each_name, with_siblings
from reconciler.planner.requests.restore.earlier import (
    Earlier,
    earlier_by_namespace,
    earlier_of,
    was_restored,
)
from reconciler.planner.requests.restore.parts import Part, PartPlanner
from reconciler.planner.requests.restore.pods import is_meant_to_be_mounted

_LABEL = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_CLAIM_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")


def applications_in(snapshot: Snapshot, namespace: str) -> Applications:
    return Applications(snapshot, namespace, earlier_by_namespace(snapshot).get(namespace, ()))


def request_for(volumes: Iterable[Ref], options: Restore) -> Restore:
    """Return a request for these PVs, with the options of another."""
    first, *others = sorted(volumes)
    return replace(options, target=first, others=tuple(others) or msgspec.UNSET)


def narrow(snapshot: Snapshot, policy: Policy, request: Restore) -> tuple[Restore | None, dict[str, Refusal]]:
    """Return the request without the applications that cannot be restored, and a Refusal by PV name.

    The request is None if nothing is left.
    """
    refused: dict[str, Refusal] = {}
    chosen: list[Earlier] = []
    source = _source(snapshot, request)
    by_uid = {each.volume.uid: each for each in source.earlier}
    for ref in request.volumes:
        if ref.uid in by_uid:
            chosen.append(by_uid[ref.uid])
        else:
            refused[ref.name] = _not_restorable(snapshot, ref)
    choice = one_for_each_name(chosen)
    refused |= choice.refused
    kept: list[Ref] = []
    destination = _destination(source, request)
    planner = PartPlanner(destination, policy, request)
    for application in destination.split(_completed(source, request, choice.volumes)):
        try:
            kept += [item.restoration.volume for item in planner.plan(application).items]
        except Refusal as refusal:
            refused |= {each.volume.name: refusal for each in application}
    return (request_for(kept, request) if kept else None), refused


def plan_restore(snapshot: Snapshot, policy: Policy, request: Restore) -> Intent:
    source = _source(snapshot, request)
    by_uid = {each.volume.uid: each for each in source.earlier}
    chosen = [by_uid[ref.uid] for ref in request.volumes if ref.uid in by_uid]
    # An earlier plan that stopped near its end may have finished some PVs, and those are skipped. That is not
    # allowed when restoring into another namespace: roles are checked against the first PV's namespace, which
    # may no longer be that of the other PVs.
    stays = not request.namespace or request.namespace == source.namespace
    lacking = (ref for ref in request.volumes if ref.uid not in by_uid)
    for ref in lacking:
        volume = snapshot.volumes.get(ref.name)
        if not (chosen and stays and volume and was_restored(volume) and snapshot.claim_of(volume)):
            raise _not_restorable(snapshot, ref)
    for refusal in one_for_each_name(chosen).refused.values():
        raise Refusal(
            "name-taken", "One plan cannot restore two PVs to the same PVC name.", refusal.reasons[0]
        )
    return plan_for(source, policy, request, chosen)


def plan_for(source: Applications, policy: Policy, request: Restore, chosen: list[Earlier]) -> Intent:
    """Plan the restore of these PVs of one namespace, and of the others that their pods need."""
    destination = _destination(source, request)
    making = _namespace_steps(source, destination, chosen)
    whole, refusals = Part(), list[Reason]()
    planner = PartPlanner(destination, policy, request)
    for application in destination.split(_completed(source, request, chosen)):
        try:
            whole.add(planner.plan(application))
        except Refusal as refusal:
            refusals += map(Reason, refusal.codes, refusal.reasons)
    if refusals:
        raise Refusal.of(list(dict.fromkeys(refusals)))
    effects = list(_effects(source.snapshot, whole, making))
    return Intent(
        wording.summary(destination, whole, effects),
        [*making, *_steps(destination, whole)],
        effects,
        list(wording.notes(destination, whole, set(chosen), making)),
        warnings=list(wording.warnings(destination, policy, whole)),
    )


def _source(snapshot: Snapshot, request: Restore) -> Applications:
    volumes = filter(None, (snapshot.volumes.get(ref.name) for ref in request.volumes))
    found = next(filter(None, (earlier_of(snapshot, volume) for volume in volumes)), None)
    return applications_in(snapshot, found.saved.namespace if found else "")


def _destination(source: Applications, request: Restore) -> Applications:
    name = request.claim_name
    if name and (len(name) > 253 or not _CLAIM_NAME.fullmatch(name)):
        raise Refusal(
            "invalid-input", "A PVC's name is up to 253 lower-case letters, digits, hyphens and dots."
        )
    if name and request.others:
        raise Refusal("invalid-input", "Only one PV at a time can be restored under another name.")
    if not request.namespace or request.namespace == source.namespace:
        return source
    return Applications(source.snapshot, request.namespace, source.earlier, source.chains)


def _completed(source: Applications, request: Restore, chosen: list[Earlier]) -> list[Earlier]:
    renamed = request.claim_name and any(each.name != request.claim_name for each in chosen)
    completed = chosen if renamed else with_siblings(source, chosen)
    if request.claim_name and len(completed) > 1:
        raise Refusal("invalid-input", "Leave the name out: this PVC is restored together with others.")
    return completed


def _not_restorable(snapshot: Snapshot, ref: Ref) -> Refusal:
    volume = snapshot.volumes.get(ref.name)
    if volume is None or volume.uid != ref.uid:
        return Refusal("object-gone", f"{ref} is gone, or has been recreated under the same name.")
    if earlier_of(snapshot, volume):
        return Refusal(
            "invalid-input", f"PV {ref.name} belongs to another namespace, and needs a plan of its own."
        )
    return Refusal("not-in-quarantine", f"PV {ref.name} is not in quarantine: it is {volume.status.phase}.")


def _namespace_steps(
    source: Applications, destination: Applications, chosen: list[Earlier]
) -> list[steps.MakeNamespace]:
    snapshot, name = destination.snapshot, destination.namespace
    if name in snapshot.deleting_namespaces:
        raise Refusal(
            "namespace-gone",
            f"Namespace {name} is being deleted. Restore once the namespace is gone. The PVs stay in "
            "quarantine until then.",
        )
    unread = snapshot.gaps([kinds.NAMESPACE]) or snapshot.objects_in(name)
    if unread or any(each.name == name for each in snapshot.all(Namespace)):
        return []
    if destination is not source:
        raise Refusal("namespace-gone", f"There is no namespace {name}. Create the namespace first.")
    notes = (each.volume.retention for each in sorted(chosen, key=lambda each: (each.since, each.name)))
    saved = [note.namespace_labels for note in notes if note and note.namespace_labels is not None]
    labels = sorted(saved[-1].items()) if saved else []
    return [steps.MakeNamespace(target=Ref(kinds.NAMESPACE.name, "", name, ""), labels=tuple(labels))]


def _steps(applications: Applications, whole: Part) -> Iterator[steps.Step]:
    snapshot = applications.snapshot
    namespace = Ref(kinds.NAMESPACE.name, "", applications.namespace, "")
    restorations = tuple(item.restoration for item in whole.items)
    outgoing = tuple(
        steps.Outgoing(claim.ref, volume.ref if (volume := snapshot.volume_of(claim)) else None)
        for claim in sorted(whole.outgoing.values(), key=lambda claim: claim.name)
    )
    pods = tuple(sorted(pod.ref for pod in whole.pods.values()))
    if deleted := tuple(
        item.restoration.volume for item in whole.items if item.earlier.volume.object_deleted
    ):
        yield steps.RemakeVolumes(target=namespace, volumes=deleted)
    if outgoing:
        swapped = tuple(each for each in restorations if each.replaces)
        yield steps.BarClaims(target=namespace, outgoing=outgoing, restorations=swapped, pods=pods)

    # The first of these steps cannot be undone. After it, no cancel or freeze stops the plan halfway.
    rest: list[steps.Step] = [
        steps.DeleteClaim(target=claim.ref, volume=item.restoration.volume)
        for item in whole.items
        if item.earlier.stage == "parked" and (claim := applications.claim(item.name))
    ]
    if free := tuple(each for each in restorations if not each.replaces):
        rest.append(steps.PinClaims(target=namespace, restorations=free))
    claims = {item.earlier: item.restoration.claim for item in whole.items}
    rest += [
        steps.AttachClaims(
            target=set_restore.clone_set.ref,
            claims=tuple(claims[each] for each in set_restore.attached),
            turns_reuse_on=set_restore.turns_reuse_on,
        )
        for set_restore in whole.set_restores
        if set_restore.attached
    ]
    if outgoing:
        controllers = {owner.uid for pod in whole.pods.values() if (owner := pod.controller)}
        controllers |= {set_restore.clone_set.uid for set_restore in whole.set_restores}
        rest.append(
            steps.SwapOutClaims(
                target=namespace, outgoing=outgoing, pods=pods, controllers=tuple(sorted(controllers))
            )
        )
    takeovers = [each for each in whole.set_restores if each.takeover.earlier_ids or each.turns_reuse_off]
    rest.append(
        steps.BindVolumes(
            target=namespace,
            restorations=restorations,
            outgoing=outgoing,
            takeovers=tuple(each.takeover for each in takeovers),
        )
    )
    rest += [
        steps.AwaitInstances(target=e.clone_set.ref, takeover=e.takeover, turns_reuse_off=e.turns_reuse_off)
        for e in takeovers
    ]
    names = tuple(item.name for item in whole.items)
    by_operator = (pod for pod in whole.pods.values() if pod.controller and not snapshot.workload_of(pod))
    mounted = {name for pod in by_operator for name in pod.spec.named_claims}
    before = tuple(name for name in sorted(names) if name in mounted or applications.awaits_pod(name))
    if takeovers or before or any(is_meant_to_be_mounted(applications, name) for name in names):
        rest.append(steps.AwaitPods(target=namespace, claims=names, mounted_before=before))
    retained = tuple(item.restoration.volume.name for item in whole.items if item.retained_as)
    rest.append(steps.FinishRestore(target=namespace, restorations=restorations, retained=retained))
    yield replace(rest[0], recheck=bool(outgoing))
    yield from (replace(step, joined=True) for step in rest[1:])


def _effects(snapshot: Snapshot, whole: Part, making: list[steps.MakeNamespace]) -> Iterator[Effect]:
    yield from (Effect(Change.NAMESPACE_MADE, step.target) for step in making)
    for item in whole.items:
        volume = item.earlier.volume
        if volume.object_deleted:
            yield Effect(Change.VOLUME_REMADE, volume.ref)
        yield Effect(Change.CLAIM_RESTORED, replace(item.restoration.claim, uid=""))
        for ref in item.restoration.unreserves:
            yield Effect(Change.VOLUME_QUARANTINED, ref, snapshot.volumes[ref.name].size)
        change = Change.VOLUME_PROTECTED if item.retained_as else Change.VOLUME_UNPROTECTED
        yield Effect(change, volume.ref, volume.size)
        if item.earlier.stage == "parked" and (claim := snapshot.claim_of(volume)):
            yield Effect(Change.CLAIM_DELETED, claim.ref)
    pods = sorted(whole.pods.values(), key=lambda pod: pod.name)
    yield from (Effect(Change.POD_REPLACED, pod.ref) for pod in pods)
    yield from removals_after(snapshot, pods)
    yield from deletions(snapshot, [*whole.outgoing.values(), *claims_going_with(snapshot, pods)])
    yield from (
        Effect(Change.WORKLOAD_CHANGED, e.clone_set.ref) for e in whole.set_restores if e.turns_reuse_off
    )
