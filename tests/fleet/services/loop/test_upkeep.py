from datetime import timedelta

import pytest
from django.utils import timezone

from fleet.models import AuditEntry, Cooldown, Grant, Plan, Role, StandingApproval
from fleet.services.admin import clusters
from fleet.services.approvals import authority, breaker, decisions, freezing, snoozes, standing
from fleet.services.core.errors import Denied, Invalid, Refused
from reconciler.model.node import FENCED_ANNOTATION
from tests import builders as b
from tests.fleet import staging

pytestmark = pytest.mark.postgres


def made():
    return list(Plan.objects.order_by("pk").values_list("action", "name", "state"))


def days_ago(days):
    return timezone.now() - timedelta(days=days)


def fenced(ready, by="7"):
    return b.node("back", ready=ready, fenced=True, annotations={FENCED_ANNOTATION: by} if by else {})


def test_by_default_nothing_is_planned_and_nothing_more_is_read(stage):
    stage.holds(b.stored(), staging.quarantined(at=days_ago(6)), fenced(ready=False))
    assert (made(), stage.live_reads) == ([], 0)


def test_a_purge_is_proposed_after_the_retention_and_never_applied(stage):
    stage.holds(staging.quarantined(at=days_ago(8)))
    stage.read()
    assert (made(), stage.live_reads) == ([("purge", "pv-old", "proposed")], 1)
    assert Plan.objects.get().requested_by is None
    assert stage.run(Plan.objects.get()).state == "proposed"


@pytest.mark.parametrize("cause", [staging.quarantined(at=days_ago(8)), fenced(ready=True)])
def test_with_second_person_its_own_proposal_takes_two_people(stage, approver, admin, signed_in, cause):
    stage.set_policy(second_person=True)
    stage.holds(cause)
    plan = Plan.objects.get()
    with pytest.raises(Refused, match="propose it as their own"):
        decisions.approve(admin, plan, plan.digest, plan.confirmation)

    browser = signed_in(admin)
    assert "Propose it as my own" in browser.get(f"/plans/{plan.pk}/").text
    assert browser.post(f"/plans/{plan.pk}/again/").url == f"/plans/{plan.pk}/"
    assert AuditEntry.objects.filter(action="plan.proposed", actor="ada", plan_id=plan.pk).exists()
    with pytest.raises(Refused, match="you proposed this plan"):
        decisions.approve(admin, plan, plan.digest, plan.confirmation)
    assert decisions.approve(approver, plan, plan.digest, plan.confirmation).state == "approved"


def test_a_fence_with_an_odd_annotation_is_lifted_too(stage):
    stage.holds(fenced(ready=True, by="\N{FIRE}" * 40))
    assert made() == [("unfence", "back", "proposed")]
    assert len(Cooldown.objects.get().key) <= 200


def test_a_rejected_purge_is_not_proposed_again_for_a_week(stage, approver):
    stage.holds(staging.quarantined(at=days_ago(8)))
    decisions.reject(approver, Plan.objects.get())
    stage.read()
    assert Plan.objects.count() == 1
    assert Cooldown.objects.get().until > days_ago(-6)
    Cooldown.objects.update(until=timezone.now())
    stage.read()
    assert Plan.objects.waiting().count() == 1


def test_a_purge_that_is_refused_is_not_tried_after_every_read(stage):
    stage.holds(staging.quarantined(at=days_ago(8)), b.pod(claims=["old"], node=None))
    stage.read()
    assert (made(), stage.live_reads) == ([], 1)


def test_a_purge_is_withdrawn_when_its_volume_leaves_quarantine(stage):
    stage.holds(staging.quarantined(at=days_ago(8)))
    stage.holds(b.stored("old"))
    assert made() == [("purge", "pv-old", "stale")]


def test_a_read_only_cluster_gets_no_proposals(stage):
    clusters.update(None, stage.cluster, allow_writes=False)
    stage.holds(staging.quarantined(at=days_ago(8)), fenced(ready=True))
    assert made() == []


def test_lifting_a_fence_is_proposed_once_for_each_fence_of_its_own(stage, approver):
    stage.holds(fenced(ready=True, by=""))
    assert made() == []
    stage.holds(fenced(ready=True))
    decisions.reject(approver, Plan.objects.get())
    stage.read()
    stage.holds(fenced(ready=True, by="9"))
    assert made() == [("unfence", "back", "rejected"), ("unfence", "back", "proposed")]


def test_a_standing_approval_shows_its_matches_then_acts_on_them_as_its_admin(stage, shop_admin):
    kept = b.stored("kept", annotations={"helm.sh/resource-policy": "keep"})
    stage.holds(b.stored(), b.stored("snoozed"), kept, b.stored("theirs", namespace="billing"))
    snoozes.snooze(None, stage.finding("snoozed"), days_ago(-1), "Asking its owner")
    assert [finding.name for finding in standing.matches(stage.cluster, "orphan-claim", "shop")] == [
        "scratch"
    ]

    approval = standing.save(shop_admin, stage.cluster, "orphan-claim", "shop")
    stage.read()
    stage.read()

    assert made() == [("quarantine", "scratch", "approved")]
    entry = AuditEntry.objects.get(action="plan.approved")
    assert (entry.actor, entry.data["standing_approval"]) == ("sam", approval.pk)
    assert stage.run(Plan.objects.get()).state == "succeeded"


def test_a_stuck_pod_that_offers_only_a_fence_does_not_match(stage, admin):
    standing.save(admin, stage.cluster, "stuck-pod")
    stage.holds(staging.dead_node())
    assert made() == []


def test_only_an_admin_of_the_scope_may_give_one_and_only_for_a_harmless_remedy(stage, approver, shop_admin):
    for actor, namespace in [(approver, "shop"), (shop_admin, ""), (shop_admin, "billing")]:
        with pytest.raises(Denied):
            standing.save(actor, stage.cluster, "orphan-claim", namespace)
    with pytest.raises(Invalid, match="loses no data"):
        standing.save(shop_admin, stage.cluster, "lost-volume", "shop")
    standing.save(shop_admin, stage.cluster, "orphan-claim", "shop")
    with pytest.raises(Refused, match="already"):
        standing.save(shop_admin, stage.cluster, "orphan-claim", "shop")


def test_it_waits_for_confirm_seconds(stage, admin):
    stage.set_policy(confirm_seconds=600)
    standing.save(admin, stage.cluster, "orphan-claim")
    stage.holds(b.stored())
    assert (made(), stage.live_reads) == ([], 0)
    stage.has_seen_findings_for(600)
    stage.read()
    assert made() == [("quarantine", "scratch", "approved")]


def test_it_obeys_the_caps_and_leaves_no_plan_that_it_could_not_approve(stage, admin):
    stage.set_policy(max_objects_per_hour=2)
    standing.save(admin, stage.cluster, "orphan-claim")
    stage.holds(staging.orphans(5))
    stage.read()
    assert ([state for *_, state in made()], stage.live_reads) == (["approved", "approved"], 1)


def test_it_obeys_the_breaker_and_the_freeze(stage, admin):
    standing.save(admin, stage.cluster, "orphan-claim")
    stage.holds(staging.orphans(21))
    breaker.reset(admin, stage.cluster)
    freezing.freeze(admin)
    stage.read()
    assert made() == []


def test_it_never_overrules_a_rejection_or_hurries_after_a_failure(stage, admin):
    stage.holds(staging.orphans(2))
    decisions.reject(admin, stage.propose(admin, "scratch-0"))
    stage.executor = staging.fail
    stage.run(stage.approved(admin, "scratch-1"))
    standing.save(admin, stage.cluster, "orphan-claim")
    stage.read()
    assert Plan.objects.count() == 2


def test_it_is_void_for_good_once_its_admin_loses_the_role(stage, admin):
    standing.save(admin, stage.cluster, "orphan-claim")
    stage.holds(staging.orphans(1))
    Grant.objects.update(role=Role.APPROVER)
    assert stage.run(Plan.objects.get()).state == "cancelled"
    stage.holds(staging.orphans(2))
    Grant.objects.update(role=Role.ADMIN)
    stage.read()
    assert (Plan.objects.count(), AuditEntry.objects.filter(action="standing.voided").count()) == (1, 1)


def test_removing_it_stops_its_unstarted_plans(stage, admin):
    approval = standing.save(admin, stage.cluster, "orphan-claim")
    stage.holds(b.stored())
    authority.remove(admin, approval)
    assert (stage.run(Plan.objects.get()).state, StandingApproval.objects.count()) == ("cancelled", 0)
