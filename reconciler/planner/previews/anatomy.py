"""Finds the pods and PVCs of one workload or operator's resource, and what owns or deploys it.

Application argocd/db ─ Helm release db ─ StatefulSet db ─┬─ Pod db-0 ─ PVC data-db-0
└──────────────── above ────────────────┘                 └─ no pod ─── PVC data-db-1
"""

from typing import NamedTuple

from reconciler.model.custom import CustomResource
from reconciler.model.deployers import DEPLOYERS
from reconciler.model.keys import Key
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims.applications import applications
from reconciler.planner.claims.chain import Bond, Chains
from reconciler.planner.claims.suspects import may_control


class Anatomy(NamedTuple):
    subject: Workload | CustomResource
    # What owns or deploys it, nearest first. These need not have been read.
    above: list[tuple[Key, Bond]]
    # The workloads that it owns, at any depth.
    workloads: list[Workload]
    pods: list[Pod]
    # Every PVC that the subject can use or delete, including those that no pod mounts.
    claims: list[Claim]


def anatomy_of(snapshot: Snapshot, chains: Chains, subject: Workload | CustomResource) -> Anatomy:
    key = Key.of(subject)
    family, seen = [subject.uid] if subject.uid else [], {subject.uid}
    workloads: list[Workload] = []
    pods: list[Pod] = []
    for uid in family:
        for each in snapshot.dependents(uid):
            if each.uid and each.uid not in seen:
                seen.add(each.uid)
                family.append(each.uid)
                workloads += [each] if isinstance(each, Workload) else []
                pods += [each] if isinstance(each, Pod) else []
    claims = [
        claim
        for claim in snapshot.claims_in(subject.namespace)
        if any(link.key == key for link in chains.of(claim))
    ]
    return Anatomy(subject, _above(chains, key), workloads, pods, claims)


def _above(chains: Chains, start: Key) -> list[tuple[Key, Bond]]:
    found: dict[Key, Bond] = {}
    waiting = [start]
    for key in waiting:
        # A GitOps tool may install the Helm release, and never the other way round.
        for above, bond in sorted(chains.above(key), key=lambda link: link[0].type in DEPLOYERS):
            if bond in ("owns", "deploys") and above != start and above not in found:
                found[above] = bond
                waiting.append(above)
    return list(found.items())


def resources_with_claims(snapshot: Snapshot) -> list[CustomResource]:
    """Return the operators' resources that are at the top of an application, such as a database cluster."""
    # This runs on every read, and most namespaces have no such resource, so skip those early.
    homes = {each.namespace for each in snapshot.all(CustomResource) if may_control(Key.of(each))}
    claims = [claim for namespace in homes for claim in snapshot.claims_in(namespace)]
    if not claims:
        return []
    chains = Chains(snapshot)
    tops = (chains.find(each.top) for each in applications(chains, claims) if may_control(each.top))
    return [top for top in tops if isinstance(top, CustomResource)]
