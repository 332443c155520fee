"""Gathers one workload's pods, PVCs, PVs, findings and quarantined PVs, as of the last read."""

from dataclasses import dataclass

from django.db.models import QuerySet
from django.utils import timezone

from fleet.models import Finding, QuarantinedVolume, Role, TrackedVolume, User, Workload
from fleet.models.finding import URGENCY
from fleet.services.core import access, rows
from fleet.services.inventory import snapshots
from reconciler.model import workload as planned
from reconciler.model.custom import CustomResource
from reconciler.model.keys import Key
from reconciler.model.meta import group_of
from reconciler.model.snapshot import Snapshot
from reconciler.planner.claims.chain import Chains
from reconciler.planner.claims.protection import Cover
from reconciler.planner.previews import consequences
from reconciler.planner.previews.anatomy import Anatomy, anatomy_of
from reconciler.planner.previews.consequences import Consequence

MOST_FINDINGS = 5


@dataclass(frozen=True)
class Storage:
    anatomy: Anatomy
    # The cover of each bound PVC, by the PVC's name.
    covers: dict[str, Cover]
    consequences: dict[str, Consequence]
    # The row ids of the namespace's workloads, for links to those that own or belong to this one.
    pages: dict[Key, int]
    findings: list[Finding]
    finding_count: int
    quarantined: QuerySet[QuarantinedVolume]


def of(user: User, row: Workload, snapshot: Snapshot, subject: planned.Workload | CustomResource) -> Storage:
    """Return the workload's storage. `snapshot` is that of its namespace, which the user may see."""
    # Argo CD and Flux objects live in other namespaces. A user who may not see those gets only what the
    # workload's own labels and annotations say about its deployer.
    deployers = snapshots.deployers(row.cluster) if access.can(user, Role.VIEWER, row.cluster) else []
    anatomy = anatomy_of(snapshot, Chains(snapshot, deployers), subject)
    here = {"cluster": row.cluster, "namespace": row.namespace}
    names = {claim.name for claim in anatomy.claims}
    bound = TrackedVolume.objects.filter(**here).exclude(cover="").values_list("claim_name", "cover")
    listed = Workload.objects.filter(**here).values_list("pk", "api_version", "kind", "name")
    quarantined = _earlier_volumes(row, anatomy)

    volumes = filter(None, map(snapshot.volume_of, anatomy.claims))
    parts = (subject, *anatomy.workloads, *anatomy.pods, *anatomy.claims, *volumes)
    uids = {rows.uid_of(each.ref) for each in parts} | set(quarantined.values())
    candidates = Finding.objects.open().filter(**here).order_by(*URGENCY)
    title = f"{row.kind} {row.name}"
    ids = [
        pk for pk, uid, of in candidates.values_list("pk", "uid", "workload") if uid in uids or of == title
    ]
    return Storage(
        anatomy=anatomy,
        covers={name: Cover(cover) for name, cover in bound if name in names},
        consequences=consequences.of_each_change(snapshot, anatomy, snapshot.cluster_time(timezone.now())),
        pages={Key(group_of(api), kind, row.namespace, name): pk for pk, api, kind, name in listed},
        findings=list(candidates.filter(pk__in=ids[:MOST_FINDINGS]).select_related("cluster")),
        finding_count=len(ids),
        quarantined=QuarantinedVolume.objects.filter(pk__in=list(quarantined)),
    )


def _earlier_volumes(row: Workload, anatomy: Anatomy) -> dict[int, str]:
    """Return the id and UID of each quarantined PV that was this workload's or had one of its PVC names."""
    workloads = [each for each in (anatomy.subject, *anatomy.workloads) if isinstance(each, planned.Workload)]
    prefixes = {prefix for each in workloads for prefix in each.claim_prefixes}
    names = {claim.name for claim in anatomy.claims}
    names.update(name for each in workloads for name in each.template.named_claims)
    kept = QuarantinedVolume.objects.filter(cluster=row.cluster, namespace=row.namespace)
    return {
        pk: uid
        for pk, uid, claim, former in kept.values_list("pk", "uid", "claim_name", "workload")
        if former == f"{row.kind} {row.name}" or claim in names or claim.rpartition("-")[0] in prefixes
    }
