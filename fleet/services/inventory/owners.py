"""Works out who owns each object, and remembers that for when the labels that said so have gone.

For example, a PVC's owner may come from its StatefulSet's labels. After the StatefulSet is deleted, the
finding on the leftover PVC still goes to that owner.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property

from fleet.models import Cluster, KnownOwner, TrackedVolume
from fleet.services.core import rows
from fleet.services.inventory import row_cache
from reconciler.model import kinds
from reconciler.model.memo import recall
from reconciler.model.meta import Object, Ref
from reconciler.model.owners import Owners, Ownership
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.finding import Finding

NOBODY = Ownership()
_LENGTHS = (100, 100, 100, 317)


class Finder:
    """Works out the owners of one snapshot's objects, truncated to fit the database's columns."""

    def __init__(self, snapshot: Snapshot, policy: Policy, known: Mapping[str, Ownership]) -> None:
        """`known` has the owners from earlier reads, by UID. A PV's owner is under its PVC's UID."""
        self._snapshot, self._known = snapshot, known
        self._owners = Owners(snapshot, policy.owner_labels)
        self._placements = Placements(snapshot, policy)
        # A cache by UID, because a read asks about each PV several times.
        self._found: dict[str, Ownership] = {}

    def of(self, item: Object) -> Ownership:
        """Return the object's owner, from its labels or from what is remembered of labels that have gone."""
        return self._found.get(item.metadata.uid) or self.updated(item, self._known.get(_key(item), NOBODY))

    def updated(self, item: Object, known: Ownership) -> Ownership:
        """Return the object's owner now. `known` stands in for labels that have since gone."""
        found = self._owners.of(item, known)
        found = known if found == known else Ownership(*map(rows.text, found, _LENGTHS))
        if uid := item.metadata.uid:
            self._found[uid] = found
        return found

    def columns(self, ref: Ref) -> dict[str, str]:
        """Return the object's owner and workload, as the columns of an `Owned` row."""
        item = self._snapshot.by_uid.get(ref.uid) if ref.uid else self._without_uid.get(ref)
        found = self.of(item) if item else NOBODY
        return {"owner": found.owner, "workload": found.workload}

    def names(self, found: Finding, workload: str) -> dict[str, str]:
        """Return the names that people know the finding's object by, as columns of its row."""
        volume = (
            self._snapshot.volumes.get(found.object.name) if found.object.kind == kinds.VOLUME.name else None
        )
        claim = volume.spec.claim_ref.name if volume and volume.spec.claim_ref else ""
        names = [workload.rpartition(" ")[2], claim, *(link.object.name for link in found.chain)]
        return {
            "claim_name": rows.text(claim, 253),
            "related_names": rows.text(" ".join(filter(None, dict.fromkeys(names))), 4000),
        }

    def node_gone(self, uid: str) -> bool:
        """Return whether this UID is of a PV, or a PV's PVC, whose local disk went away with its node."""
        volume = self._snapshot.volume_behind(uid)
        return volume is not None and self._placements.went_with_its_node(volume)

    @cached_property
    def _without_uid(self) -> dict[Ref, Object]:
        """The objects that have no UID, which come from manifests that were written by hand."""
        return {item.ref: item for item in self._snapshot.objects if not item.uid}


class Directory(Finder):
    """A `Finder` that knows the owners which earlier reads have stored."""

    def __init__(
        self, cluster: Cluster, snapshot: Snapshot, of_volumes: dict[str, Ownership] | None = None
    ) -> None:
        """A caller that has already loaded the tracked PVs passes their owners as `of_volumes`.

        They are keyed by the PVC's UID, or by the PV's own if it has no PVC.
        """
        if of_volumes is None:
            tracked = TrackedVolume.objects.filter(cluster=cluster)
            columns = tracked.values_list("claim_uid", "uid", *Ownership._fields)
            of_volumes = {claim_uid or uid: Ownership(*whose) for claim_uid, uid, *whose in columns}
        self.remembered = row_cache.load(cluster, snapshot, KnownOwner, _stored_owners)
        super().__init__(snapshot, cluster.policy, of_volumes | self.remembered)


def _stored_owners(cluster: Cluster) -> dict[str, Ownership]:
    stored = KnownOwner.objects.filter(cluster=cluster).values_list("uid", *Ownership._fields)
    return {row[0]: Ownership(*row[1:]) for row in stored}


def remember(cluster: Cluster, snapshot: Snapshot, directory: Directory, reported: Iterable[Ref]) -> None:
    """Store the owners of unbound PVCs and of objects that have a finding. The PV tracker has the rest."""
    found = (item for ref in reported if ref.uid and (item := snapshot.by_uid.get(ref.uid)))
    others = (item for item in found if not isinstance(item, Claim | Volume))
    unbound = recall(snapshot, Snapshot.unbound_claims)
    current = {_key(item): directory.of(item) for item in (*others, *unbound)}
    changed = [
        KnownOwner(cluster=cluster, uid=key, **ownership._asdict())
        for key, ownership in current.items()
        if ownership != directory.remembered.get(key, NOBODY)
    ]
    rows.upsert(KnownOwner, changed, ["cluster", "uid"], Ownership._fields)
    gone = [] if snapshot.gaps([kinds.CLAIM, kinds.VOLUME]) else list(directory.remembered.keys() - current)
    for batch in rows.batches(gone):
        KnownOwner.objects.filter(cluster=cluster, uid__in=batch).delete()
    if changed or gone:
        row_cache.changed(cluster, KnownOwner)


def _key(item: Object) -> str:
    if isinstance(item, Volume):
        # A restore that made no PVC leaves the PV reserved by name alone.
        held = item.spec.claim_ref
        if uid := (held and held.uid) or ((note := item.retention) and note.claim_uid):
            return rows.text(uid, 64)
    return rows.text(item.uid, 64) or rows.uid_of(item.ref)
