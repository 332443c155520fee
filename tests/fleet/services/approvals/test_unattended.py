"""What a standing or dated approval must leave alone, though it would pass the gate."""

from datetime import timedelta

import pytest
from django.db.models import Q

from fleet.models import Cluster, Plan, QuarantinedVolume, User
from fleet.services.admin import clusters, scopes
from fleet.services.admin.operations import retention
from fleet.services.approvals import dated, decisions, purging, standing
from fleet.services.core.errors import Refused
from fleet.services.loop import reconcile
from fleet.services.plans import drafts, proposals, restores
from reconciler.model import kinds
from tests import builders as b
from tests.fleet import staging
from tests.fleet.staged_reads import Clock

pytestmark = pytest.mark.usefixtures("owners_told")
ALL = {"namespaces": ["*"], "quarantine_seconds": 60}


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def twin(stage):
    """A second registration of the staged cluster."""
    made = Cluster.objects.get(pk=stage.cluster.pk)
    made.pk, made.name = None, "again"
    made.save()
    return made


def old(name="old", **rest):
    return staging.proven(Cluster.objects.first(), b.claim(name, **rest), since=3650 * b.DAY)


def purge_unasked(admin, cluster, scope=ALL):
    clusters.update(None, cluster, policy={"protect": [scope]})
    purging.save(admin, cluster, scopes.checked(scope), cluster.name)


def approved():
    return sorted(Plan.objects.filter(state="approved").values_list("name", flat=True))


def date(stage, approver, clock):
    stage.holds(b.stored())
    proposed = stage.propose(approver)
    return dated.schedule(approver, proposed, proposed.digest, clock.now + timedelta(days=3))


def test_a_purge_that_a_person_rejected_outlasts_the_history(clock, stage, admin, settings):
    stage.holds(old("wanted"))
    decisions.reject(admin, Plan.objects.get())
    purge_unasked(admin, stage.cluster)
    clock.skip((settings.HISTORY_DAYS + 40) * b.DAY)
    retention.prune()
    stage.holds(old("wanted"), old())
    assert approved() == ["pv-old"]

    stage.holds()
    retention.prune()
    assert not Plan.objects.filter(name="pv-wanted", state="rejected").exists()


def test_time_in_which_no_read_showed_the_pv_in_quarantine_does_not_count(clock, stage, admin):
    purge_unasked(admin, stage.cluster)
    claim = b.claim("old")
    stage.holds(claim, b.retained(claim, released=False, since=3650 * b.DAY), b.pod(claims=["old"]))
    released = old()
    released["status"]["lastPhaseTransitionTime"] = (clock.now + timedelta(days=1)).isoformat()
    clock.skip(9 * b.DAY)
    stage.holds(released)
    assert approved() == []
    clock.skip(60)
    stage.read()
    assert approved() == ["pv-old"]


def test_a_set_that_was_not_read_may_be_waiting(stage, admin, monkeypatch):
    monkeypatch.setattr(drafts, "read_for", lambda *_, **__: b.snapshot(stage.manifests))
    purge_unasked(admin, stage.cluster)
    stage.unread = [kinds.STATEFUL_SET]
    stage.holds(old("data-db-0"))
    assert approved() == []


def test_a_pod_template_that_names_the_missing_pvc_waits_for_it(stage, admin):
    purge_unasked(admin, stage.cluster)
    stage.holds(old(), old("reports"), b.workload("Deployment", "monthly", replicas=0, claims=["reports"]))
    assert approved() == ["pv-old"]


def test_a_second_registration_purges_nothing_that_the_first_keeps(stage, twin, admin):
    stage.set_policy(protect=[{"namespaces": ["billing"]}])
    stage.holds(old(), old("rejected"), old("ledger", namespace="billing"))
    decisions.reject(admin, Plan.objects.get(name="pv-rejected"))
    purge_unasked(admin, twin)
    reconcile.reconcile(twin.pk)
    assert approved() == ["pv-old"]


def test_a_second_registration_lifts_no_retain_that_the_first_protects(stage, twin, admin):
    stage.set_policy(protect=[ALL])
    claim = b.claim("data")
    stage.holds(claim, b.retained(claim, released=False), b.pod(claims=["data"]))
    for _ in range(2):
        reconcile.reconcile(twin.pk)
    plan = proposals.propose_fix(admin, staging.Stage(twin).finding("pv-data"), "restore-policy")
    with pytest.raises(Refused, match="also registered as prod"):
        decisions.approve(admin, plan, plan.digest)

    stage.set_policy(protect=[])
    assert decisions.approve(admin, plan, plan.digest).state == "approved"


def test_a_second_registration_heeds_a_date_and_an_objection(clock, stage, twin, admin, approver, viewer):
    plan = date(stage, approver, clock)
    standing.save(admin, twin, "orphan-claim")
    for _ in range(2):
        reconcile.reconcile(twin.pk)
    assert approved() == []
    dated.object_to(viewer, plan)
    reconcile.reconcile(twin.pk)
    assert approved() == []


def test_an_objection_to_a_plan_that_has_started_lasts_too(clock, stage, admin, approver, viewer):
    plan = date(stage, approver, clock)
    standing.save(admin, stage.cluster, "orphan-claim")
    clock.skip(3 * b.DAY)
    stage.read()
    stage.executor = staging.write_and_wait
    stage.run(plan)
    dated.object_to(viewer, plan)
    assert stage.run(plan).state == "cancelled"
    clock.skip(400 * b.DAY)
    retention.prune()
    for _ in range(2):
        stage.read()
    assert approved() == []


def test_a_date_waits_for_an_approver_whom_the_provider_no_longer_confirms(clock, stage, approver):
    User.objects.filter(pk=approver.pk).update(vouched_at=clock.now)
    date(stage, approver, clock)
    clock.skip(3 * b.DAY)
    stage.read()
    assert "identity provider" in Plan.objects.get(state="scheduled").message
    User.objects.filter(pk=approver.pk).update(vouched_at=clock.now)
    stage.read()
    assert approved() == ["scratch"]


def test_no_date_for_a_plan_that_its_teams_could_neither_see_nor_object_to(clock, stage, approver):
    db = b.stateful_set()
    claim = b.claim("data-db-0")
    stage.holds(b.node("dead", ready=False, fenced=True), db, claim, b.volume(claim, on="dead"))
    plan = stage.propose(approver, "dead", "replace-replicas")
    with pytest.raises(Refused, match="can be given a date"):
        dated.schedule(approver, plan, plan.digest, clock.now + timedelta(days=3))


def test_why_protection_fails_is_told_only_to_those_who_see_the_whole_cluster(
    stage, viewer, neighbour, signed_in, with_token
):
    stage.set_policy(protect=[ALL])
    Cluster.objects.update(protection_error='persistentvolumeclaims "payroll" is forbidden')
    for person, told in ((viewer, True), (neighbour, False)):
        page = signed_in(person).get("/clusters/prod/protection/").text
        reply = with_token(person).get("/api/v1/clusters/prod/protection/").json()
        assert "No more PVs are being protected" in page and reply["obstacle"]
        assert ("payroll" in page, "payroll" in reply["obstacle"]) == (told, told)


@pytest.mark.parametrize("meanwhile", ["rejected", "restore proposed"])
def test_what_a_person_does_during_the_live_read_stops_a_standing_purge(stage, admin, monkeypatch, meanwhile):
    stage.holds(b.manifest("v1", "Namespace", "shop", namespace=""), old())
    purge_unasked(admin, stage.cluster)

    def read_slowly(*_, **__):
        monkeypatch.setattr(drafts, "read_for", lambda *_, **__: stage.snapshot())
        if meanwhile == "rejected":
            decisions.reject(admin, Plan.objects.get())
        else:
            restores.propose_restore(admin, QuarantinedVolume.objects.get())
        return stage.snapshot()

    monkeypatch.setattr(drafts, "read_for", read_slowly)
    stage.read()
    assert Plan.objects.filter(Q(state="rejected") | Q(action="restore")).exists()
    assert approved() == []


def test_a_standing_quarantine_deletes_no_finished_pod(stage, admin):
    standing.save(admin, stage.cluster, "orphan-claim")
    stage.holds(b.left_by_a_run("idle"), b.left_by_a_run(), b.pod("step", phase="Failed", claims=["scratch"]))
    assert approved() == ["idle"]
    assert stage.approved(admin).state == "approved"
