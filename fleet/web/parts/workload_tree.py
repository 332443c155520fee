"""A workload arranged as a tree for its page: what deploys it, then its pods by revision with their PVCs."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

from fleet.services.reports import shares
from fleet.services.reports.workload_storage import Storage
from reconciler.controllers.forecast import on_revision, short_hash
from reconciler.model.deployers import APPLICATION, APPLICATION_SET, HELM_RELEASE, KUSTOMIZATION
from reconciler.model.keys import Key
from reconciler.model.pod import REVISION_LABEL, Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner.claims.protection import Cover
from reconciler.planner.previews.consequences import Consequence

# A page stays quick to redraw at any size. Rows past the first few are folded, and the rest only counted.
OPEN_ROWS = 4
MOST_ROWS = 50
MOST_PODS_IN_A_ROW = 8
MOST_BRANCHES = 8

_TOOLS = {APPLICATION: "Argo CD", APPLICATION_SET: "Argo CD", KUSTOMIZATION: "Flux", HELM_RELEASE: "Flux"}
_CHANGES = {"delete": "If you delete it", "scale": "If you scale it down", "update": "If you update it"}


class PodNode(NamedTuple):
    name: str
    node: str
    # Empty if the pod is Ready.
    state: str


class Disk(NamedTuple):
    name: str
    # None for a PVC that a pod names and that does not exist.
    claim: Claim | None
    volume: Volume | None
    cover: Cover | None


class Row(NamedTuple):
    """The pods that mount the same PVCs."""

    pods: list[PodNode]
    more_pods: int
    disks: list[Disk]


class Branch(NamedTuple):
    title: str
    newest: bool
    page: int | None
    pods: int
    rows: list[Row]
    folded: list[Row]
    left_out: int


def arrange(snapshot: Snapshot, storage: Storage) -> dict[str, Any]:
    anatomy = storage.anatomy
    sizes = defaultdict[Cover, int](int)
    for claim in anatomy.claims:
        if (volume := snapshot.volume_of(claim)) and claim.name in storage.covers:
            sizes[storage.covers[claim.name]] += volume.size
    branches = _branches(snapshot, storage)
    return {
        "above": [
            {
                "role": "Deployed by" if bond == "deploys" else "Owned by",
                "kind": f"{_TOOLS.get(key.type, '')} {key.kind}".strip(),
                "name": key.name,
                "page": storage.pages.get(key),
            }
            for key, bond in anatomy.above
        ],
        "branches": branches[:MOST_BRANCHES],
        "more_branches": max(len(branches) - MOST_BRANCHES, 0),
        "claims": len(anatomy.claims),
        "share": shares.Share.of(sizes.items()),
        "changes": [
            _change(name, storage.consequences[name], storage.covers)
            for name in _CHANGES
            if anatomy.claims and name in storage.consequences
        ],
    }


def _change(name: str, found: Consequence, cover_of: dict[str, Cover]) -> dict[str, Any]:
    """Return the change with the bytes that it would destroy, and those that it would leave on their PVs."""
    lost = kept = 0
    for each in found.claims:
        if not each.costs_data and cover_of.get(each.claim.partition("/")[2]) in shares.KEPT:
            kept += each.bytes
        elif each.data != "none":
            lost += each.bytes
    return {"name": name, "title": _CHANGES[name], "found": found, "lost": lost, "kept": kept}


def _branches(snapshot: Snapshot, storage: Storage) -> list[Branch]:
    anatomy, namespace = storage.anatomy, storage.anatomy.subject.namespace

    def disks(names: tuple[str, ...]) -> list[Disk]:
        claims = ((name, snapshot.claims.get((namespace, name))) for name in names)
        return [Disk(n, c, snapshot.volume_of(c) if c else None, storage.covers.get(n)) for n, c in claims]

    groups = defaultdict[tuple[bool, str, int | None], list[Pod]](list)
    for pod in sorted(anatomy.pods, key=lambda pod: (not _state(pod), _natural(pod.name))):
        groups[_branch_of(snapshot, storage, pod)].append(pod)
    found = []
    for (newest, title, page), pods in sorted(groups.items(), key=lambda each: (not each[0][0], each[0][1])):
        sharing = defaultdict[tuple[str, ...], list[PodNode]](list)
        for pod in pods:
            sharing[pod.claim_names].append(PodNode(pod.name, pod.spec.node_name, _state(pod)))
        rows = [
            Row(same[:MOST_PODS_IN_A_ROW], max(len(same) - MOST_PODS_IN_A_ROW, 0), disks(names))
            for names, same in sharing.items()
        ]
        found.append(_branch(title, newest and len(groups) > 1, page, len(pods), rows))
    mounted = {name for pod in anatomy.pods for name in pod.claim_names}
    if spare := sorted({claim.name for claim in anatomy.claims} - mounted, key=_natural):
        rows = [Row([], 0, disks((name,))) for name in spare]
        found.insert(MOST_BRANCHES - 1, _branch("PVCs that none of its pods mounts", False, None, 0, rows))
    return found


def _branch(title: str, newest: bool, page: int | None, pods: int, rows: list[Row]) -> Branch:
    left_out = max(len(rows) - MOST_ROWS, 0)
    return Branch(title, newest, page, pods, rows[:OPEN_ROWS], rows[OPEN_ROWS:MOST_ROWS], left_out)


def _branch_of(snapshot: Snapshot, storage: Storage, pod: Pod) -> tuple[bool, str, int | None]:
    """Return whether the pod is of the newest revision, its branch's title, and the id of that one's page."""
    subject, maker = storage.anatomy.subject, snapshot.workload_of(pod)
    words, page = [], None
    if (owner := pod.controller) and owner.uid != subject.uid:
        words.append(f"{owner.kind} {owner.name}")
        page = storage.pages.get(Key.of(maker)) if maker else None
    if revision := short_hash(pod.metadata.labels.get(REVISION_LABEL, "")):
        words.append(f"revision {revision}" if words else f"Revision {revision}")
    wanted = maker.status.update_revision if maker else ""
    return bool(wanted) and on_revision(pod, wanted), ", ".join(words) or "Pods", page


def _state(pod: Pod) -> str:
    if pod.deleting:
        return "Terminating"
    if pod.status.phase != "Running":
        return pod.status.phase
    return "" if pod.ready else "Not ready"


def _natural(name: str) -> str:
    """Return a key that sorts db-2 before db-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(10), name)
