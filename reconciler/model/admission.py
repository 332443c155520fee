"""The admission policies that protect PVs with no webhook, and while Fleetkeeper is down.

| Policy                       | What it does                                                          |
|------------------------------|-----------------------------------------------------------------------|
| `fleetkeeper-retain-new-pvs` | Has a provisioned PV in scope made on Retain, with a provisional note |
| `fleetkeeper-keep-pvs`       | Refuses to delete a noted PV on Retain, or to change its policy       |

Both ignore their own failures, and the second never looks at a CREATE, so neither can stop provisioning.
"""

from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from reconciler.model.kinds import Kind
from reconciler.model.policy import Policy
from reconciler.model.storage import BY_PROTECTION, NO_CLOCK, RETENTION_ANNOTATION

Manifest = dict[str, Any]

GROUP = "admissionregistration.k8s.io"


class Guard(NamedTuple):
    """A policy and its binding, which share a name."""

    name: str
    kind: Kind
    binding_kind: Kind
    purpose: str
    needs: str


def _kinds(prefix: str, *versions: str) -> tuple[Kind, Kind]:
    policy, plural = f"{prefix}AdmissionPolicy", f"{prefix.lower()}admissionpolic"
    return (
        Kind(GROUP, policy, f"{plural}ies", versions, namespaced=False),
        Kind(GROUP, f"{policy}Binding", f"{plural}ybindings", versions, namespaced=False),
    )


RETAIN = Guard(
    "fleetkeeper-retain-new-pvs",
    *_kinds("Mutating", "v1", "v1beta1", "v1alpha1"),
    "New PVs are made on Retain",
    "Kubernetes 1.36, or the feature gate MutatingAdmissionPolicy with its API turned on",
)
KEEP = Guard(
    "fleetkeeper-keep-pvs",
    *_kinds("Validating", "v1", "v1beta1"),
    "Retained PVs cannot be deleted or taken off Retain by accident",
    "Kubernetes 1.30",
)
GUARDS = (RETAIN, KEEP)


class State(StrEnum):
    INSTALLED = "installed"
    # Installed, but for other scopes, in part, or changed by someone.
    DIFFERENT = "different"
    MISSING = "missing"
    UNSUPPORTED = "unsupported"
    UNKNOWN = "unknown"


class Found(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a cluster has of one guard. It is stored."""

    # Empty if the cluster does not serve such policies.
    api_version: str = ""
    policy_spec: Manifest | None = None
    binding_spec: Manifest | None = None
    # Why the rest is not known.
    error: str = ""


def manifests(guard: Guard, api_version: str, policy: Policy, installation: str) -> list[Manifest]:
    """Return the policy and its binding. With no installation, any server may take the notes for its own."""
    binding: Manifest = {"policyName": guard.name}
    if guard is KEEP:
        spec, binding = _keeping(), binding | {"validationActions": ["Deny"]}
    else:
        spec = _retaining(policy, installation)
    return [
        {"apiVersion": api_version, "kind": kind.name, "metadata": {"name": guard.name}, "spec": each}
        for kind, each in ((guard.kind, spec), (guard.binding_kind, binding))
    ]


def supported_manifests(found: dict[str, Found], policy: Policy, installation: str) -> list[Manifest]:
    """Return those of every guard that the cluster serves. `found` goes by the guards' names."""
    versions = ((guard, found.get(guard.name, Found()).api_version) for guard in GUARDS)
    return [
        m for guard, version in versions if version for m in manifests(guard, version, policy, installation)
    ]


def state_of(guard: Guard, found: Found, policy: Policy, installations: Iterable[str]) -> State:
    """Return whether the cluster has just what `manifests` gives for one of these installations."""
    if found.error:
        return State.UNKNOWN
    if not found.api_version:
        return State.UNSUPPORTED
    if found.policy_spec is None and found.binding_spec is None:
        return State.MISSING
    live = [without_empties(found.policy_spec), without_empties(found.binding_spec)]
    wanted = ([each["spec"] for each in manifests(guard, "", policy, name)] for name in installations)
    return State.INSTALLED if live in wanted else State.DIFFERENT


def without_empties(spec: Any) -> Any:
    """Return a live spec without the empty selectors that the API server adds."""
    if not isinstance(spec, dict):
        return spec
    return {key: kept for key, value in spec.items() if (kept := without_empties(value)) not in ({}, [])}


def _on_volumes(*operations: str) -> Manifest:
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["persistentvolumes"], "scope": "*"}
    rules = [rule | {"operations": list(operations)}]
    return {
        "failurePolicy": "Ignore",
        "matchConstraints": {"matchPolicy": "Equivalent", "resourceRules": rules},
    }


def _conditions(**expressions: str) -> list[Manifest]:
    return [{"name": name.replace("_", "-"), "expression": text} for name, text in expressions.items()]


def _annotated(subject: str, key: str) -> str:
    return f"has({subject}.metadata.annotations) && '{key}' in {subject}.metadata.annotations"


def _retaining(policy: Policy, installation: str) -> Manifest:
    provisioned = _annotated("object", "pv.kubernetes.io/provisioned-by")
    note = f"/metadata/annotations/{RETENTION_ANNOTATION.replace('/', '~1')}"
    patches = (
        f"[JSONPatch{{op: 'add', path: '{note}', value: {_note(installation)}}}, "
        "JSONPatch{op: 'add', path: '/spec/persistentVolumeReclaimPolicy', value: 'Retain'}]"
    )
    return _on_volumes("CREATE") | {
        "reinvocationPolicy": "Never",
        "matchConditions": _conditions(
            # A PV from Git would get its policy back at the next sync.
            provisioned=f"has(object.spec.claimRef) && has(object.spec.claimRef.uid) && {provisioned}",
            # One that is made again, or copied by a backup tool, has a note already.
            has_no_note=f"!({_annotated('object', RETENTION_ANNOTATION)})",
            in_scope=_in_scope(policy),
        ),
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patches}}],
    }


def _note(installation: str) -> str:
    """Return an expression that joins the note from strings. A policy has no clock and no JSON encoder."""

    def field(path: str) -> str:
        return f"' + object.spec.{path} + '"

    note = {
        "version": 1,
        "plan": BY_PROTECTION,
        "provisional": True,
        "installation": installation,
        "retainedAt": NO_CLOCK,
        "formerPolicy": field("persistentVolumeReclaimPolicy"),
        "claimUid": field("claimRef.uid"),
        "claim": {"metadata": {"name": field("claimRef.name"), "namespace": field("claimRef.namespace")}},
    }
    return f"'{msgspec.json.encode(note).decode()}'"


def _in_scope(policy: Policy) -> str:
    """The same scopes give the same text, however they are ordered or split."""
    by_classes = defaultdict[tuple[str, ...], set[str]](set)
    for scope in policy.protect:
        by_classes[tuple(sorted(set(scope.storage_classes)))].update(scope.namespaces)
    terms = []
    for classes, namespaces in sorted(by_classes.items()):
        of_class = f" && has(object.spec.storageClassName) && object.spec.storageClassName in {list(classes)}"
        terms.append(_in_namespaces(namespaces) + of_class * bool(classes))
    included = " || ".join(terms) or "false"
    excluded = policy.excluded_namespaces
    return f"({included}) && !{_in_namespaces(excluded)}" if excluded else included


def _in_namespaces(globs: Iterable[str]) -> str:
    patterns = (each.replace(".", "[.]").replace("*", ".*").replace("?", ".") for each in sorted(set(globs)))
    return f"object.spec.claimRef.namespace.matches('^({'|'.join(patterns)})$')"


def _keeping() -> Manifest:
    """Fleetkeeper's own writes pass as anyone's do: a plan orphans what a PV owns when it deletes the PV,
    and removes the note in the patch that gives a policy back."""
    orphans = "has(request.options.propagationPolicy) && request.options.propagationPolicy == 'Orphan'"
    name, policy = "' + oldObject.metadata.name + '", "spec.persistentVolumeReclaimPolicy"
    patch = {
        "metadata": {"annotations": {RETENTION_ANNOTATION: None}},
        "spec": {"persistentVolumeReclaimPolicy": f"' + object.{policy} + '"},
    }
    return _on_volumes("UPDATE", "DELETE") | {
        "matchConditions": _conditions(
            retained=f"{_annotated('oldObject', RETENTION_ANNOTATION)} && oldObject.{policy} == 'Retain'",
            # TiDB's operator writes the policy at each sync, and a refusal would fail that sync.
            not_tidb="!request.userInfo.username.contains('tidb-controller-manager')",
        ),
        "validations": [
            {
                "expression": f"request.operation != 'DELETE' || {orphans}",
                "messageExpression": f"'Fleetkeeper keeps PV {name} so that its data can be restored. To "
                "free the disk, purge the PV in Fleetkeeper. To delete the PV on purpose and leave its disk "
                f"behind: kubectl delete pv {name} --cascade=orphan'",
                "reason": "Forbidden",
            },
            {
                "expression": f"request.operation != 'UPDATE' || object.{policy} == 'Retain' "
                f"|| !({_annotated('object', RETENTION_ANNOTATION)})",
                "messageExpression": f"'Fleetkeeper keeps PV {name} on Retain so that its data outlives its "
                f"PVC. To change that on purpose, remove the note too: kubectl patch pv {name} --type=merge "
                f"-p \\'{msgspec.json.encode(patch).decode()}\\''",
                "reason": "Forbidden",
            },
        ],
    }
