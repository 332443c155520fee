"""Proposes restores. The selected PVs of one namespace share a plan, so one approval restores them all."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import UNSET

from fleet.models import Cluster, Plan, QuarantinedVolume, Role, User
from fleet.services.core import access
from fleet.services.core.errors import Invalid, Refused, ServiceError
from fleet.services.inventory import shared_disks
from fleet.services.plans import drafts, proposals
from fleet.services.plans.batch import MAX_RESTORED, Outcome
from reconciler.model.kinds import NAMESPACE_NAME
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Restore
from reconciler.planner.requests.restore.plan import narrow, request_for


def propose_restore(
    actor: User | None,
    volume: QuarantinedVolume,
    claim_name: str = "",
    replace: bool = False,
    *,
    namespace: str = "",
    allow_mixture: bool = False,
    queued: bool = True,
) -> Plan:
    """Propose to restore one PV, along with the quarantined PVs of the other PVCs that its pods mount."""
    request = _Options(replace, namespace, allow_mixture).request(actor, [volume], claim_name)
    return proposals.propose(actor, volume.cluster, request, queued=queued)


def propose_restores(
    actor: User | None,
    volumes: Sequence[QuarantinedVolume],
    replace: bool = False,
    *,
    namespace: str = "",
    allow_mixture: bool = False,
    queued: bool = True,
) -> list[Outcome]:
    """Propose one restore for each namespace, and return an outcome for each PV.

    An application that cannot be restored is left out of its namespace's plan, and its PVs get the refusal.
    """
    if len(volumes) > MAX_RESTORED:
        raise Invalid(f"{len(volumes):,} PVs were chosen. Restore at most {MAX_RESTORED:,} at a time.")
    options = _Options(replace, namespace, allow_mixture)
    places: dict[Cluster, dict[str, dict[int, QuarantinedVolume]]] = {}
    for volume in volumes:
        places.setdefault(volume.cluster, {}).setdefault(volume.namespace, {})[volume.pk] = volume
    outcomes: dict[int, Outcome] = {}
    for cluster, namespaces in places.items():
        groups = [list(each.values()) for each in namespaces.values()]
        outcomes |= {each.subject.pk: each for each in _in_cluster(actor, cluster, groups, options, queued)}
    return [outcomes[volume.pk] for volume in volumes]


@dataclass(frozen=True)
class _Options:
    replace: bool
    namespace: str
    allow_mixture: bool

    def request(
        self, actor: User | None, volumes: Sequence[QuarantinedVolume], claim_name: str = ""
    ) -> Restore:
        """Return the request to restore these PVs of one namespace. Raise if the actor may not make it."""
        first = volumes[0]
        if self.namespace and not NAMESPACE_NAME.fullmatch(self.namespace):
            raise Invalid("A namespace's name is up to 63 lower-case letters, digits and hyphens.")
        elsewhere = self.namespace if self.namespace != first.namespace else ""
        for namespace in filter(None, (first.namespace, elsewhere)):
            access.require(actor, Role.OPERATOR, first.cluster, namespace)
        deleted = [each.uid for each in volumes if each.object_deleted_at]
        if shared_disks.taken_over(first.cluster, deleted):
            raise Refused(
                "disk-shared",
                "A deleted PV cannot be recreated, because another cluster had a PV on the same disk when "
                "it was last read. If that cluster no longer exists, remove it from Fleetkeeper.",
            )
        options = Restore(
            first.ref,
            claim_name,
            self.replace or UNSET,
            namespace=elsewhere or UNSET,
            allow_mixture=self.allow_mixture or UNSET,
        )
        return request_for((volume.ref for volume in volumes), options)


def _in_cluster(
    actor: User | None,
    cluster: Cluster,
    groups: list[list[QuarantinedVolume]],
    options: _Options,
    queued: bool,
) -> list[Outcome]:
    """Propose a restore for each namespace's PVs from one live read, and return an outcome for each PV."""
    outcomes: list[Outcome] = []
    asked: list[tuple[list[QuarantinedVolume], Restore]] = []
    for volumes in groups:
        try:
            asked.append((volumes, options.request(actor, volumes)))
        except ServiceError as error:
            outcomes += _refused(volumes, error)
    try:
        read = drafts.read_live(cluster, [request for _, request in asked]) if asked else None
    except ServiceError as error:
        return [*outcomes, *(each for volumes, _ in asked for each in _refused(volumes, error))]
    for volumes, request in asked:
        assert read is not None
        try:
            kept, refusals = narrow(read.snapshot, cluster.policy, request)
            plan = drafts.store(drafts.draft(actor, read, kept), queued=queued) if kept else None
        except Refusal as refusal:
            outcomes += _refused(volumes, Refused.like(refusal))
        except ServiceError as error:
            outcomes += _refused(volumes, error)
        else:
            outcomes += (
                Outcome(each, refusal=Refused.like(refusals[each.name]))
                if each.name in refusals
                else Outcome(each, plan)
                for each in volumes
            )
    return outcomes


def _refused(volumes: list[QuarantinedVolume], error: ServiceError) -> list[Outcome]:
    return [Outcome(volume, refusal=error) for volume in volumes]
