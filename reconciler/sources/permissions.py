"""Lists every permission that Fleetkeeper uses, for the role that it prints and to check credentials."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any, get_args

import msgspec

from reconciler.model import admission, deployers, kinds
from reconciler.model.decode import MALFORMED
from reconciler.model.kinds import Kind
from reconciler.model.permission import Permission
from reconciler.model.policy import Policy
from reconciler.sources.connection import Connection
from reconciler.sources.discovery import Discovery
from reconciler.sources.errors import ClusterError, NotKubernetes, ends_the_read
from reconciler.sources.live import kinds_in_order
from reconciler.steps import Step
from reconciler.steps.nodes import LEASE

_FOR_CHECKS = (
    *deployers.DEPLOYER_KINDS,
    deployers.DEFINITION_KIND,
    deployers.DRIVER_KIND,
    deployers.CLASS_KIND,
)
_WRITES = (
    *(
        Permission("get", kind, "check an object just before changing it")
        for kind in (kinds.CLAIM, kinds.VOLUME, kinds.POD, kinds.NODE, *kinds.POD_GROUPS, *kinds.SCALABLE)
    ),
    *dict.fromkeys(permission for step in get_args(Step) for permission in step.needs),
    Permission("create", Kind("", "Event", "events"), "record each applied plan in the cluster"),
)


def permissions(policy: Policy, writes: bool) -> list[Permission]:
    read = kinds_in_order(policy)
    keys = {kind.key for kind in read}
    return [
        Permission("get", kinds.NAMESPACE, "recognise the cluster", name="kube-system"),
        *(Permission("list", kind, "read the cluster") for kind in read),
        *(Permission("watch", kind, "read only what has changed") for kind in read),
        *(
            Permission("list", kind, "check what a change deploys")
            for kind in _FOR_CHECKS
            if kind.key not in keys
        ),
        *(
            Permission("get", kind, "see whether the admission policies are installed", name=guard.name)
            for guard in admission.GUARDS
            for kind in (guard.kind, guard.binding_kind)
        ),
        *(_WRITES if writes else ()),
    ]


def role_rules(policy: Policy, writes: bool) -> list[dict[str, list[str]]]:
    """Return the RBAC rules. Resources of one API group that need the same verbs share a rule."""
    verbs: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for permission in permissions(policy, writes):
        verbs[permission.kind.group, permission.resource, permission.name].add(permission.verb)
    resources: dict[tuple[str, tuple[str, ...], str], list[str]] = defaultdict(list)
    for (group, resource, name), needed in sorted(verbs.items()):
        resources[group, tuple(sorted(needed)), name].append(resource)
    return [
        {"apiGroups": [group], "resources": names}
        | ({"resourceNames": [name]} if name else {})
        | {"verbs": list(needed)}
        for (group, needed, name), names in resources.items()
    ]


def cluster_role(policy: Policy, writes: bool, name: str = "fleetkeeper") -> dict[str, Any]:
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": name},
        "rules": role_rules(policy, writes),
    }


class _Verdict(msgspec.Struct):
    allowed: bool


class _Review(msgspec.Struct):
    status: _Verdict


def missing_permissions(connection: Connection, policy: Policy, writes: bool) -> list[Permission]:
    """Return the permissions that the credentials lack, for kinds that this cluster serves.

    May raise ClusterError.
    """
    discovery = Discovery(connection)

    def served(kind: Kind) -> bool:
        try:
            return kind is LEASE or discovery.find(kind) is not None
        except ClusterError as error:
            if ends_the_read(error) or error.passing:
                raise
            return True

    needed = [permission for permission in permissions(policy, writes) if served(permission.kind)]
    with ThreadPoolExecutor(4) as pool:
        verdicts = list(pool.map(lambda permission: allowed(connection, permission), needed))
    return [permission for permission, granted in zip(needed, verdicts, strict=True) if not granted]


def allowed(connection: Connection, permission: Permission) -> bool:
    attributes = {
        "verb": permission.verb,
        "group": permission.kind.group,
        "resource": permission.kind.plural,
        "subresource": permission.subresource,
        "name": permission.name,
        "namespace": permission.namespace,
    }
    body = connection.review_access(attributes)
    try:
        return msgspec.json.decode(body, type=_Review).status.allowed
    except MALFORMED:
        raise NotKubernetes(connection.server) from None
