"""Describes how well-known operators treat PVCs.

Any other operator is assumed to be able to delete a PVC at any change to its resource.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from reconciler.controllers.apply.stored import changed_paths
from reconciler.model.claim_mentions import at, items
from reconciler.model.deployers import text_at
from reconciler.model.keys import Key
from reconciler.model.manifest import Json, dict_at
from reconciler.model.quantity import amount


class Operator(NamedTuple):
    """How a known operator treats PVCs.

    For all of them, deleting the resource deletes only the PVCs that it owns, unless a finalizer asks for
    more. A change can delete a PVC only through a field about storage, or as the attributes of this class
    say.
    """

    # Whether it may delete the PVCs of the members that a scale-down removes.
    deletes_when_shrunk: bool


_KEEPS, _PRUNES = Operator(deletes_when_shrunk=False), Operator(deletes_when_shrunk=True)
_CNPG = ("postgresql.cnpg.io", "Cluster")
_KNOWN = {
    _CNPG: _PRUNES,
    ("crdb.cockroachlabs.com", "CrdbCluster"): _PRUNES,
    ("elasticsearch.k8s.elastic.co", "Elasticsearch"): _PRUNES,
    ("kafka.strimzi.io", "Kafka"): _PRUNES,
    ("kafka.strimzi.io", "KafkaNodePool"): _PRUNES,
    ("kubevirt.io", "VirtualMachine"): _KEEPS,
    ("kubevirt.io", "VirtualMachineInstance"): _KEEPS,
    ("minio.min.io", "Tenant"): _KEEPS,
    ("mongodbcommunity.mongodb.com", "MongoDBCommunity"): _KEEPS,
    ("monitoring.coreos.com", "Alertmanager"): _KEEPS,
    ("monitoring.coreos.com", "Prometheus"): _KEEPS,
    ("monitoring.coreos.com", "ThanosRuler"): _KEEPS,
    ("psmdb.percona.com", "PerconaServerMongoDB"): _PRUNES,
    ("rabbitmq.com", "RabbitmqCluster"): _KEEPS,
}
_STORAGE = re.compile(
    r"storage|volume(?!Mounts)|pvc|persist|claim|tablespace|serviceName|podManagement|^metadata",
    re.IGNORECASE,
)
_SIZE = re.compile(r"size|storage")
_COUNT = re.compile(r"replicas|instances|count|nodes|size|members|servers|shards")
# Lists whose entries each stand for a set of pods.
_GROUPS = re.compile(r"nodeSets|replsets|pools")
# Labels and annotations that are for people, whatever their domain.
_NOTE = re.compile(r"runbook|description|docs?\b|owner|team|contact|note|comment|link|url", re.IGNORECASE)
_ORDER = re.compile(r"delete|wipe|reset|purge|reinit|pvc|reclaim", re.IGNORECASE)
# These stop or restart pods, and leave their PVCs.
_HARMLESS_ORDERS = (
    *("cnpg.io/hibernation", "cnpg.io/fencedInstances", "cnpg.io/reloadedAt"),
    *("strimzi.io/manual-rolling-update", "strimzi.io/pause-reconciliation"),
)
_TOOLS = ("argocd.argoproj.io", "helm.sh", "toolkit.fluxcd.io", "fleetkeeper.io")


def takes_only_what_it_owns(key: Key, resource: Json) -> bool:
    """Return whether deleting the resource is known to leave the PVCs that it does not own."""
    finalizers = items(at(resource, "metadata", "finalizers"))
    return key.type in _KNOWN and not any(_STORAGE.search(str(each)) for each in finalizers)


def orders(key: Key, resource: Json) -> Json:
    """Return the part of a resource that its operator may act on.

    That leaves out the status, and the labels and annotations that are unlikely to be instructions to it.
    """

    def is_order(name: str) -> bool:
        domain, _, word = name.rpartition("/")
        its_own = f".{domain}".endswith(f".{key.group}") or f".{key.group}".endswith(f".{domain}")
        return name not in _HARMLESS_ORDERS and bool(
            (its_own and not _NOTE.search(word)) or (_ORDER.search(word) and not domain.endswith(_TOOLS))
        )

    metadata = {
        part: marks
        for part in ("labels", "annotations")
        if (marks := {k: v for k, v in dict_at(resource, "metadata", part).items() if is_order(k)})
    }
    body = {name: value for name, value in resource.items() if name not in ("apiVersion", "kind", "status")}
    return body | {"metadata": metadata}


def may_delete_claims(key: Key, old: Json, new: Json, *, lost_when_shrunk: bool) -> bool:
    """Return whether the operator may delete a PVC when its resource changes from `old` to `new`.

    Both are results of `orders`. `lost_when_shrunk` says that the resource's StatefulSet deletes the PVCs of
    the pods that it scales away.
    """
    if (operator := _KNOWN.get(key.type)) is None:
        return True
    shrinking_costs = operator.deletes_when_shrunk or lost_when_shrunk
    for path, field, before, after in _differences(old, new, "", ""):
        if _STORAGE.search(path):
            grows = _SIZE.fullmatch(field) and 0 < amount(str(before)) <= amount(str(after))
            if not grows:
                return True
        elif shrinking_costs and _shrinks(field, before, after):
            return True
    # In a major upgrade of PostgreSQL, CloudNativePG recreates the replicas' PVCs.
    return key.type == _CNPG and _postgres_major(old) != _postgres_major(new)


def _shrinks(field: str, before: Any, after: Any) -> bool:
    if isinstance(before, dict | list):
        # A whole section was removed, and it may have contained a replica count.
        return bool(_GROUPS.fullmatch(field)) or any(
            _shrinks(name, value, None)
            for name, value in (before.items() if isinstance(before, dict) else ())
        )
    if field == "enabled":
        # For example, turning sharding off removes the shards' members.
        return after is False or (before is True and after is None)
    grows = isinstance(before, int) and isinstance(after, int) and after > before
    return bool(_COUNT.fullmatch(field)) and not grows


def _differences(old: Any, new: Any, path: str, field: str) -> Iterator[tuple[str, str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old.keys() | new.keys():
            yield from _differences(old.get(name), new.get(name), f"{path}.{name}".lstrip("."), name)
    elif isinstance(old, list) and isinstance(new, list) and _names(new)[: len(old)] == _names(old):
        for before, after in zip(old, new, strict=False):
            yield from _differences(before, after, path, field)
    elif old != new:
        # A section that is added or removed whole may contain fields about storage, so list its paths too.
        yield " ".join((path, *changed_paths(old, new))), field, old, new


def _names(entries: list[Any]) -> list[object]:
    return [at(entry, "name") for entry in entries]


def _postgres_major(cluster: Json) -> object:
    tag = text_at(cluster, "spec", "imageName").partition("@")[0].rpartition(":")[2]
    return at(cluster, "spec", "imageCatalogRef", "major") or re.split(r"\D", tag)[0]
