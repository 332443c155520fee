import pytest
from django.utils import timezone

from fleet.models import AuditEntry, Cluster, Finding, Plan, QuarantinedVolume
from fleet.services.approvals import decisions
from fleet.services.core import connections
from fleet.services.core.errors import Denied, Invalid, Refused
from fleet.services.loop import reading
from fleet.services.plans import proposals, restores, tidying
from reconciler.model import kinds
from reconciler.model.packing import mirror_of
from reconciler.planner.request import Tidy
from reconciler.sources.errors import Unreachable
from tests import builders as b
from tests.fleet import staging

pytestmark = pytest.mark.postgres


def test_a_proposal_is_recorded_with_its_evidence(stage, operator):
    stage.holds(b.stored())
    plan = stage.propose(operator)

    assert (plan.state, plan.namespace, plan.action, plan.finding) == (
        "proposed",
        "shop",
        "quarantine",
        stage.finding(),
    )
    assert (plan.object_count, plan.bytes, plan.freed_bytes) == (1, 10 * b.GIB, 0)
    assert Plan.objects.get().detail.digest == plan.digest
    entry = AuditEntry.objects.get(action="plan.proposed")
    assert (entry.actor, entry.plan_id, entry.data["digest"]) == ("otto", plan.pk, plan.digest)
    assert entry.data["evidence"] == list(stage.finding().detail.evidence)


def test_a_proposal_goes_by_the_live_cluster_not_the_stored_finding(stage, operator):
    stage.holds(b.stored())
    stage.manifests.append(b.pod(claims=["scratch"]))
    with pytest.raises(Refused, match="no longer applies"):
        stage.propose(operator)
    assert not Plan.objects.exists()


def test_a_kind_that_cannot_be_read_gives_no_plan(stage, operator):
    stage.holds(b.stored())
    stage.unread = [kinds.POD]
    with pytest.raises(Refused, match="pods could not be read"):
        stage.propose(operator)


def test_an_unreachable_cluster_is_a_refusal_that_names_the_cause(stage, operator, monkeypatch):
    def unreachable(_cluster):
        raise Unreachable("No route.")

    stage.holds(b.stored())
    monkeypatch.setattr(connections, "connect", unreachable)
    with pytest.raises(Refused, match="prod could not be read just now: No route"):
        stage.propose(operator)


def test_credentials_that_lead_elsewhere_give_no_plan(stage, operator):
    stage.holds(b.stored())
    Cluster.objects.update(identity="another")
    with pytest.raises(Refused, match="different cluster"):
        stage.propose(operator)


def test_an_upload_gives_no_plan(stage, operator):
    stage.holds(b.stored())
    Cluster.objects.update(source=Cluster.Source.UPLOAD)
    with pytest.raises(Refused, match="uploaded dump"):
        stage.propose(operator)
    assert stage.live_reads == 0


def test_a_remedy_that_is_not_offered_names_those_that_are(stage, operator):
    stage.holds(b.left_by_a_run())
    with pytest.raises(Invalid, match="Choose quarantine or delete"):
        stage.propose(operator, remedy="shred")


@pytest.mark.parametrize("who", ["viewer", "neighbour", "outsider"])
def test_without_the_role_the_cluster_is_not_even_read(stage, request, who):
    stage.holds(b.stored())
    with pytest.raises(Denied):
        stage.propose(request.getfixturevalue(who))
    assert stage.live_reads == 0


def test_a_fence_takes_the_whole_cluster_to_propose_see_or_approve(stage, shop_admin, cluster_admin):
    stage.holds(staging.dead_node(), b.pod("ledger", node="dead", namespace="billing"))
    with pytest.raises(Denied, match="not confined to one namespace"):
        stage.propose(shop_admin, "on-dead", "fence")

    plan = stage.propose(cluster_admin, "on-dead", "fence")
    assert (plan.namespace, str(plan.ref), plan.confirmation) == ("", "Pod shop/on-dead", "dead")
    assert not Plan.objects.visible_to(shop_admin).exists()
    assert not AuditEntry.objects.visible_to(shop_admin).filter(plan_id=plan.pk).exists()
    for attempt in (decisions.reject, decisions.cancel, proposals.propose_again):
        with pytest.raises(Denied):
            attempt(shop_admin, plan)
    with pytest.raises(Denied):
        decisions.approve(shop_admin, plan, plan.digest, "dead")


def test_a_volume_belongs_to_the_namespace_of_its_claim(stage, shop_admin, neighbour):
    stage.holds(staging.quarantined(), b.manifest("v1", "Namespace", "shop", namespace=""))
    volume = QuarantinedVolume.objects.get()
    plan = restores.propose_restore(shop_admin, volume, "old-again")
    assert (plan.namespace, str(plan.ref)) == ("shop", "PersistentVolume pv-old")
    with pytest.raises(Denied):
        proposals.propose_purge(neighbour, volume)


def test_asking_twice_gives_the_plan_that_already_waits(stage, operator, approver):
    stage.holds(b.stored())
    first = proposals.propose_fix(operator, stage.finding(), "quarantine")
    assert proposals.propose_fix(operator, stage.finding(), "quarantine") == first
    # Otherwise a second person could be made to seem the requester.
    assert proposals.propose_fix(approver, stage.finding(), "quarantine") != first


def test_a_batch_takes_one_read_and_each_finding_stands_alone(stage, shop_admin):
    stage.holds(staging.orphans(3), b.stored("theirs", namespace="billing"))
    stage.manifests.append(b.pod(claims=["scratch-1"]))
    chosen = Finding.objects.order_by("name")

    outcomes = proposals.propose_many(shop_admin, [(finding, "quarantine") for finding in chosen])

    assert stage.live_reads == 1
    assert [outcome.plan and outcome.plan.name for outcome in outcomes] == [
        "scratch-0",
        None,
        "scratch-2",
        None,
    ]
    assert "no longer applies" in outcomes[1].reasons[0]
    assert "operator role for namespace billing" in outcomes[3].reasons[0]


def test_a_batch_has_a_limit(stage, operator):
    stage.holds(b.stored())
    with pytest.raises(Invalid, match="at most 1,000"):
        proposals.propose_many(operator, [(stage.finding(), "quarantine")] * 1001)


def test_only_a_plan_that_left_volumes_retained_can_be_tidied(stage, approver):
    stage.holds(b.stored())
    plan = stage.approved(approver)
    with pytest.raises(Refused, match="no policy to restore"):
        proposals.propose_tidy(approver, plan)
    stage.executor = staging.fail
    stopped = stage.run(plan)

    for volume, can in ((b.retained(b.claim(), released=False), True), (b.volume(b.claim()), False)):
        stage.holds(b.claim(), volume)
        stopped.cluster.refresh_from_db()
        assert tidying.can_tidy(stopped) == can
    with pytest.raises(Refused, match="None of these PVs is still bound"):
        proposals.propose_tidy(approver, stopped)


def test_a_retain_is_no_finding_while_its_plan_runs(stage, approver):
    stage.holds(b.stored())
    stage.executor = staging.write_and_wait
    plan = stage.run(stage.approved(approver))
    retained = Finding.objects.open().filter(rule="retained-volume")

    stage.holds(b.claim(), b.retained(b.claim(), released=False))
    assert not retained.exists()
    stage.executor = staging.fail
    stage.run(plan)
    stage.holds(b.claim(), b.retained(b.claim(), released=False))
    assert [finding.name for finding in retained] == ["pv-scratch"]


def test_a_retain_is_no_finding_if_its_plan_ended_during_the_read(stage, approver):
    stage.holds(b.stored())
    began, midway = timezone.now(), mirror_of(b.snapshot(b.claim(), b.retained(b.claim(), released=False)))
    stage.run(stage.approved(approver))

    def rules(now):
        return {found.rule for found in reading.prepare(stage.cluster, midway, now, now).report.findings}

    assert rules(timezone.now()) - rules(began) == {"retained-volume"}


def test_tidying_after_a_fence_is_not_shown_to_the_namespace_of_its_pod(stage, cluster_admin, shop_admin):
    retained = staging.quarantined("ledger", namespace="billing") | {"status": {"phase": "Bound"}}
    stage.holds(staging.dead_node(), b.claim("ledger", namespace="billing"), retained)
    fence = stage.propose(cluster_admin, "on-dead", "fence")
    tidy = proposals.propose(cluster_admin, stage.cluster, Tidy(fence.ref, (b.ref(retained),)))
    assert tidy.namespace == ""
    assert not Plan.objects.visible_to(shop_admin).exists()
