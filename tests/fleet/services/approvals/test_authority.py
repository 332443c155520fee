import pytest

from fleet.models import AuditEntry, Grant, Plan, Role, StandingApproval
from fleet.services.admin.accounts import people
from fleet.services.approvals import authority, decisions, standing
from fleet.services.core.errors import Denied, Refused
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.pages import follow, post, text_of

pytestmark = pytest.mark.postgres


def states():
    return list(Plan.objects.order_by("pk").values_list("state", flat=True))


@pytest.fixture
def given(stage, admin):
    stage.set_policy(second_person=True)
    return standing.save(admin, stage.cluster, "orphan-claim")


def test_it_acts_once_a_second_admin_has_confirmed_it(stage, given, cluster_admin):
    stage.holds(b.stored())
    assert (states(), stage.live_reads) == ([], 0)
    authority.confirm(cluster_admin, given)
    stage.read()
    assert stage.run(Plan.objects.get()).state == "succeeded"
    entry = AuditEntry.objects.get(action="standing.confirmed")
    assert (entry.actor, entry.data["id"], entry.data["rule"]) == ("cleo", given.pk, "orphan-claim")


def test_only_another_admin_of_all_that_it_covers_confirms_it(given, admin, approver, shop_admin, outsider):
    with pytest.raises(Refused, match="another admin must confirm"):
        authority.confirm(admin, given)
    for person in (approver, shop_admin, outsider):
        with pytest.raises(Denied):
            authority.confirm(person, given)
    assert StandingApproval.objects.get().state == "unconfirmed"


def test_the_gate_itself_refuses_an_unconfirmed_one(stage, given, admin):
    stage.holds(b.stored())
    plan = stage.propose(None)
    with pytest.raises(Refused, match="no other admin has confirmed"):
        decisions.approve(admin, plan, plan.digest, standing=given)


def test_turning_the_policy_on_holds_an_earlier_one_and_its_plans(stage, admin):
    standing.save(admin, stage.cluster, "orphan-claim")
    stage.holds(staging.orphans(2))
    stage.executor = staging.write_and_wait
    assert stage.run(Plan.objects.first()).state == "applying"

    stage.set_policy(second_person=True)
    stage.holds(staging.orphans(3))
    assert [stage.run(plan).state for plan in Plan.objects.all()] == ["cancelled", "cancelled"]


def test_a_confirmation_ends_for_good_with_its_admins_role(stage, given, cluster_admin):
    authority.confirm(cluster_admin, given)
    stage.holds(b.stored())
    people.grant(None, cluster_admin, Role.APPROVER, stage.cluster)
    people.grant(None, cluster_admin, Role.ADMIN, stage.cluster)
    assert stage.run(Plan.objects.get()).state == "cancelled"
    assert StandingApproval.objects.get().state == "unconfirmed"
    assert AuditEntry.objects.filter(action="standing.unconfirmed").count() == 1


def test_a_lost_role_counts_before_any_sweep_has_seen_it(given, cluster_admin):
    assert authority.obstacle(authority.confirm(cluster_admin, given)) == ""
    Grant.objects.filter(user=cluster_admin).delete()
    assert "no other admin has confirmed" in authority.obstacle(given)


def test_a_confirmation_does_not_pass_to_one_given_in_its_place(stage, given, admin, cluster_admin):
    authority.remove(admin, authority.confirm(cluster_admin, given))
    assert standing.save(admin, stage.cluster, "orphan-claim").state == "unconfirmed"
    with pytest.raises(Refused, match="has been removed"):
        authority.confirm(cluster_admin, given)


def test_on_the_page(stage, signed_in, admin, cluster_admin):
    stage.set_policy(second_person=True)
    first, second = signed_in(admin), signed_in(cluster_admin)
    saved = follow(first, post(first, "/approvals/standing/", cluster="prod", rule="orphan-claim"))
    url = f"/approvals/standing/{StandingApproval.objects.get().pk}/confirm/"
    assert "until another admin confirms it" in text_of(saved) and url not in saved.text
    assert url in second.get("/approvals/").text
    text = text_of(follow(second, post(second, url)))
    assert "Confirmed by cleo" in text and "Awaits a second admin" not in text


def test_in_the_api(given, with_token, admin, cluster_admin):
    url = f"/api/v1/standing-approvals/{given.pk}/"
    assert with_token(admin).get(url).json()["state"] == "unconfirmed"
    assert with_token(admin).post(f"{url}confirm/").status_code == 409
    confirmed = with_token(cluster_admin).post(f"{url}confirm/").json()
    assert (confirmed["state"], confirmed["confirmed_by"]) == ("active", "cleo")
