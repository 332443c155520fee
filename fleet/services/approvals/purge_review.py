"""Gathers what the database knows about the PVs that a standing purge covers, and asks if they may be purged.

The decision itself is made in `reconciler.planner.purge_decision`, which has a worked example.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.utils import timezone

from fleet.models import Cluster, Plan, QuarantinedVolume, StandingPurge
from fleet.services.approvals import recorded_interest
from fleet.services.core import repeats
from fleet.services.inventory import saved_volumes, shared_disks
from fleet.services.notices.purges import PurgeNotices
from reconciler.model.reasons import Reason
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner.claims.departures import Sighting
from reconciler.planner.claims.disks import names_one_disk
from reconciler.planner.claims.interest import HISTORY_HAS_GAP, Signs, first_of_each
from reconciler.planner.purge_decision import (
    COPIES_UNKNOWN,
    Records,
    Verdict,
    as_reason,
    reasons_against_purge,
)
from reconciler.planner.request import Purge


class Reviewed(NamedTuple):
    authority: StandingPurge
    verdict: Verdict


class _Registration:
    """The protection scopes and active standing purges of one registration of a cluster."""

    def __init__(self, cluster: Cluster) -> None:
        self.policy = cluster.policy
        given = StandingPurge.objects.filter(cluster=cluster).select_related("cluster", "approver")
        self.active = [(each.scope, each) for each in given if each.state == "active"]

    def authorities(self, volume: QuarantinedVolume) -> list[StandingPurge | None]:
        """Return, for each scope that covers the PV, that scope's standing purge or None."""
        scopes = volume.scopes(self.policy)
        return [next((each for own, each in self.active if own == scope), None) for scope in scopes]


def review(cluster: Cluster, snapshot: Snapshot) -> dict[str, Reviewed]:
    """Return, by UID, the verdict on each quarantined PV that a standing purge covers.

    If a PV can be purged without a person's decision, its owners are notified of the purge, unless they
    already have been.
    """
    own = _Registration(cluster)
    if not own.active:
        return {}
    registrations = [own, *map(_Registration, repeats.others(cluster))]
    snapshot = saved_volumes.widened(cluster, snapshot)
    rows = list(QuarantinedVolume.objects.filter(cluster=cluster))
    covered = list(_covered(snapshot, registrations, rows))
    interest = recorded_interest.by_volume(cluster, [volume for _, volume, _ in covered])
    notices, signs = PurgeNotices(cluster, rows), Signs(snapshot)
    now, reviewed = snapshot.cluster_time(timezone.now()), {}
    kept_until = {row: _kept_until(registrations, row) for row, _, _ in covered}
    others_unread = bool(covered) and shared_disks.any_unread(cluster)
    for row, volume, given in covered:
        undelivered, told_at = notices.state_of(row)
        records = Records(
            interest=interest.get(row.uid, ()),
            kept_until=snapshot.cluster_time(kept_until[row]),
            notice_undelivered=undelivered,
            unrouted=notices.is_unrouted(row),
            copies_unknown=others_unread and _may_have_copy(row),
            told_at=told_at and snapshot.cluster_time(told_at),
        )
        verdict = reasons_against_purge(snapshot, own.policy, now, volume, records, signs=signs)
        reviewed[row.uid] = Reviewed(given, verdict)
    notices.send({row: end for row, end in kept_until.items() if _will_be_purged(reviewed[row.uid])})
    return reviewed


def obstacles(plan: Plan) -> list[Reason]:
    """Return the reasons in the database against running an approved purge.

    Reasons in the cluster are found by the executor, which asks the purge decision just before its write.
    """
    if plan.action != "purge":
        return []
    if plan.unattended and plan.detail.request != Purge(plan.ref, unattended=True):
        return [
            Reason(
                "plan-outdated",
                "An earlier release of Fleetkeeper approved this purge, with fewer safety checks than are "
                "now required.",
            )
        ]
    row = QuarantinedVolume.objects.filter(cluster=plan.cluster, uid=plan.uid).first()
    if row is None:
        unknown = plan.unattended and not plan.wrote
        return [Reason("not-in-quarantine", f"{plan.ref} is no longer in quarantine.")] if unknown else []
    interest = recorded_interest.since_quarantine(plan.cluster, [row])[row.uid]
    if not plan.unattended:
        # A person may purge a PV despite signs that someone wants its data, but only if the plan showed them
        # those signs.
        shown = plan.detail.warnings
        signs = (each for each in interest if each.code not in ("objected", HISTORY_HAS_GAP))
        newer = (each for each in signs if each.at > plan.created_at)
        # Every new restore request counts, even if the plan showed an earlier one. Other signs are stored one
        # read after they appear, so the plan may have shown them already.
        news = (each for each in newer if each.code == "restore-proposed" or each.text not in shown)
        return list(map(as_reason, first_of_each(news)))
    reasons = list(map(as_reason, first_of_each(interest)))
    registrations = list(map(_Registration, (plan.cluster, *repeats.others(plan.cluster))))
    if _authority(registrations, row) is None:
        text = f"The protection settings now keep {plan.ref} in quarantine until a person purges it."
        reasons.append(Reason("standing-void", text))
    elif timezone.now() < _kept_until(registrations, row):
        reasons.append(Reason("quarantine-not-over", f"The quarantine of {plan.ref} has been made longer."))
    return reasons


def unknown_copies(plan: Plan) -> list[Reason]:
    """Return a reason if the plan is an unattended purge, and an unread cluster may use the PV's disk."""
    if plan.action != "purge" or not plan.unattended or not shared_disks.any_unread(plan.cluster):
        return []
    # This holds whatever `plan.wrote` says, since that is saved before the write is sent.
    row = QuarantinedVolume.objects.filter(cluster=plan.cluster, uid=plan.uid).first()
    return [COPIES_UNKNOWN] if row and _may_have_copy(row) else []


def _covered(
    snapshot: Snapshot, registrations: Sequence[_Registration], rows: Iterable[QuarantinedVolume]
) -> Iterator[tuple[QuarantinedVolume, Volume, StandingPurge]]:
    for row in rows:
        volume = snapshot.by_uid.get(row.uid)
        if (
            isinstance(volume, Volume)
            and not volume.object_deleted
            and (given := _authority(registrations, row))
        ):
            yield row, volume, given


def _authority(registrations: Sequence[_Registration], row: QuarantinedVolume) -> StandingPurge | None:
    """Return the first registration's standing purge of the PV, or None if any scope over it has none."""
    given = [each.authorities(row) for each in registrations]
    return given[0][0] if given[0] and all(map(all, given)) else None


def _kept_until(registrations: Sequence[_Registration], row: QuarantinedVolume) -> datetime:
    """Return the end of the longest quarantine that a scope of any registration gives the PV."""
    ends = [row.due_under(each.policy) for each in registrations if row.scopes(each.policy)]
    # Count from when Fleetkeeper first saw the PV released. If the PVC went while Fleetkeeper was down,
    # nobody could see or restore the PV here during that time.
    return max(ends) + (_first_seen(row) - row.quarantined_at)


def _may_have_copy(row: QuarantinedVolume) -> bool:
    """Return whether another cluster could use the PV's disk. It cannot use one that is inside a node."""
    return not row.node and names_one_disk(row.disk)


def _first_seen(row: QuarantinedVolume) -> datetime:
    released_at = msgspec.json.decode(row.sighting, type=Sighting).released_at
    return max(row.quarantined_at, released_at or timezone.now())


def _will_be_purged(reviewed: Reviewed) -> bool:
    """Return whether the PV is expected to be purged unattended, so that its owners should be notified.

    It is not while the deleted PVC's last state is awaited, which may bring a keep mark or another date.
    """
    verdict = reviewed.verdict
    return not verdict.needs_person and not verdict.awaits_last_state
