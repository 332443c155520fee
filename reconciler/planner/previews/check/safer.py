"""Suggests a safer way to make a change that would destroy data, with the YAML lines to commit."""

from collections.abc import Iterable

from reconciler.controllers import pruning
from reconciler.controllers.cloneset.method import method_between
from reconciler.controllers.forecast import Forecast
from reconciler.controllers.update import Update
from reconciler.model.deployers import APPLICATION, APPLICATION_SET, HELM_RELEASE, KUSTOMIZATION
from reconciler.model.keys import Key, Type
from reconciler.model.manifest import Json, dict_at
from reconciler.model.revision import revision_for
from reconciler.model.wire.cloneset import pause_fields
from reconciler.model.workload import HOLD_ANNOTATION, Workload
from reconciler.planner.previews.check.shapes import ACCEPT_ANNOTATION, Safer


def _yaml(fields: Json, indent: str = "") -> str:
    return (
        "".join(
            f"{indent}{name}:\n{_yaml(value, indent + '  ')}"
            if isinstance(value, dict)
            else f"{indent}{name}: {value}\n"
            for name, value in fields.items()
        )
        .replace(": True", ": true")
        .replace(": False", ": false")
    )


def _annotated(name: str, value: str) -> Json:
    return {"metadata": {"annotations": {name: value}}}


ACCEPT_LINES = _yaml(_annotated(ACCEPT_ANNOTATION, '"true"'))
_MOST_NAMESPACES = 8
_RETAIN = "protect the PVs first, with `fleetkeeper protect`"
# The fields that make a deployer leave its objects in the cluster when it is deleted.
_LEAVE_OBJECTS: dict[Type, Json] = {
    APPLICATION: {"metadata": {"finalizers": []}},
    KUSTOMIZATION: {"spec": {"prune": False, "deletionPolicy": "Orphan"}},
    HELM_RELEASE: {"spec": {"suspend": True}},
}
_SCRATCH = Safer(
    "These PVCs live only as long as their pods. If their data is disposable, accept the loss with this "
    "annotation.",
    ACCEPT_LINES,
)
RETAIN_FIRST = Safer(f"Leave this change out or, to go ahead, {_RETAIN}.")
NO_RETAIN = Safer(
    "Retain would not keep this data. Back the data up and accept the risk, or leave this change out."
)
FOR_GENERATED = Safer(
    "First deploy the ApplicationSet with these lines, and with no finalizer in its template. "
    "What its Applications deploy then stays in the cluster.",
    _yaml({"spec": {"syncPolicy": {"preserveResourcesOnDeletion": True}}}),
)
KEEP_NAMES = Safer(
    "Keep the PVCs, under their names and in their namespace. Otherwise copy the data to the new ones, "
    "or bind those to the old PVs, before the pods take traffic."
)
ROLL_BACK = Safer(
    "Have Flux roll a failed upgrade back.",
    _yaml({"spec": {"upgrade": {"remediation": {"strategy": "rollback"}}}}),
)
KEEP_RETAIN = Safer("Leave the PV on Retain.", _yaml({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))


def for_update(update: Update, forecast: Forecast, *, replicas_dropped: bool, capped: bool) -> Safer:
    old, new = update.old.workload, update.new.workload
    shrinks = (new.replicas or 0) < (old.replicas or 0)
    if capped:
        return Safer(f"Keep the autoscaler's maximum at {old.replicas} or more or, to go ahead, {_RETAIN}.")
    if not new.claim_specs and not old.claim_specs and not replicas_dropped:
        return _SCRATCH
    steps: list[str] = []
    fields: Json = {"spec": {}}
    if shrinks and new.deletes_claims_when_scaled and not replicas_dropped:
        steps.append("Let the PVCs outlive a scale-down.")
        fields["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenScaled": "Retain"}
    elif shrinks:
        steps.append(
            "Keep the replica count."
            if replicas_dropped
            else f"Keep the replica count or, to scale down, {_RETAIN}."
        )
        fields["spec"]["replicas"] = old.replicas
    if new.kind == "CloneSet":
        steps += _clone_set(update, forecast, fields)
    if not steps:
        return RETAIN_FIRST if new.kind == "CloneSet" or shrinks else _SCRATCH
    return Safer(" ".join(steps), _yaml(dict(sorted(fields.items()))))


def _clone_set(update: Update, forecast: Forecast, fields: Json) -> list[str]:
    """Return the safer steps for a CloneSet's update, and add their YAML to `fields`."""
    old, new, spec = update.old.workload, update.new.workload, fields["spec"]
    steps = []
    alpha = new.api_version.endswith("/v1alpha1")
    reuse = {"disablePVCReuse": False} if alpha else {"enablePVCReuse": True}
    rolls = (
        not new.paused and new.update_policy != "OnDelete" and any(not m.updated for m in forecast.members)
    )
    if rolls and _could_go_in_place(update):
        steps.append("Update the pods in place, which keeps their PVCs.")
        pace: Json = {"maxSurge": 0} if new.max_surge else {}
        if new.max_unavailable in (0, "0%"):
            pace["maxUnavailable"] = 1
        pace = {"type" if alpha else "podUpdatePolicy": "InPlaceIfPossible"} | pace
        spec["updateStrategy"] = pace if alpha else {"rollingUpdate": pace}
    elif rolls and not old.released_in_steps:
        steps.append(
            "Pause the set in the same commit, then approve `keep-claims` in Fleetkeeper. "
            "That remedy replaces the pods and keeps their PVCs."
        )
        fields |= _annotated(HOLD_ANNOTATION, '"true"')
        spec |= pause_fields(new.ref, paused=True) | ({} if new.reuses_claims else {"scaleStrategy": reuse})
    if old.reuses_claims and not new.reuses_claims:
        steps.append("Leave PVC reuse on.")
        spec["scaleStrategy"] = reuse
    return steps


def _could_go_in_place(update: Update) -> bool:
    old, new = update.old, update.new
    before, after = (revision_for(dict_at(each.template, "spec"), None) for each in (old, new))
    settled = old.workload.caught_up and not (old.workload.paused or old.workload.partition)
    in_place = not method_between("InPlaceIfPossible", before, after).recreates
    return settled and in_place and old.template != new.template


def protect(claims: Iterable[str]) -> Safer:
    """Return the advice to protect these PVCs, each NAMESPACE/NAME. That makes any doubt harmless."""
    namespaces = sorted({name.partition("/")[0] for name in claims})
    command = f"fleetkeeper protect {' '.join(namespaces[:_MOST_NAMESPACES])}"
    more = " and the other namespaces" * (len(namespaces) > _MOST_NAMESPACES)
    return Safer(
        f"Protect the PVs first, with `{command}`{more}. Their data then outlives any PVC, and this check "
        "passes."
    )


def for_removal(key: Key, tools: list[str], workload: Workload | None) -> Safer:
    """Return how to remove the object from the manifests without losing its data.

    `tools` are the tools that deploy the object. A keep mark that only another tool respects would not help.
    """
    first = "Put the object back with these lines and deploy that, before you remove it."
    if workload and workload.kind == "StatefulSet" and workload.claim_specs:
        policy = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}
        return Safer(f"{first} The PVCs then outlive the StatefulSet.", _yaml({"spec": policy}))
    if key.type == APPLICATION_SET:
        return FOR_GENERATED
    if fields := _LEAVE_OBJECTS.get(key.type):
        return Safer(f"{first} What the object deploys then stays in the cluster.", _yaml(fields))
    if not tools:
        return RETAIN_FIRST
    marks = dict(pruning.KEEP_MARKS[tool] for tool in tools)
    text = f"{first} {' and '.join(tools)} then leave{'s' * (len(tools) == 1)} the object in the cluster."
    return Safer(text, _yaml({"metadata": {"annotations": marks}}))
