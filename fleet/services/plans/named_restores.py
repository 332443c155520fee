"""Proposes a restore of a workload, PVC or namespace given by name. A live read chooses the PVs."""

from fleet.models import Cluster, Plan, Role, User
from fleet.services.core import access, connections
from fleet.services.core.errors import Refused
from fleet.services.inventory import saved_volumes
from fleet.services.plans import drafts
from reconciler.model.deleted_volumes import with_outlines
from reconciler.planner.plan import Refusal
from reconciler.planner.requests.restore import named
from reconciler.planner.requests.restore.plan import narrow
from reconciler.sources.extent import Extent
from reconciler.sources.live import read_snapshot


def propose(
    actor: User | None, cluster: Cluster, asked: named.Asked, *, queued: bool = True
) -> tuple[Plan, list[str]]:
    """Propose the restore. Return its plan, and a sentence for each application that had to be left out."""
    for namespace in filter(None, (asked.namespace, asked.to_namespace)):
        access.require(actor, Role.OPERATOR, cluster, namespace)
    with connections.reaching(cluster) as connection:
        only = (*named.NEEDED, *named.HELPFUL)
        snapshot = read_snapshot(
            connection, cluster.policy, Extent(asked.namespace, kinds=only, mentions=False)
        )
    if gaps := snapshot.gaps(named.NEEDED, asked.namespace):
        raise Refused("read-incomplete", f"{gaps[0]}.")
    try:
        chosen = named.request_named(with_outlines(snapshot, saved_volumes.in_quarantine(cluster)), asked)
        read = drafts.read_live(cluster, [chosen])
        request, refused = narrow(read.snapshot, cluster.policy, chosen)
    except Refusal as refusal:
        raise Refused.like(refusal) from refusal
    left_out = named.describe_refused(read.snapshot, refused)
    if request is None:
        raise Refused(next(iter(refused.values())).codes[0], *left_out)
    return drafts.store(drafts.draft(actor, read, request), queued=queued), left_out
