"""A plan on a volume that an earlier plan left retained."""

import pytest

from reconciler.model.decode import decode_object
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Purge, Scale, Tidy
from tests.lab import manifests as m
from tests.lab.proxy import ALWAYS, fail, lose_reply
from tests.lab.scenes import change_template
from tests.reconciler.executor import setups, states
from tests.reconciler.executor.harness import Killer, MemoryJournal, apply, fix, propose, ref_of
from tests.reconciler.executor.midway import left_on_retain

pytestmark = pytest.mark.real


def test_the_quarantine_is_of_the_claim_as_it_last_was_and_of_the_plan_that_took_it(
    lab, namespace, connection
):
    cloneset, [claim], [volume] = setups.running_cloneset(lab, namespace, 1)
    plan = propose(connection, Scale(ref_of(cloneset), 0))
    setups.retain_only(connection, plan)
    first = decode_object(lab.refresh(volume)).retention
    lab.patch(claim, {"metadata": {"labels": {"fleetkeeper.io/keep": "true"}}})
    journal = MemoryJournal()

    assert apply(connection, plan, journal=journal).state == "succeeded"

    lab.wait(volume, lambda now: states.in_quarantine(lab, now))
    with pytest.raises(Refusal, match="marked to be kept"):
        propose(connection, Purge(ref_of(volume)))
    note = decode_object(lab.refresh(volume)).retention
    assert (note.plan, note.former_policy) == (journal.plan_id, "Delete")
    assert note.retained_at > first.retained_at


@pytest.mark.parametrize("fault", ["none", "the reply is lost", "the worker dies"])
def test_a_plan_that_stops_leaves_the_retain_that_it_found(lab, namespace, proxy, connection, fault):
    claim, volume = setups.orphan(lab, namespace)
    plan = propose(connection, fix(claim, "orphan-claim", "quarantine"))
    setups.retain_only(connection, plan)
    proxy.on("DELETE", "/persistentvolumeclaims/", fail(403), times=ALWAYS)
    if fault == "the reply is lost":
        proxy.on("PATCH", "/persistentvolumes/", lose_reply(), times=ALWAYS)
    journal = MemoryJournal(before_save=Killer() if fault == "the worker dies" else None)

    progress = apply(connection, plan, journal=journal, hurry=2)

    assert (progress.state, states.policy_of(lab, volume)) == ("failed", "Retain")
    assert decode_object(lab.refresh(volume)).retention.plan == journal.plan_id


def test_a_plan_that_succeeds_leaves_it_too_and_tidying_returns_the_owners_policy(lab, namespace, connection):
    cloneset, _, [volume] = setups.running_cloneset(lab, namespace, 1, updateStrategy={"paused": True})
    change_template(lab, cloneset)
    plan = propose(connection, fix(cloneset, "rollout-risk", "keep-claims"))
    first = setups.retain_only(connection, plan)

    progress = apply(connection, plan)

    assert (progress.state, left_on_retain(lab, plan, progress)) == ("succeeded", [ref_of(volume)])
    assert progress.steps[-1].note == f"The PV stays retained, as plan {first.plan_id} left it."
    setups.carry_out(connection, Tidy(ref_of(cloneset), tuple(left_on_retain(lab, plan, progress))))
    assert states.as_before(lab, volume)


def test_a_tidy_proposed_before_a_retain_for_another_managers_change_does_not_lift_it(
    lab, namespace, connection
):
    cloneset, _, volumes = setups.running_cloneset(lab, namespace, 2)
    setups.retain_only(connection, stopped := propose(connection, Scale(ref_of(cloneset), 1)))
    tidy = propose(connection, Tidy(ref_of(cloneset), (stopped.steps[0].target,)))
    target = {"apiVersion": cloneset["apiVersion"], "kind": "CloneSet", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 4}
    lab.create(m.manifest("autoscaling/v2", "HorizontalPodAutoscaler", namespace, "web", spec))
    setups.carry_out(connection, Scale(ref_of(cloneset), 1))

    progress = apply(connection, tidy)

    assert (progress.state, {states.policy_of(lab, volume) for volume in volumes}) == ("stale", {"Retain"})
