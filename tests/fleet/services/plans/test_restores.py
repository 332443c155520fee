"""Proposing restores: the roles that they take, and the plans that they share."""

import pytest

from fleet.models import Finding, Grant, Plan, QuarantinedVolume, Role, SeenInterest
from fleet.services.approvals import decisions
from fleet.services.core.errors import Denied, Refused
from fleet.services.plans import proposals, restores
from tests import builders as b
from tests.fleet import staging
from tests.reconciler.planner.test_restoring import DB, earlier_db, running

NAMESPACES = [b.manifest("v1", "Namespace", name, namespace="") for name in ("shop", "billing")]


def test_a_restore_into_another_namespace_takes_the_role_in_both(stage, shop_admin, neighbour, make_user):
    stage.holds(NAMESPACES, staging.quarantined())
    volume, both = QuarantinedVolume.objects.get(), make_user("bo", Role.APPROVER, stage.cluster, "shop")
    Grant.objects.create(user=both, role=Role.APPROVER, cluster=stage.cluster, namespace="billing")

    for one_only in (shop_admin, neighbour):
        with pytest.raises(Denied):
            restores.propose_restore(one_only, volume, namespace="billing")
    plan = restores.propose_restore(both, volume, namespace="billing")
    for one_only in (shop_admin, neighbour):
        with pytest.raises(Denied):
            decisions.approve(one_only, plan, plan.digest)
        with pytest.raises(Denied):
            proposals.propose_again(one_only, plan)

    assert decisions.approve(both, plan, plan.digest).state == Plan.State.APPROVED


def test_each_namespace_gets_one_plan_and_a_refused_pv_counts_as_wanted(stage, operator):
    volumes = [staging.quarantined(name, namespace=place) for name, place in ("ax", "bx", "cy")]
    stage.holds(volumes, b.retained(b.claim("lost", namespace="x"), on="node-gone"))

    reads = stage.live_reads
    outcomes = restores.propose_restores(operator, list(QuarantinedVolume.objects.order_by("name")))

    assert [(each.plan and each.plan.namespace, each.codes) for each in outcomes] == [
        ("x", ()),
        ("x", ()),
        ("y", ()),
        (None, ("node-unusable",)),
    ]
    assert (Plan.objects.filter(action="restore").count(), stage.live_reads - reads) == (2, 1)
    assert SeenInterest.objects.filter(claim_uid=outcomes[3].subject.claim_uid, code="restore-proposed")


def test_the_findings_of_one_application_share_one_plan(stage, operator):
    stage.holds(b.node(), earlier_db(), running(DB, 0, 1))
    findings = Finding.objects.filter(rule="data-in-quarantine")

    outcomes = proposals.propose_many(operator, [(each, "replace") for each in findings])

    assert [each.plan for each in outcomes] == [Plan.objects.get(action="replace")] * 4


def test_planned_again_it_takes_no_pv_that_has_moved_to_a_third_namespace(stage, make_user):
    namespaces = [*NAMESPACES, b.manifest("v1", "Namespace", "bank", namespace="")]
    bo = make_user("bo", Role.APPROVER, stage.cluster, "shop")
    Grant.objects.create(user=bo, role=Role.APPROVER, cluster=stage.cluster, namespace="billing")
    stage.holds(namespaces, b.retained(b.claim("a")), b.retained(b.claim("z")))
    earlier = restores.propose_restores(bo, list(QuarantinedVolume.objects.all()), namespace="billing")[
        0
    ].plan
    back, marks = b.claim("a", uid="again"), {"fleetkeeper.io/restored-by": "9"}
    moved = b.retained(b.claim("z", namespace="bank"), annotations=marks)
    stage.holds(namespaces, back, b.volume(back, annotations=marks), moved)

    with pytest.raises(Refused, match="not in quarantine"):
        proposals.propose_again(bo, earlier)


def test_nor_one_that_has_moved_since_the_last_read(stage, admin, make_user):
    namespaces = [*NAMESPACES, b.manifest("v1", "Namespace", "bank", namespace="")]
    bo = make_user("bo", Role.APPROVER, stage.cluster, "shop")
    Grant.objects.create(user=bo, role=Role.APPROVER, cluster=stage.cluster, namespace="billing")
    stage.holds(namespaces, volume := b.retained(b.claim("a")))
    row = QuarantinedVolume.objects.get()
    earlier = restores.propose_restore(bo, row, namespace="billing")
    moved = b.retained(b.claim("a", namespace="bank"))
    moved["metadata"]["uid"] = volume["metadata"]["uid"]
    stage.manifests = [b.node(), namespaces, moved]

    with pytest.raises(Denied):
        proposals.propose_again(bo, earlier)
    with pytest.raises(Denied):
        proposals.propose_purge(bo, row)
    with pytest.raises(Refused, match="moved to another namespace"):
        proposals.propose_again(admin, earlier)
