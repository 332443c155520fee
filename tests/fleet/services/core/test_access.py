import pytest
from django.db import IntegrityError

from fleet.models import AuditEntry, Cluster, Grant, Role
from fleet.services.core import access, audit
from fleet.services.core.errors import Denied

pytestmark = pytest.mark.postgres

REACH = {
    "fleet": {"fleet", "prod", "prod/shop", "prod/billing", "staging", "staging/shop"},
    "prod": {"prod", "prod/shop", "prod/billing"},
    "prod/shop": {"prod/shop"},
}


@pytest.fixture
def scopes(cluster, other_cluster):
    return {
        "fleet": (None, ""),
        "prod": (cluster, ""),
        "prod/shop": (cluster, "shop"),
        "prod/billing": (cluster, "billing"),
        "staging": (other_cluster, ""),
        "staging/shop": (other_cluster, "shop"),
    }


@pytest.mark.parametrize("granted", REACH)
@pytest.mark.parametrize("held", Role)
def test_a_grant_reaches_its_scope_and_lower_roles_alike_in_checks_and_querysets(
    make_user, scopes, granted, held
):
    user = make_user("kim", held, *scopes[granted])
    for name, (cluster, namespace) in scopes.items():
        audit.record(None, "test", name, cluster=cluster, namespace=namespace)
    for asked in Role:
        expected = REACH[granted] if asked <= held else set()
        assert {name for name, scope in scopes.items() if access.can(user, asked, *scope)} == expected
        assert {entry.summary for entry in AuditEntry.objects.visible_to(user, asked)} == expected


def test_a_high_role_in_one_place_does_not_lift_a_low_one_elsewhere(shop_admin, cluster):
    Grant.objects.create(user=shop_admin, role=Role.VIEWER)
    assert access.can(shop_admin, Role.VIEWER, cluster, "billing")
    assert not access.can(shop_admin, Role.OPERATOR, cluster, "billing")
    assert not Cluster.objects.visible_to(shop_admin, Role.ADMIN)


def test_a_deactivated_admin_can_do_nothing(admin):
    admin.is_active = False
    assert not access.can(admin, Role.VIEWER)
    assert not access.can_anywhere(admin, Role.VIEWER)


def test_a_denial_names_the_role_and_the_scope(viewer, cluster):
    with pytest.raises(Denied, match="approver role for namespace shop in prod"):
        access.require(viewer, Role.APPROVER, cluster, "shop")


def test_the_database_refuses_a_namespace_without_its_cluster(viewer):
    with pytest.raises(IntegrityError):
        Grant.objects.create(user=viewer, role=Role.ADMIN, namespace="shop")
