"""What may happen to a PVC under a standing purge. Each story ends by saying whether its data is wanted.

A story is a generator, and others run whenever it yields. Its first yield ends its setting up. The later ones
give way in turn to a read and to the workers, so three yields after a deletion the purge stands approved.
`wait` is how many of those three a story lets pass before it shows its interest.
"""

from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from fleet.models import Plan
from fleet.services.loop import waking
from fleet.services.plans import restores
from tests.lab import manifests as m
from tests.lab.objects import labels_of, name_of

DELETES_WHEN_SCALED = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}


class Ending(NamedTuple):
    claim: dict
    wanted: bool


def turns(count):
    yield from range(count)


def stateful_set(world, name, replicas=1, **fields):
    return world.lab.wait_ready(world.lab.create(m.statefulset(world.namespace, name, replicas, **fields)))


def uninstall(world, workload, claim):
    world.lab.delete(workload)
    world.lab.wait_gone(workload)
    world.delete(claim)


def deleted_for_good(world, name, wait):
    claim = world.lab.bound_claim(world.namespace, name)
    yield
    world.delete(claim)
    return Ending(claim, wanted=False)


def statefulset_scaled_down(world, name, wait):
    workload, claim = stateful_set(world, name, 2, **DELETES_WHEN_SCALED), world.bound(f"data-{name}-1")
    yield
    world.scale(workload, 1)
    world.released(claim)
    return Ending(claim, wanted=False)


def cloneset_scaled_down(world, name, wait):
    workload = world.lab.wait_ready(world.lab.create(m.cloneset(world.namespace, name, 2)))
    victim = name_of(world.lab.pods_of(workload)[0])
    claim = world.bound(f"data-{victim}")
    yield
    world.lab.patch(workload, {"spec": {"replicas": 1, "scaleStrategy": {"podsToDelete": [victim]}}})
    world.released(claim)
    return Ending(claim, wanted=False)


def cloneset_scaled_to_zero(world, name, wait):
    workload = world.lab.wait_ready(world.lab.create(m.cloneset(world.namespace, name)))
    claim = world.bound(f"data-{name_of(world.lab.pods_of(workload)[0])}")
    yield
    world.scale(workload, 0)
    world.released(claim)
    return Ending(claim, wanted=True)


def mark_taken_off_just_before(world, name, wait):
    claim = world.lab.bound_claim(world.namespace, name, labels={"fleetkeeper.io/keep": "true"})
    yield
    world.delete(world.lab.patch(claim, {"metadata": {"labels": None}}))
    return Ending(claim, wanted=False)


def deleted_at_zero_replicas(world, name, wait):
    workload, claim = stateful_set(world, name), world.bound(f"data-{name}-0")
    yield
    world.scale(workload, 0)
    world.delete(claim)
    yield from turns(max(wait, 1))
    world.lab.delete(workload)
    return Ending(claim, wanted=True)


def made_again_at_zero(world, name, wait):
    workload, claim = stateful_set(world, name), world.bound(f"data-{name}-0")
    yield
    uninstall(world, workload, claim)
    yield from turns(wait)
    world.lab.create(m.statefulset(world.namespace, name, 0))
    return Ending(claim, wanted=True)


def back_on_an_empty_pvc_that_is_deleted(world, name, wait):
    workload, claim = stateful_set(world, name), world.bound(f"data-{name}-0")
    yield
    uninstall(world, workload, claim)
    yield from turns(wait)
    again, empty = stateful_set(world, name), world.bound(f"data-{name}-0")
    yield from turns(2)
    uninstall(world, again, empty)
    return Ending(claim, wanted=True)


def back_on_an_empty_pvc_and_its_node_is_down(world, name, wait):
    node = name_of(world.lab.add_node(unschedulable=True))
    claim = world.lab.bound_claim(world.namespace, name, node=node)
    yield
    world.delete(claim)
    yield from turns(wait)
    world.lab.bound_claim(world.namespace, name)
    world.lab.kill_node(node)
    yield from turns(2)
    world.lab.revive_node(node)
    return Ending(claim, wanted=True)


def namesake_comes_and_goes_between_reads(world, name, wait):
    claim = world.lab.bound_claim(world.namespace, name)
    yield
    world.delete(claim)
    yield from turns(min(wait, 2))
    brief = world.lab.create(m.claim(world.namespace, name, storage_class="manual"))
    world.lab.delete(brief)
    world.lab.wait_gone(brief)
    return Ending(claim, wanted=True)


def restore_proposed_and_left_to_expire(world, name, wait):
    claim = world.lab.bound_claim(world.namespace, name)
    yield
    world.delete(claim)
    yield from turns(max(wait, 1))
    plan = restores.propose_restore(world.admin, world.row(claim))
    Plan.objects.filter(pk=plan.pk).update(expires_at=timezone.now() - timedelta(seconds=1))
    waking.expire_due()
    return Ending(claim, wanted=True)


def restored(world, name, wait):
    claim = world.lab.bound_claim(world.namespace, name)
    yield
    world.delete(claim)
    yield from turns(max(wait, 1))
    world.carry_out(restores.propose_restore(world.admin, world.row(claim)))
    yield from turns(2)
    assert world.bound(name)["spec"]["volumeName"] == claim["spec"]["volumeName"]
    return Ending(claim, wanted=True)


def _labelled_just_before(world, name, labels, *, then_restored):
    claim = world.lab.bound_claim(world.namespace, name)
    yield
    world.delete(world.lab.patch(claim, {"metadata": {"labels": labels}}))
    if then_restored:
        yield from turns(5)
        world.carry_out(restores.propose_restore(world.admin, world.row(claim)))
        yield from turns(2)
        assert labels_of(world.bound(name)) == labels
    return Ending(claim, wanted=True)


def keep_mark_just_before(world, name, wait):
    return _labelled_just_before(world, name, {"fleetkeeper.io/keep": "true"}, then_restored=wait % 2)


def longer_scope_just_before(world, name, wait):
    return _labelled_just_before(world, name, {"tier": "gold"}, then_restored=wait % 2)


UNWANTED = (deleted_for_good, statefulset_scaled_down, cloneset_scaled_down, mark_taken_off_just_before)
WANTED = (
    deleted_at_zero_replicas,
    made_again_at_zero,
    cloneset_scaled_to_zero,
    back_on_an_empty_pvc_that_is_deleted,
    back_on_an_empty_pvc_and_its_node_is_down,
    namesake_comes_and_goes_between_reads,
    restore_proposed_and_left_to_expire,
    restored,
    keep_mark_just_before,
    longer_scope_just_before,
)
