import threading
import time
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from fleet.models import AuditEntry, Cluster, Plan, QuarantinedVolume
from fleet.services.admin import clusters
from fleet.services.approvals import decisions, freezing, gate
from fleet.services.core import audit
from fleet.services.core.errors import Denied, Invalid, Refused
from fleet.services.plans import lifecycle, proposals, restores
from tests import builders as b
from tests.fleet import staging
from tests.fleet.at_once import at_once
from tests.reconciler.planner.scaledown import sets

pytestmark = pytest.mark.postgres


def approve(actor, plan, confirm=""):
    return decisions.approve(actor, plan, plan.digest, confirm)


@pytest.fixture
def plan(stage, operator):
    stage.holds(b.stored())
    return stage.propose(operator)


def test_an_approval_names_the_digest_and_is_used_once(plan, approver):
    with pytest.raises(Refused, match="not the digest"):
        decisions.approve(approver, plan, "0" * 64)
    approved = approve(approver, plan)
    assert (approved.state, approved.approved_by) == ("approved", approver)
    with pytest.raises(Refused, match="only once"):
        approve(approver, plan)
    assert AuditEntry.objects.get(action="plan.approved").data["digest"] == plan.digest


@pytest.mark.django_db(transaction=True)
def test_twenty_simultaneous_approvals_apply_a_plan_once(stage, plan, approver):
    def approve_and_work():
        try:
            return approve(approver, plan)
        finally:
            stage.run(plan)

    results = at_once([approve_and_work] * 20)

    assert sum(isinstance(result, Plan) for result in results) == 1
    assert stage.executed == [plan.pk]
    story = AuditEntry.objects.filter(plan_id=plan.pk).order_by("pk").values_list("action", flat=True)
    assert list(story) == [
        "plan.proposed",
        "plan.approved",
        "plan.started",
        "plan.step-ended",
        "plan.succeeded",
    ]


@pytest.mark.parametrize("who", ["viewer", "operator", "neighbour", "outsider"])
def test_it_takes_an_approver_of_the_namespace(plan, request, who):
    actor = request.getfixturevalue(who)
    assert gate.obstacles(actor, plan) == ["To approve this plan, you need the approver role for prod/shop."]
    with pytest.raises(Denied):
        approve(actor, plan)


def test_a_proposal_expires(plan, approver):
    Plan.objects.update(expires_at=timezone.now())
    with pytest.raises(Refused, match="expired"):
        approve(approver, plan)


def test_a_read_only_cluster_may_propose_but_not_approve(stage, approver):
    stage.holds(b.stored())
    clusters.update(None, stage.cluster, allow_writes=False)
    with pytest.raises(Refused, match="read-only"):
        approve(approver, stage.propose(approver))


def test_a_plan_made_for_another_identity_is_refused(plan, approver):
    Cluster.objects.update(identity="rebuilt")
    with pytest.raises(Refused, match="no longer the cluster"):
        approve(approver, plan)


def test_second_person(stage, approver, admin):
    stage.holds(b.stored())
    stage.set_policy(second_person=True)
    plan = stage.propose(admin)
    with pytest.raises(Refused, match="second person"):
        approve(admin, plan)
    assert approve(approver, plan).state == "approved"


def test_destroying_data_takes_the_typed_name(stage, approver):
    stage.holds(b.left_by_a_run())
    plan = stage.propose(approver, remedy="delete")
    for wrong in ("", "yes", "Scratch", "shop/scratch"):
        with pytest.raises(Invalid, match="type the name scratch"):
            approve(approver, plan, wrong)
    assert approve(approver, plan, " scratch\n").state == "approved"


def test_a_fence_takes_the_nodes_name_and_a_lease_that_has_run_out(stage, approver):
    stage.holds(staging.dead_node())
    plan = stage.propose(approver, "on-dead", "fence")
    with pytest.raises(Invalid, match="attest that the machine is off, type the name dead"):
        approve(approver, plan, "on-dead")
    stage.renewed_leases = {"dead"}
    with pytest.raises(Refused, match="still renewing its Lease"):
        approve(approver, plan, "dead")
    stage.renewed_leases = set()
    assert approve(approver, plan, "dead").state == "approved"


def test_every_reason_is_given_at_once(stage, admin):
    stage.holds(b.stored())
    stage.set_policy(second_person=True, confirm_seconds=600, max_objects_per_hour=0)
    plan = stage.propose(admin)
    freezing.freeze(admin, "Incident")
    assert len(gate.obstacles(admin, plan)) == 4


def test_the_object_cap_counts_an_hour_of_plans_that_wrote(stage, approver):
    stage.holds(staging.orphans(4))
    stage.set_policy(max_objects_per_hour=2)
    stage.run(stage.approved(approver, "scratch-0"))
    unstarted = stage.approved(approver, "scratch-1")
    with pytest.raises(Refused, match=r"max_objects_per_hour of prod, which is 2\. Plans have used 2"):
        stage.approved(approver, "scratch-2")

    decisions.cancel(approver, unstarted)
    stage.approved(approver, "scratch-2")
    with pytest.raises(Refused):
        stage.approved(approver, "scratch-3")
    Plan.objects.filter(state="succeeded").update(finished_at=timezone.now() - timedelta(minutes=61))
    stage.approved(approver, "scratch-3")


def toss_up():
    """Three pods that nothing tells apart, each with a claim of its own."""
    owner = b.workload("ReplicaSet", "api", replicas=3)
    pods = [b.pod(f"api-{n}", owner=owner, labels={"app": "api"}, claims=[f"own-{n}"]) for n in range(3)]
    return [owner, pods, [b.stored(f"own-{n}", owner=pod) for n, pod in enumerate(pods)]]


def stuck_rollout():
    """It recreates its three old pods only once the new ones, which cannot be scheduled, are up."""
    return sets.web(3, 0, 0, 3, maxUnavailable=1)


@pytest.mark.parametrize(("manifests", "replicas", "pods"), [(toss_up(), 1, 2), (stuck_rollout(), 5, 4)])
def test_the_caps_count_pods_that_go_though_the_plan_cannot_name_them(
    stage, approver, manifests, replicas, pods
):
    stage.holds(manifests)
    stage.set_policy(max_objects_per_hour=2 * pods - 1, max_bytes_per_hour=pods * 10 * b.GIB - 1)
    workload = stage.cluster.workload_set.get()
    strategy = "keep-healthy" if workload.kind == "CloneSet" else "controller"

    plan = proposals.propose_scale(approver, workload, replicas, strategy)

    assert (plan.object_count, plan.bytes) == (2 * pods, pods * 10 * b.GIB)
    assert ["everything that it might remove" in each for each in gate.obstacles(approver, plan)] == [
        True,
        True,
    ]


def test_the_byte_cap_does_not_hold_up_a_restore(stage, approver):
    stage.holds(staging.orphans(2), staging.quarantined())
    stage.set_policy(max_bytes_per_hour=15 * b.GIB)
    stage.approved(approver, "scratch-0")
    with pytest.raises(Refused, match=r"max_bytes_per_hour of prod, which is 15\.0 GiB"):
        stage.approved(approver, "scratch-1")

    stage.set_policy(max_bytes_per_hour=0, max_objects_per_hour=0)
    restore = restores.propose_restore(approver, QuarantinedVolume.objects.get())
    assert approve(approver, restore).state == "approved"


@pytest.mark.django_db(transaction=True)
def test_simultaneous_approvals_cannot_pass_a_cap_together(stage, approver):
    stage.holds(staging.orphans(10))
    stage.set_policy(max_objects_per_hour=3)
    proposed = [stage.propose(approver, f"scratch-{index}") for index in range(10)]
    at_once([lambda plan=plan: approve(approver, plan) for plan in proposed])
    assert Plan.objects.active().count() == 3


@pytest.mark.django_db(transaction=True)
def test_writes_that_go_off_amid_a_batchs_approval_stop_all_of_it(stage, approver, monkeypatch):
    stage.holds(staging.orphans(4))
    plans = [stage.propose(approver, f"scratch-{index}") for index in range(4)]
    admit, begun = decisions.admit, threading.Event()

    def admit_slowly(plan, **options):
        admit(plan, **options)
        if not begun.is_set():
            begun.set()
            time.sleep(0.3)

    monkeypatch.setattr(decisions, "admit", admit_slowly)
    at_once(
        [
            lambda: decisions.approve_many(approver, [(plan, plan.digest, "") for plan in plans]),
            lambda: begun.wait(30) and clusters.update(None, stage.cluster, allow_writes=False),
        ]
    )
    clusters.update(None, stage.cluster, allow_writes=True)
    assert [stage.run(plan).state for plan in plans] == ["cancelled"] * 4


@pytest.mark.django_db(transaction=True)
def test_new_credentials_with_writes_off_do_not_deadlock_with_a_plans_save(
    stage, plan, approver, monkeypatch
):
    approve(approver, plan)
    replace, row_held, replaced = clusters.replace_credentials, threading.Event(), threading.Event()

    def replace_and_tell(*arguments):
        replace(*arguments)
        replaced.set()

    @transaction.atomic
    def save():
        Plan.objects.select_for_update().get(pk=plan.pk)
        row_held.set()
        # SQLite keeps the other transaction out until this one ends.
        replaced.wait(1)
        audit.record(None, "test", "saved a step")

    def reconfigure():
        row_held.wait(30)
        clusters.reconfigure(None, stage.cluster, stage.cluster, allow_writes=False)

    monkeypatch.setattr(clusters, "replace_credentials", replace_and_tell)
    assert at_once([save, reconfigure]) == [None, None]
    assert "read-only" in Plan.objects.get().stop_reason


def test_plans_approved_together_each_pass_the_gate(stage, approver):
    stage.holds(staging.deletable(3))
    first, second = stage.propose(approver, "scratch-0"), stage.propose(approver, "scratch-1", "delete")
    third = stage.propose(approver, "scratch-2")
    outcomes = decisions.approve_many(approver, [(plan, plan.digest, "") for plan in (first, second, third)])
    assert [outcome.plan and outcome.plan.state for outcome in outcomes] == ["approved", None, "approved"]
    assert "type the name scratch-1" in outcomes[1].reasons[0]


def test_the_plans_of_one_approval_count_against_the_caps_in_turn(stage, approver, monkeypatch):
    monkeypatch.setattr(lifecycle, "MOST_UNDER_ONE_LOCK", 3)
    stage.set_policy(max_objects_per_hour=2)
    stage.holds(staging.deletable(4))
    plans = [stage.propose(approver, f"scratch-{number}") for number in range(4)]
    plans.insert(1, plans[0])
    outcomes = decisions.approve_many(approver, [(plan, plan.digest, "") for plan in plans])
    over = ("cap-exceeded",)
    assert [each.codes for each in outcomes] == [(), ("plan-not-proposed",), (), over, over]
    audited = AuditEntry.objects.filter(action="plan.approved").order_by("id")
    assert [each.plan_id for each in audited] == [plans[0].pk, plans[2].pk]


def test_an_operator_may_withdraw_only_their_own_plan(stage, plan, operator, approver):
    with pytest.raises(Denied):
        decisions.reject(operator, stage.propose(approver))
    assert decisions.reject(operator, plan, "Wrong claim").message == "Rejected by otto: Wrong claim"
    with pytest.raises(Refused, match="is rejected"):
        approve(approver, plan)


def test_a_freeze_takes_a_fleet_admin_and_refuses_approvals_until_lifted(
    plan, admin, cluster_admin, approver
):
    with pytest.raises(Denied):
        freezing.freeze(cluster_admin, "Mine")
    freezing.freeze(admin, "Storage incident")
    with pytest.raises(Refused, match="ada froze the fleet: Storage incident"):
        approve(approver, plan)
    with pytest.raises(Denied):
        freezing.unfreeze(cluster_admin)
    freezing.unfreeze(admin)
    assert approve(approver, plan).state == "approved"
    assert AuditEntry.objects.filter(action__in=["fleet.frozen", "fleet.unfrozen"], actor="ada").count() == 2
