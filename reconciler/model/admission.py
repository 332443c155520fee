"""Builds the admission policies that protect PVs without a webhook, even while Fleetkeeper is down.

| Policy                       | What it does                                                             |
|------------------------------|--------------------------------------------------------------------------|
| `fleetkeeper-retain-new-pvs` | Sets a provisioned PV to Retain, in the write that binds it to its PVC   |
| `fleetkeeper-keep-pvs`       | Refuses to delete a PV that Fleetkeeper retains, or to change its policy |

The first also writes Fleetkeeper's note on the PV (see `storage.Retention`). It cannot see the PVC and has no
clock, so the note is marked provisional. Fleetkeeper's next read completes the note, or undoes the Retain
(`executor/lifting.py`). The note names no installation, so the command line, the chart and any server produce
the same manifests for the same scopes.

Both policies ignore their own failures, and the second never looks at a CREATE, so neither can stop
provisioning.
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
# Service accounts, by the end of their name, that are never refused because they would only get stuck. TiDB's
# operator would fail each sync at its first step, and Longhorn deletes a PV only after it has destroyed the
# disk.
_NEVER_REFUSED = ("tidb-controller-manager", "longhorn-service-account")


class Guard(NamedTuple):
    """One of Fleetkeeper's admission policies, with its binding. The two have the same name."""

    name: str
    kind: Kind
    binding_kind: Kind
    purpose: str
    needs: str

    @property
    def removal(self) -> str:
        """Return the kubectl command that uninstalls the policy and its binding."""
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
    # Installed, but for other scopes, or only in part, or someone has changed it.
    DIFFERENT = "different"
    MISSING = "missing"
    UNSUPPORTED = "unsupported"
    UNKNOWN = "unknown"


class Found(msgspec.Struct, frozen=True, omit_defaults=True):
    """What was found in a cluster of one admission policy and its binding. This is stored."""

    # Empty if the cluster does not serve such policies.
    api_version: str = ""
    policy_spec: Manifest | None = None
    binding_spec: Manifest | None = None
    # The error that kept the other fields from being read, if any.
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
    """Return the manifests of the admission policies that the cluster supports. `found` is keyed by name."""
    versions = ((guard, found.get(guard.name, Found()).api_version) for guard in GUARDS)
    return [each for guard, version in versions if version for each in manifests(guard, version, policy)]


def state_of(guard: Guard, found: Found, policy: Policy) -> State:
    """Return the admission policy's state. It is INSTALLED only if it equals what `manifests` returns."""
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
    """Return a sentence on how the cluster's version limits this admission policy, or "" if it does not."""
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
            # Most PVs are created already bound to their PVC. A static provisioner's PVs are bound later, by
            # an update. A populator moves its PV over from a PVC that it has filled.
            gets_a_pvc=f"{_has_claim('object')} && "
            f"!({had_claim} && oldObject.spec.claimRef.uid == object.spec.claimRef.uid)",
            # A PV that was not provisioned may come from Git, whose next sync would undo the Retain.
            provisioned=_annotated("object", "pv.kubernetes.io/provisioned-by"),
            # A restored or copied PV keeps its note. If a PV moves to another PVC, a note that this admission
            # policy wrote is renewed.
            needs_a_note=f"{unnoted} || {had_claim} && {_note_has('retainedAt', NO_CLOCK)}",
            in_scope=_in_scope(policy),
        ),
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patches}}],
    }


def _spliced(expression: str) -> str:
    """Return the text that inserts an expression's value into a single-quoted CEL string."""
    return f"' + {expression} + '"


def _note() -> str:
    """Return a CEL expression that builds the note by joining strings, since CEL has no JSON encoder."""
    metadata = {name: _spliced(f"object.spec.claimRef.{name}") for name in ("name", "namespace")}
    # A PVC spec that fits the PV, so that the PVC can be recreated from the note alone.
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
        # A new PV gets its UID only after admission.
        "volumeUid": _spliced("(request.operation == 'CREATE' ? '' : object.metadata.uid)"),
        "claimUid": _spliced("object.spec.claimRef.uid"),
        "claim": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec},
    }
    # The only escaped quotes here are inside CEL expressions, which must not be escaped.
    return f"'{msgspec.json.encode(note).decode()}'".replace('\\"', '"')


def _in_scope(policy: Policy) -> str:
    """Return a CEL expression for whether a PV is in the namespaces and storage classes of a scope.

    The same scopes give the same text, however they are ordered or split.
    """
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
    """Return the spec of the admission policy that refuses accidental changes to retained PVs.

    It recognizes an accident by the form of the request, not by who sends it. So Fleetkeeper's own writes
    pass under any account: a plan deletes a PV with the propagation policy Orphan, and removes the note in
    the same patch that restores a reclaim policy.
    """
    name, policy = _spliced("oldObject.metadata.name"), "spec.persistentVolumeReclaimPolicy"
    orphans = "has(request.options.propagationPolicy) && request.options.propagationPolicy == 'Orphan'"
    # `kubectl replace` drops the note without anyone meaning to, so it does not count as removing it.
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
