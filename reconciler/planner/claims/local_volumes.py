"""Finds which PVs are stored on one machine's disk, and which nodes can still reach them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from reconciler.model import kinds
from reconciler.model.node import HOSTNAME_LABEL, Node
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import NodeTerm, Volume

# On a PVC: the node that the scheduler chose when the PV was provisioned.
SELECTED_NODE_ANNOTATION = "volume.kubernetes.io/selected-node"

LOCAL_DRIVERS = frozenset(
    {
        "topolvm.io",
        "topolvm.cybozu.com",
        "local.csi.openebs.io",
        "zfs.csi.openebs.io",
        "local.csi.aliyun.com",
        "directpv-min-io",
    }
)
# The disks of these drivers outlive a node, whatever the PV's affinity or the policy says.
NEVER_LOCAL_DRIVERS = frozenset(
    {
        "driver.longhorn.io",
        "linstor.csi.linbit.com",
        "io.openebs.csi-mayastor",
        "pxd.portworx.com",
        "rbd.csi.ceph.com",
        "rook-ceph.rbd.csi.ceph.com",
        "ebs.csi.aws.com",
        "pd.csi.storage.gke.io",
        "disk.csi.azure.com",
        "diskplugin.csi.alibabacloud.com",
        "cinder.csi.openstack.org",
        "csi.vsphere.vmware.com",
    }
)
# Matches a label key whose value differs on every node, such as `directpv.min.io/node`.
_NODE_KEY = re.compile(r"(.*[./_-])?(node|host)[_-]?(name|id)?", re.IGNORECASE)
_OPERATORS = frozenset({"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"})


@dataclass(frozen=True)
class Placement:
    """A PV's node affinity, and the existing nodes that may have its disk."""

    terms: tuple[NodeTerm, ...]
    nodes: tuple[Node, ...]

    @property
    def decidable(self) -> bool:
        """Return whether the affinity can be evaluated with certainty.

        One with `matchFields` cannot, because Kubernetes releases differ on what that means on a PV.
        """
        return all(
            term.match_expressions
            and not term.match_fields
            and all(requirement.operator in _OPERATORS for requirement in term.match_expressions)
            for term in self.terms
        )

    @cached_property
    def reachable(self) -> bool:
        return any(node.ready for node in self.nodes)

    @property
    def gone(self) -> bool:
        return not self.nodes and self.decidable

    @property
    def lost(self) -> bool:
        """Return whether all of the PV's nodes are gone, or are down and marked out of service."""
        return self.decidable and all(node.out_of_service and not node.ready for node in self.nodes)

    @property
    def node_name(self) -> str:
        """Return the name of the PV's node. If the node is gone, take the likeliest name in the affinity."""
        if self.nodes:
            return self.nodes[0].name
        named = [r for t in self.terms for r in (*t.match_fields, *t.match_expressions) if r.operator == "In"]
        named.sort(key=lambda r: not r.key.lower().endswith(("name", "node", "nodeid")))
        return next((value for requirement in named for value in requirement.values), "")


def is_pinned(volume: Volume) -> bool:
    """Return whether the PV's affinity allows exactly one node, whatever its driver."""
    affinity = volume.spec.node_affinity
    terms = affinity.required.node_selector_terms if affinity and affinity.required else ()
    names = [
        {r.values for r in term.match_expressions if r.operator == "In" and _NODE_KEY.fullmatch(r.key)}
        for term in terms
    ]
    singles = [{values for values in each if len(values) == 1} for each in names]
    return bool(singles) and bool(set.intersection(*singles))


def is_node_local(volume: Volume, policy: Policy) -> bool:
    csi = volume.spec.csi
    if is_known_local(volume, policy):
        return True
    return csi is not None and csi.driver not in NEVER_LOCAL_DRIVERS and is_pinned(volume)


def is_known_local(volume: Volume, policy: Policy) -> bool:
    spec = volume.spec
    if spec.csi is None:
        return bool(spec.local or spec.host_path)
    driver = spec.csi.driver
    return (driver in LOCAL_DRIVERS or driver in policy.local_drivers) and driver not in NEVER_LOCAL_DRIVERS


class Placements:
    def __init__(self, snapshot: Snapshot, policy: Policy) -> None:
        self._snapshot = snapshot
        self._policy = policy
        self._matching: dict[tuple[NodeTerm, ...], Placement] = {}

    def of(self, volume: Volume) -> Placement | None:
        """Return the PV's placement, or None unless the PV is node-local and has a node affinity."""
        local = volume.spec.node_affinity and is_node_local(volume, self._policy)
        return self.by_affinity(volume) if local else None

    def has_no_node(self, volume: Volume) -> bool:
        """Return whether the PV is node-local and matches no node. `lost-volume` reports every such PV."""
        placement = self.of(volume)
        return placement is not None and not placement.nodes

    def went_with_its_node(self, volume: Volume) -> bool:
        """Return whether the PV's disk left the cluster with its node, so removing the PV frees nothing."""
        placement = self.of(volume)
        gone = placement is not None and placement.gone
        return gone and is_known_local(volume, self._policy) and not self._snapshot.gaps([kinds.NODE])

    def by_affinity(self, volume: Volume) -> Placement | None:
        """Return the nodes on which pods can use the PV, even if its data is stored elsewhere."""
        affinity = volume.spec.node_affinity
        required = affinity.required if affinity else None
        if required is None or not required.node_selector_terms:
            return None
        terms = required.node_selector_terms
        placement = self._matching.get(terms)
        if placement is None:
            nodes = (node for term in terms for node in (*self._by_labels(term), *self._by_name(term)))
            placement = self._matching[terms] = Placement(terms, _distinct(nodes))
        if placement.reachable:
            return placement
        return Placement(terms, _distinct([*placement.nodes, *self._by_other_records(volume)]))

    @cached_property
    def _labelled(self) -> dict[tuple[str, str], list[Node]]:
        return grouped(self._snapshot.all(Node), lambda node: node.metadata.labels.items())

    def _by_labels(self, term: NodeTerm) -> list[Node]:
        """Return the nodes that meet every requirement of the term. An empty term matches no node."""
        if not term.match_expressions:
            return []
        choices = [
            [self._labelled.get((requirement.key, value), []) for value in requirement.values]
            for requirement in term.match_expressions
            if requirement.operator == "In"
        ]
        fewest = min(choices, key=lambda lists: sum(map(len, lists)), default=[self._snapshot.all(Node)])
        return [
            node
            for nodes in fewest
            for node in nodes
            if all(requirement.matches(node.metadata.labels) for requirement in term.match_expressions)
        ]

    def _by_name(self, term: NodeTerm) -> list[Node]:
        """Return the nodes whose name or hostname appears in the term.

        A node that has just joined, or whose CSI driver is down, lacks the driver's label but has the disk.
        """
        nodes = []
        for requirement in (*term.match_expressions, *term.match_fields):
            for value in requirement.values if requirement.operator == "In" else ():
                nodes += self._named([value]) + self._labelled.get((HOSTNAME_LABEL, value), [])
        return nodes

    def _by_other_records(self, volume: Volume) -> list[Node]:
        """Return the nodes that the PV's owner, PVC or running pods point to, in case labels have changed."""
        names = [owner.name for owner in volume.metadata.owner_references if owner.kind == "Node"]
        if claim := self._snapshot.claim_of(volume):
            names.append(claim.metadata.annotations.get(SELECTED_NODE_ANNOTATION, ""))
            pods = self._snapshot.pods_using(claim)
            names += [pod.spec.node_name for pod in pods if pod.status.phase == "Running"]
        return self._named(names)

    def _named(self, names: list[str]) -> list[Node]:
        return [node for name in names if (node := self._snapshot.nodes.get(name))]


def _distinct(nodes: Iterable[Node]) -> tuple[Node, ...]:
    by_name = {node.name: node for node in nodes}
    return tuple(by_name[name] for name in sorted(by_name))
