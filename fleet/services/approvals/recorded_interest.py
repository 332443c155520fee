"""Collects the signs, known to the database, that someone still wants a quarantined PV's data.

Such a sign is called interest. Examples are a proposed restore and a rejected purge. Any interest keeps a
standing purge from destroying the PV. Old plans are pruned and a database can be lost, so each read also
copies the interest into the PV's `fleetkeeper.io/quarantine` annotation.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from django.db.models import Q

from fleet.models import Cluster, Plan, QuarantinedVolume, SeenInterest, TrackedVolume
from fleet.services.core import rows
from reconciler.executor.amendments import Amendment
from reconciler.model.storage import Interest, Volume
from reconciler.planner.claims.interest import first_of_each
from reconciler.planner.plan import Change

# The actions of plans that restore a PV: the restore request, and the remedies of `data-in-quarantine`.
_RESTORES = ("restore", "replace")


def by_volume(cluster: Cluster, volumes: Sequence[Volume]) -> dict[str, list[Interest]]:
    """Return all the recorded interest in these PVs, by the PVs' UIDs."""
    if not volumes:
        return {}
    kept = QuarantinedVolume.objects.filter(cluster=cluster).only("uid", "claim_uid", "namespace")
    found = since_quarantine(cluster, list(kept))
    retainers = {volume.uid: note.plan for volume in volumes if (note := volume.retention)}
    ids = {int(plan) for plan in retainers.values() if plan.isdecimal() and len(plan) < 19}
    for batch in rows.batches(sorted(ids)):
        for plan in Plan.objects.on(cluster).filter(pk__in=batch, unattended=True):
            text = (
                f"A standing approval put the PV in quarantine by plan {plan.pk}, so no person has seen it."
            )
            for ref in plan.detail.objects(Change.VOLUME_QUARANTINED):
                if retainers.get(ref.uid) == str(plan.pk):
                    found[ref.uid].append(Interest("quarantined-unattended", plan.created_at, text))
    return found


def remember(cluster: Cluster, amendments: Iterable[Amendment]) -> None:
    """Store the interest that is missing from the PVs' annotations, in case writing it there fails."""
    new = {(each.claim.uid, sign.code): sign for each in amendments for sign in first_of_each(each.interest)}
    if not new:
        return
    stored = SeenInterest.objects.filter(cluster=cluster)
    stored.exclude(claim_uid__in=TrackedVolume.objects.filter(cluster=cluster).values("claim_uid")).delete()
    known = set(stored.values_list("claim_uid", "code"))
    SeenInterest.objects.bulk_create(
        (
            SeenInterest(
                cluster=cluster,
                claim_uid=rows.text(uid, 64),
                code=code,
                at=sign.at,
                text=rows.text(sign.text, 1000),
            )
            for (uid, code), sign in new.items()
            if (uid, code) not in known
        ),
        rows.BATCH,
    )


def since_quarantine(
    cluster: Cluster, volumes: Sequence[QuarantinedVolume]
) -> defaultdict[str, list[Interest]]:
    """Return, by the PVs' UIDs, the interest that can arise at any time: signs, restores and objections."""
    found: defaultdict[str, list[Interest]] = defaultdict(list)
    subjects = {uid: volume.uid for volume in volumes for uid in (volume.uid, volume.claim_uid) if uid}
    for seen in SeenInterest.objects.filter(cluster=cluster).order_by("pk"):
        if seen.claim_uid in subjects:
            found[subjects[seen.claim_uid]].append(Interest(seen.code, seen.at, seen.text))
    plans = Plan.objects.on(cluster).order_by("pk")
    # A restore that succeeded belongs to an earlier quarantine of the PV, so it does not count.
    restores = plans.filter(action__in=_RESTORES).exclude(state=Plan.State.SUCCEEDED)
    for plan in restores.defer("saved_progress"):
        interest = Interest(
            "restore-proposed", plan.created_at, f"Plan {plan.pk} proposed to restore the PV."
        )
        for ref in plan.detail.touched:
            found[ref.uid].append(interest)
    stopped = plans.filter(Plan.SPARING | Q(kind="PersistentVolumeClaim") & Plan.DECLINED)
    for pk, uid, action, state, at in stopped.values_list("pk", "uid", "action", "state", "created_at"):
        if uid in subjects:
            text = f"Plan {pk}, a {action} of the PV or its PVC, ended as {state}."
            found[subjects[uid]].append(Interest("objected", at, text))
    return found
