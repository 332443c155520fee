import pytest

from fleet.models import AuditEntry, Grant, Role, StandingApproval, User
from fleet.services.admin.accounts import people, sign_in, tokens
from fleet.services.approvals import standing
from fleet.services.core.errors import Denied, Invalid, Refused
from tests.fleet.at_once import at_once

pytestmark = pytest.mark.postgres


def roles(user):
    return sorted(map(str, user.grants.all()))


def test_adding_and_granting_are_audited(admin, cluster):
    kim = people.add(admin, "kim", Role.OPERATOR, cluster, "shop")
    people.grant(admin, kim, Role.APPROVER, cluster, "shop")
    people.revoke(admin, kim.grants.get())
    assert [(e.actor, e.summary) for e in AuditEntry.objects.order_by("id")] == [
        ("ada", "Added kim"),
        ("ada", "Made kim operator of prod/shop"),
        ("ada", "Made kim approver of prod/shop, in place of operator"),
        ("ada", "kim is no longer approver of prod/shop"),
    ]


@pytest.mark.parametrize("name", ["ADA", "Fleetkeeper", "anonymous", "", "a b", "\u0430da", "a\n", "a" * 151])
def test_a_name_that_could_pass_for_another_is_refused(admin, name):
    with pytest.raises(Invalid):
        people.add(admin, name, Role.VIEWER)


def test_a_namespace_without_a_cluster_adds_nobody(admin):
    with pytest.raises(Invalid, match="Choose the cluster"):
        people.add(admin, "kim", Role.ADMIN, None, "shop")
    assert not people.find("kim")


def test_a_scoped_admin_grants_only_inside_their_scope(
    cluster_admin, shop_admin, cluster, other_cluster, viewer
):
    for actor, scope in [
        (cluster_admin, (None, "")),
        (cluster_admin, (other_cluster, "")),
        (cluster_admin, (other_cluster, "shop")),
        (shop_admin, (cluster, "")),
        (shop_admin, (cluster, "billing")),
        (shop_admin, (other_cluster, "shop")),
        (shop_admin, (None, "shop")),
    ]:
        with pytest.raises(Denied):
            people.grant(actor, actor, Role.VIEWER, *scope)
    people.grant(shop_admin, viewer, Role.ADMIN, cluster, "shop")
    assert roles(viewer) == ["admin of prod/shop", "viewer of the fleet"]


def test_a_scoped_admin_cannot_take_over_make_or_end_an_account(cluster_admin, admin, cluster):
    for attempt in (
        lambda: sign_in.new_link(cluster_admin, admin),
        lambda: tokens.create(cluster_admin, admin),
        lambda: people.add(cluster_admin, "puppet", Role.APPROVER, cluster),
        lambda: people.deactivate(cluster_admin, admin),
        lambda: people.reactivate(cluster_admin, admin),
        lambda: people.revoke(cluster_admin, admin.grants.get()),
    ):
        with pytest.raises(Denied):
            attempt()
    assert not AuditEntry.objects.exists()


@pytest.mark.parametrize(
    "lose",
    [
        lambda admin: people.revoke(admin, admin.grants.get()),
        lambda admin: people.grant(admin, admin, Role.VIEWER),
        lambda admin: people.deactivate(None, admin),
    ],
    ids=["revoke", "lower", "deactivate"],
)
def test_the_last_admin_stays(admin, cluster_admin, make_user, lose):
    people.deactivate(admin, make_user("gone", Role.ADMIN))
    with pytest.raises(Refused, match="no administrator"):
        lose(admin)
    assert people.fleet_admin_grants().get().user == admin


@pytest.mark.django_db(transaction=True)
def test_admins_who_remove_each_other_at_once_leave_one(make_user):
    admins = [make_user(f"admin-{n}", Role.ADMIN) for n in range(6)]
    calls = [lambda user=user: people.deactivate(None, user) for user in admins[:3]]
    calls += [lambda user=user: people.revoke(None, user.grants.get()) for user in admins[3:]]
    assert sum(isinstance(result, Refused) for result in at_once(calls)) == 1
    assert people.fleet_admin_grants().count() == 1


def test_nothing_that_let_a_person_in_comes_back_with_reactivation(admin, viewer, signed_in):
    sign_in.set_password(viewer, "a long pass phrase")
    session = signed_in(viewer)
    _, secret = tokens.create(viewer, viewer)
    key = sign_in.new_link(admin, viewer).partition("key=")[2]
    people.deactivate(admin, viewer)
    people.reactivate(admin, viewer)
    assert session.get("/account/").status_code == 302
    assert tokens.authenticate(secret) is None
    assert not User.objects.get(pk=viewer.pk).has_usable_password()
    with pytest.raises(Denied):
        sign_in.use_link(key)


def test_losing_admin_voids_a_standing_approval(admin, cluster_admin, cluster):
    standing.save(cluster_admin, cluster, "orphan-claim")
    people.grant(admin, cluster_admin, Role.APPROVER, cluster)
    assert StandingApproval.objects.get().voided_at


def test_a_role_from_a_group_is_not_removed_by_hand(admin, viewer):
    with pytest.raises(Refused, match="identity provider"):
        people.revoke(admin, Grant.objects.create(user=viewer, role=Role.OPERATOR, from_oidc=True))
