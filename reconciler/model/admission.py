"""The admission policies that protect PVs with no webhook, and while Fleetkeeper is down.

| Policy                       | What it does                                                            |
|------------------------------|-------------------------------------------------------------------------|
| `fleetkeeper-retain-new-pvs` | Puts a provisioned PV on Retain, in the write that gives it to its PVC  |
| `fleetkeeper-keep-pvs`       | Refuses to delete a noted PV on Retain, or to change its reclaim policy |

The first is not shown the PVC and has no clock, so its note is provisional. A read completes it, or lifts it
(`executor/lifting.py`). The note names no installation, so the command line, the chart and any server give
the same manifests for the same scopes.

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
# The ends of the names of service accounts that a refusal would only wedge. TiDB's operator would fail each
# sync at its first step, and Longhorn deletes a PV when it has already destroyed the disk.
_NEVER_REFUSED = ("tidb-controller-manager", "longhorn-service-account")


class Guard(NamedTuple):
    """A policy and its binding, which share a name."""

    name: str
    kind: Kind
    binding_kind: Kind
    purpose: str
    needs: str

    @property
    def removal(self) -> str:
        """The command that uninstalls it."""
        return f"kubectl delete {self.binding_kind.name.lower()},{self.kind.name.lower()} {self.name}"


def _kinds(prefix: str, *versions: str) -> tuple[Kind, Kind]:
    policy, plural = f"{prefix}AdmissionPolicy", f"{prefix.lower()}admissionpolic"
    return (
        Kind(GROUP, policy, f"{plural}ies", versions, namespaced=False),
        Kind(GROUP, f"{policy}Binding", f"{plural}ybindings", versions, namespaced=False),
    )


RETAIN = Guard(
    "fleetkeeper-retain-new-pvs",
    *_kinds("Mutating", "v1", "v1beta1"),
    "New PVs are made on Retain",
    "Kubernetes 1.36, or 1.34 with the feature gate MutatingAdmissionPolicy and its API turned on",
)
KEEP = Guard(
    "fleetkeeper-keep-pvs",
    *_kinds("Validating", "v1"),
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


def manifests(guard: Guard, api_version: str, policy: Policy) -> list[Manifest]:
    """Return the admission policy for the scopes of `policy`, and its binding."""
    binding: Manifest = {"policyName": guard.name}
    if guard is KEEP:
        spec, binding = _keeping(), binding | {"validationActions": ["Deny"]}
    else:
        spec = _retaining(policy)
    return [
        {"apiVersion": api_version, "kind": kind.name, "metadata": {"name": guard.name}, "spec": each}
        for kind, each in ((guard.kind, spec), (guard.binding_kind, binding))
    ]


def supported_manifests(found: dict[str, Found], policy: Policy) -> list[Manifest]:
    """Return those of every guard that the cluster serves. `found` goes by the guards' names."""
    versions = ((guard, found.get(guard.name, Found()).api_version) for guard in GUARDS)
    return [each for guard, version in versions if version for each in manifests(guard, version, policy)]


def state_of(guard: Guard, found: Found, policy: Policy) -> State:
    """Return whether the cluster has just what `manifests` gives."""
    if found.error:
        return State.UNKNOWN
    if not found.api_version:
        return State.UNSUPPORTED
    if found.policy_spec is None and found.binding_spec is None:
        return State.MISSING
    live = [without_empties(found.policy_spec), without_empties(found.binding_spec)]
    wanted = [each["spec"] for each in manifests(guard, found.api_version, policy)]
    return State.INSTALLED if live == wanted else State.DIFFERENT


def caveat(guard: Guard, found: Found) -> str:
    """Return a sentence on what the cluster's version means for a guard, or nothing."""
    if not (found.api_version or found.error):
        return f"This cluster does not support {guard.name}, which needs {guard.needs}."
    if found.api_version.endswith("beta1"):
        # With the API on and the feature gate off, the API server stores the policy and ignores it.
        return f"On this Kubernetes version, {guard.name} acts only with the feature gate {guard.kind.name}."
    return ""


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


def _has_claim(subject: str) -> str:
    return f"has({subject}.spec.claimRef) && has({subject}.spec.claimRef.uid)"


def _note_has(field: str, value: object) -> str:
    text = msgspec.json.encode({field: value}).decode().strip("{}")
    note = f"object.metadata.annotations['{RETENTION_ANNOTATION}']"
    return f"{_annotated('object', RETENTION_ANNOTATION)} && {note}.contains('{text}')"


def _retaining(policy: Policy) -> Manifest:
    note = f"/metadata/annotations/{RETENTION_ANNOTATION.replace('/', '~1')}"
    patches = (
        f"[JSONPatch{{op: 'add', path: '{note}', value: {_note()}}}, "
        "JSONPatch{op: 'add', path: '/spec/persistentVolumeReclaimPolicy', value: 'Retain'}]"
    )
    had_claim = f"request.operation == 'UPDATE' && {_has_claim('oldObject')}"
    noted_before = f"request.operation == 'UPDATE' && {_annotated('oldObject', RETENTION_ANNOTATION)}"
    unnoted = f"!({_annotated('object', RETENTION_ANNOTATION)}) && !({noted_before})"
    return _on_volumes("CREATE", "UPDATE") | {
        "reinvocationPolicy": "Never",
        "matchConditions": _conditions(
            # Most PVs are made for their PVC. A static provisioner's are made first and bound by an update,
            # and a populator moves its own from a PVC that it has filled.
            gets_a_pvc=f"{_has_claim('object')} && "
            f"!({had_claim} && oldObject.spec.claimRef.uid == object.spec.claimRef.uid)",
            # Any other may be from Git, and would get its policy back at the next sync.
            provisioned=_annotated("object", "pv.kubernetes.io/provisioned-by"),
            # One that is restored, or is a copy, keeps its note. One that moves has this policy's renewed.
            needs_a_note=f"{unnoted} || {had_claim} && {_note_has('retainedAt', NO_CLOCK)}",
            in_scope=_in_scope(policy),
        ),
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patches}}],
    }


def _spliced(expression: str) -> str:
    """Return what puts an expression's value inside a string of CEL in single quotes."""
    return f"' + {expression} + '"


def _note() -> str:
    """Return an expression that joins the note from strings, as CEL has no JSON encoder."""
    metadata = {name: _spliced(f"object.spec.claimRef.{name}") for name in ("name", "namespace")}
    # One that fits the PV, so that the note alone makes the PVC again.
    spec = {
        "accessModes": [_spliced("""object.spec.accessModes.join('","')""")],
        "volumeMode": _spliced("object.spec.volumeMode"),
        "storageClassName": _spliced(
            "(has(object.spec.storageClassName) ? object.spec.storageClassName : '')"
        ),
        "resources": {"requests": {"storage": _spliced("object.spec.capacity.storage")}},
    }
    was_delete = _note_has("formerPolicy", "Delete")
    note = {
        "version": 1,
        "plan": BY_PROTECTION,
        "provisional": True,
        "retainedAt": NO_CLOCK,
        "formerPolicy": _spliced(f"({was_delete} ? 'Delete' : object.spec.persistentVolumeReclaimPolicy)"),
        # A PV gets its UID after admission of its CREATE.
        "volumeUid": _spliced("(request.operation == 'CREATE' ? '' : object.metadata.uid)"),
        "claimUid": _spliced("object.spec.claimRef.uid"),
        "claim": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec},
    }
    # The only quotes that JSON escapes here are in the expressions, which are no part of the note.
    return f"'{msgspec.json.encode(note).decode()}'".replace('\\"', '"')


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
    """Return the spec that refuses accidents. It tells them by their shape, and not by who makes them.

    So Fleetkeeper's own writes pass under any account: a plan deletes a PV with the propagation policy
    Orphan, and removes the note in the patch that gives a reclaim policy back.
    """
    name, policy = _spliced("oldObject.metadata.name"), "spec.persistentVolumeReclaimPolicy"
    orphans = "has(request.options.propagationPolicy) && request.options.propagationPolicy == 'Orphan'"
    # A replace from a file drops the note without anyone meaning to.
    replaces = "has(request.options.fieldManager) && request.options.fieldManager == 'kubectl-replace'"
    ends_note = f"!({_annotated('object', RETENTION_ANNOTATION)}) && !({replaces})"
    exempt = f"{list(_NEVER_REFUSED)}.exists(account, request.userInfo.username.endsWith(account))"
    patch = {
        "metadata": {"annotations": {RETENTION_ANNOTATION: None}},
        "spec": {"persistentVolumeReclaimPolicy": _spliced(f"object.{policy}")},
    }
    return _on_volumes("UPDATE", "DELETE") | {
        "matchConditions": _conditions(
            retained=f"{_annotated('oldObject', RETENTION_ANNOTATION)} && oldObject.{policy} == 'Retain'",
            may_be_refused=f"!{exempt}",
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
                "expression": f"request.operation != 'UPDATE' || object.{policy} == 'Retain' || {ends_note}",
                "messageExpression": f"'Fleetkeeper keeps PV {name} on Retain so that its data outlives its "
                "PVC, and sets Retain again while a scope covers that PVC. To change the policy on purpose, "
                f"remove the note too: kubectl patch pv {name} --type=merge "
                f"-p \\'{msgspec.json.encode(patch).decode()}\\''",
                "reason": "Forbidden",
            },
        ],
    }
