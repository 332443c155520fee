"""A purge that the database has no record of, as a real API server's watch shows it."""

from fleet.models import Plan, QuarantinedVolume, VolumeEnd
from fleet.services.admin import clusters
from fleet.services.loop import reconcile
from fleet.services.plans import proposals
from tests.fleet.services.loop.test_keeping import carried_out, turn
from tests.lab.objects import phase_of
from tests.lab.product import SHORT_WAITS


def test_it_is_told_from_a_purge_by_hand(db, lab, namespace):
    policy = SHORT_WAITS | {"protect": [{"namespaces": [namespace]}]}
    live = clusters.register_inline(
        None, "live", lab.kubeconfig.read_text(), allow_writes=True, policy=policy
    )
    claims = [lab.bound_claim(namespace, name) for name in ("by-plan", "by-hand")]
    volumes = [lab.volume_of(claim) for claim in claims]
    turn(live)
    for claim, volume in zip(claims, volumes, strict=True):
        lab.delete(claim)
        lab.wait(volume, lambda now: phase_of(now) == "Released")
    turn(live)

    purged = QuarantinedVolume.objects.get(namespace=namespace, claim_name="by-plan")
    carried_out(proposals.propose_purge(None, purged))
    lab.patch(volumes[1], {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
    for volume in volumes:
        lab.wait_gone(volume)
    # As in a copy of the database from before the purge.
    Plan.objects.all().delete()
    VolumeEnd.objects.all().delete()
    assert reconcile.reconcile(live.pk)

    ends = VolumeEnd.objects.filter(namespace=namespace).values_list("claim_name", "how")
    assert dict(ends) == {"by-plan": "freed", "by-hand": "lost"}
