"""What has once stopped a plan stops it for good, even if the cause has gone before a worker looks."""

from datetime import timedelta

import pytest
from django.utils import timezone

from fleet.models import Grant, Plan, QuarantinedVolume, Role
from fleet.services.admin import clusters, scopes
from fleet.services.approvals import authority, dated, decisions, gate, purging, standing
from fleet.services.core.errors import Refused
from fleet.services.plans import proposals, restores
from tests import builders as b
from tests.fleet import staging

pytestmark = pytest.mark.usefixtures("owners_told")
SHOP = {"namespaces": ["shop"]}


def codes(plan, stage):
    found = gate.why_not(Plan.objects.get(pk=plan.pk), stage)
    return found and (found.ends_as, [reason.code for reason in found.reasons])


def test_a_plan_that_could_no_longer_work_ends_stale_though_the_pod_has_gone_again(stage, approver):
    stage.holds(b.stored())
    plan = stage.propose(approver)
    stage.holds(b.stored(), b.pod(claims=["scratch"]))
    stage.holds(b.stored())
    with pytest.raises(Refused) as refusal:
        dated.schedule(approver, plan, plan.digest, timezone.now() + timedelta(days=1))
    assert "plan-outdated" in refusal.value.codes
    decisions.approve(approver, plan, plan.digest)
    assert codes(plan, gate.Stage.STARTING) == ("stale", ["plan-outdated"])
    assert (stage.run(plan).state, stage.executed) == ("stale", [])


@pytest.mark.parametrize("running", [False, True])
def test_turning_writes_off_and_on_stops_a_plan(stage, approver, running):
    stage.holds(b.stored())
    plan, stage.executor = stage.approved(approver), staging.write_and_wait
    if running:
        assert stage.run(plan).state == "applying"
    for allowed in (False, True):
        clusters.update(None, stage.cluster, allow_writes=allowed)
    assert codes(plan, gate.Stage.RUNNING) == ("cancelled", ["plan-stopped"])
    plan = stage.run(plan)
    assert (plan.state, "read-only" in plan.message) == ("cancelled", True)


def give(stage, admin, kind):
    if kind == "purge":
        return purging.save(admin, stage.cluster, scopes.checked(SHOP), "prod")
    return standing.save(admin, stage.cluster, "orphan-claim")


@pytest.fixture(params=["purge", "remedy"])
def queued(request, stage, admin):
    stage.set_policy(protect=[SHOP])
    give(stage, admin, request.param)
    stage.holds(b.stored(), staging.proven(stage.cluster, b.claim("old"), since=8 * b.DAY))
    return request.param, Plan.objects.get(state="approved")


def test_a_void_authority_that_is_given_again_does_not_revive_its_queued_plans(stage, admin, queued):
    kind, plan = queued
    admin.grants.all().delete()
    authority.void_lapsed()
    Grant.objects.create(user=admin, role=Role.ADMIN)
    give(stage, type(admin).objects.get(pk=admin.pk), kind)
    assert codes(plan, gate.Stage.STARTING) == ("cancelled", ["plan-stopped", "standing-void"])
    assert (stage.run(plan).state, stage.executed) == ("cancelled", [])


@pytest.mark.parametrize("queued", ["purge"], indirect=True)
def test_a_purge_needs_its_authority_up_to_the_write(admin, queued):
    _, plan = queued
    assert codes(plan, gate.Stage.RUNNING) is None
    admin.grants.all().delete()
    assert codes(plan, gate.Stage.RUNNING) == ("cancelled", ["standing-void"])


@pytest.mark.parametrize("queued", ["purge"], indirect=True)
def test_a_purge_that_an_earlier_release_approved_unattended_ends_stale(stage, queued):
    _, plan = queued
    del plan.content["request"]["unattended"]
    plan.save()
    assert (stage.run(plan).state, stage.executed) == ("stale", [])


@pytest.mark.parametrize("queued", ["purge"], indirect=True)
def test_a_person_who_plans_a_standing_purge_again_needs_none_of_its_proofs(stage, admin, queued):
    _, plan = queued
    stage.holds(b.retained(b.claim("old"), since=0))
    assert proposals.propose_again(admin, stage.run(plan)).destroys_data


def test_a_persons_purge_ends_stale_on_interest_that_its_plan_did_not_show(stage, admin):
    stage.holds(b.manifest("v1", "Namespace", "shop", namespace=""), b.retained(b.claim(), since=8 * b.DAY))
    earlier, volume = Plan.objects.get(), QuarantinedVolume.objects.get()
    restores.propose_restore(admin, volume)
    decisions.approve(admin, earlier, earlier.digest, earlier.confirmation)
    assert codes(earlier, gate.Stage.STARTING) == ("stale", ["restore-proposed"])
    later = proposals.propose_again(admin, stage.run(earlier))
    decisions.approve(admin, later, later.digest, later.confirmation)
    assert stage.run(later).state == "succeeded"
