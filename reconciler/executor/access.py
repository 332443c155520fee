"""Creates and removes what `fleetkeeper connect` installs: the server's RBAC and the admission policies.

Each object that is created here gets the annotation MADE_FOR, its "mark". The mark names a registration: one
cluster as it is registered on one Fleetkeeper server. Only an object with this registration's mark is ever
changed or deleted. An object without it, such as one applied from Git, is used if it is correct, and refused
otherwise.

No progress is saved. Each write follows from a fresh read of its object and is pinned to that read. So after
a lost reply or an interrupted run, the next read shows what is left to do.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import product
from typing import Any, Literal, NamedTuple

import msgspec

from reconciler.executor.manifests import Manifest
from reconciler.model.admission import without_empties
from reconciler.model.decode import MALFORMED
from reconciler.model.policy import Policy
from reconciler.sources.connection import Connection
from reconciler.sources.errors import ClusterError, NotKubernetes, Rejected
from reconciler.sources.lifetimes import Account
from reconciler.sources.permissions import cluster_role

NAMESPACE = "fleetkeeper-access"
MADE_FOR = "fleetkeeper.io/connected-as"
# An annotation on the service account: the Fleetkeeper server's address when it last connected. It has no
# bearing on who owns the account.
SERVER_ADDRESS = "fleetkeeper.io/server-address"
MOST_ATTEMPTS = 4

_RBAC = "rbac.authorization.k8s.io"


class NotOurs(ClusterError):
    """An object with a name that `connect` needs is not as needed, and this server may not change it."""


class Change(NamedTuple):
    verb: Literal["create", "update", "delete", "keep"]
    wanted: Manifest
    live: Manifest | None

    @property
    def made_for(self) -> str:
        return _mark(self.live)

    @property
    def takes_rights(self) -> bool:
        return self.verb == "update" and bool(rights(self.live) - rights(self.wanted))

    @property
    def title(self) -> str:
        metadata = self.wanted["metadata"]
        return (
            f"{self.wanted['kind']} {'/'.join(filter(None, (metadata.get('namespace'), metadata['name'])))}"
        )


def manifests(account: Account, policy: Policy, *, writes: bool) -> list[Manifest]:
    """Return the namespace, service account, roles and bindings, in the order in which to create them."""
    here = {"name": account.name, "namespace": account.namespace}

    def binding(role: str, metadata: Manifest) -> Manifest:
        return {
            "apiVersion": f"{_RBAC}/v1",
            "kind": f"{role}Binding",
            "metadata": metadata,
            "roleRef": {"apiGroup": _RBAC, "kind": role, "name": account.name},
            "subjects": [{"kind": "ServiceAccount", **here}],
        }

    # This right goes in a Role. In a ClusterRole it would cover accounts of that name in every namespace.
    renewal = {"apiGroups": [""], "resources": ["serviceaccounts/token"], "resourceNames": [account.name]}
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": account.namespace}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {**here}},
        cluster_role(policy, writes, account.name),
        binding("ClusterRole", {"name": account.name}),
        {
            "apiVersion": f"{_RBAC}/v1",
            "kind": "Role",
            "metadata": {**here},
            "rules": [renewal | {"verbs": ["create"]}],
        },
        binding("Role", {**here}),
    ]


def with_server_address(wanted: Iterable[Manifest], address: str) -> list[Manifest]:
    """Return the manifests with the server's address noted on the service account."""
    return [
        _annotated(each, SERVER_ADDRESS, address) if each["kind"] == "ServiceAccount" else each
        for each in wanted
    ]


def former_address(changes: Iterable[Change], registration: str, address: str) -> str:
    """Return the server address recorded on this registration's account, or "" if it is `address`."""
    noted = (_annotation(each.live, SERVER_ADDRESS) for each in changes if each.made_for == registration)
    return next((each for each in noted if each not in ("", address)), "")


def account_for(connection: Connection, cluster_name: str, registration: str) -> Account:
    """Return a registration's service account: `fleetkeeper-NAME`, with a suffix if another server uses that.

    Two servers never share an account that `connect` created, since one could take away the other's rights.
    """
    plain = Account(NAMESPACE, "-".join(["fleetkeeper", *_words(cluster_name)]))
    suffixed = Account(NAMESPACE, f"{plain.name}-{hashlib.sha256(registration.encode()).hexdigest()[:8]}")

    def marks(account: Account) -> set[str]:
        return {_mark(_read(connection, each)) for each in _own_objects(account)} - {""}

    if not registration:
        return plain
    return suffixed if marks(plain) - {registration} or registration in marks(suffixed) else plain


def changes(connection: Connection, wanted: Iterable[Manifest], registration: str) -> list[Change]:
    """Return what `grant` would do now. Raises NotOurs if an object stands in its way."""
    return [_to_grant(registration, each, _read(connection, each)) for each in wanted]


def grant(connection: Connection, wanted: Iterable[Manifest], registration: str) -> None:
    """Make the objects that are missing, and bring the roles and the admission policies up to date."""
    for each in wanted:
        _settle(connection, _annotated(each, MADE_FOR, registration), partial(_to_grant, registration))


def removals(
    connection: Connection, account: Account, registration: str, also: Iterable[Manifest] = ()
) -> list[Change]:
    """Return what to do with each existing object of the account, and of `also`, on disconnecting.

    Objects with this registration's mark are to be deleted, and the others kept. The namespace is always
    kept: deleting it would delete whatever others have put there, and no precondition can prevent that.
    """
    found = [(each, _read(connection, each)) for each in reversed([*_own_objects(account), *also])]
    return [
        Change("delete" if _mark(live) == registration else "keep", each, live)
        for each, live in found
        if live
    ]


def other_registrations(connection: Connection, registration: str) -> list[str]:
    """Return the other registrations, of any server, for which `connect` has made an account here."""
    try:
        listed = msgspec.json.decode(connection.get(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts"))
        return sorted({_mark(each) for each in listed["items"] or ()} - {"", registration})
    except (KeyError, *MALFORMED):
        raise NotKubernetes(connection.server) from None


def revoke(connection: Connection, planned: Iterable[Change]) -> None:
    """Delete the objects that `removals` chose, unless one was since recreated or its mark changed."""
    for change in planned:
        if change.verb == "delete" and change.live:
            _settle(connection, change.wanted, partial(_to_revoke, change.live))


def kinds_listed(connection: Connection, account: Account, groups: Collection[str]) -> list[str]:
    """Return the kinds of these API groups that the account's ClusterRole lets it list now."""
    granted = rights(_read(connection, cluster_role(Policy(), False, account.name)))
    return sorted(f"{kind}.{group}" for verb, group, kind, _ in granted if verb == "list" and group in groups)


def rights(role: Manifest | None) -> set[tuple[str, ...]]:
    """Return a role's rules as a set of (verb, group, resource, name), so that roles can be compared."""
    return {
        right
        for rule in (role or {}).get("rules") or ()
        for right in product(
            rule["verbs"],
            rule.get("apiGroups") or [""],
            rule.get("resources") or rule.get("nonResourceURLs") or (),
            rule.get("resourceNames") or [""],
        )
    }


def _to_grant(registration: str, wanted: Manifest, live: Manifest | None) -> Change:
    if live is None:
        return Change("create", wanted, None)
    keep = Change("keep", wanted, live)
    if live["metadata"].get("deletionTimestamp"):
        raise NotOurs(f"{keep.title} is being deleted. Try again once it has gone.")
    if "roleRef" in wanted and (
        live["roleRef"] != wanted["roleRef"] or live.get("subjects") != wanted["subjects"]
    ):
        raise NotOurs(
            f"{keep.title} exists, and binds another role or other subjects. Delete it, or use another name."
        )
    ours = _mark(live) == registration
    moved = ours and _annotation(wanted, SERVER_ADDRESS) not in ("", _annotation(live, SERVER_ADDRESS))
    same_spec = "spec" not in wanted or without_empties(live.get("spec")) == wanted["spec"]
    if same_spec and rights(live) == rights(wanted) and not moved:
        return keep
    if not ours:
        raise NotOurs(
            f"{keep.title} has other rules than are needed, and `connect` did not make it for this server. "
            "Run this command with --dry-run, and apply its output where that object is managed."
        )
    return Change("update", wanted, live)


def _to_revoke(chosen: Manifest, wanted: Manifest, live: Manifest | None) -> Change:
    same = live and live["metadata"]["uid"] == chosen["metadata"]["uid"] and _mark(live) == _mark(chosen)
    return Change("delete" if same else "keep", wanted, live)


def _settle(
    connection: Connection, wanted: Manifest, decide: Callable[[Manifest, Manifest | None], Change]
) -> None:
    """Read the object, ask `decide` what to do, and do it. After a conflict or a lost reply, start again."""
    for attempts_left in reversed(range(MOST_ATTEMPTS)):
        change = decide(wanted, _read(connection, wanted))
        if change.verb == "keep":
            return
        try:
            _write(connection, change)
            return
        except ClusterError as error:
            overtaken = error.status == 409 or (change.live and error.status in (404, 422))
            if not attempts_left or not (error.passing or overtaken):
                raise ClusterError(f"Could not {change.verb} {change.title}: {error}") from None


def _write(connection: Connection, change: Change) -> None:
    path = _path(change.wanted)
    if change.live is None:
        method, path, body = "POST", path.rpartition("/")[0], change.wanted
    else:
        pin = {field: change.live["metadata"][field] for field in ("uid", "resourceVersion")}
        if change.verb == "update" and "spec" in change.wanted:
            # Replace the spec, since a merge would keep the fields that someone has added.
            method, body = "PUT", change.live | {"spec": change.wanted["spec"]}
        elif change.verb == "update":
            method, body = "PATCH", change.wanted | {"metadata": change.wanted["metadata"] | pin}
        else:
            method, body = "DELETE", {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": pin}
    status, reply = connection.send(method, path, body, dry_run=False)
    if status >= 300:
        raise connection.rejection(status, reply)


def _read(connection: Connection, wanted: Manifest) -> Manifest | None:
    try:
        return msgspec.json.decode(connection.get(_path(wanted)), type=dict[str, Any])
    except Rejected as error:
        # A 404 from a proxy does not prove that the object is gone.
        if error.status == 404 and error.object_name == wanted["metadata"]["name"]:
            return None
        raise
    except MALFORMED:
        raise NotKubernetes(connection.server) from None


def _own_objects(account: Account) -> list[Manifest]:
    return [each for each in manifests(account, Policy(), writes=False) if each["kind"] != "Namespace"]


def _mark(live: Manifest | None) -> str:
    return _annotation(live, MADE_FOR)


def _annotation(manifest: Manifest | None, key: str) -> str:
    return str(((manifest or {}).get("metadata", {}).get("annotations") or {}).get(key, ""))


def _annotated(manifest: Manifest, key: str, value: str) -> Manifest:
    metadata = manifest["metadata"]
    return manifest | {"metadata": metadata | {"annotations": metadata.get("annotations", {}) | {key: value}}}


def _path(manifest: Manifest) -> str:
    metadata, version = manifest["metadata"], manifest["apiVersion"]
    within = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    root = "api" if version == "v1" else "apis"
    plural = f"{manifest['kind'].lower()}s".replace("policys", "policies")
    return f"/{root}/{version}{within}/{plural}/{metadata['name']}"


def _words(name: str) -> list[str]:
    return "".join(letter if letter.isalnum() else " " for letter in name.lower()).split()
