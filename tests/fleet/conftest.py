"""The cast. Cluster `prod` has namespaces `shop` and `billing`; `staging` belongs to another team."""

import pytest
from django.test import Client

from fleet.models import Cluster, Grant, Role, User
from fleet.services.admin.accounts import tokens
from fleet.services.notices.purges import PurgeNotices
from tests.fleet.staging import stage  # noqa: F401


@pytest.fixture
def make_user(db):
    def make(name, role=None, cluster=None, namespace=""):
        user = User.objects.create_user(name)
        if role:
            Grant.objects.create(user=user, role=role, cluster=cluster, namespace=namespace)
        return user

    return make


@pytest.fixture
def cluster(db):
    """A row with no credentials, which nothing can connect to."""
    return Cluster.objects.create(name="prod", source=Cluster.Source.INLINE, allow_writes=True)


@pytest.fixture
def other_cluster(db):
    return Cluster.objects.create(name="staging", source=Cluster.Source.INLINE)


@pytest.fixture
def viewer(make_user):
    return make_user("vera", Role.VIEWER)


@pytest.fixture
def operator(make_user):
    return make_user("otto", Role.OPERATOR)


@pytest.fixture
def approver(make_user):
    return make_user("april", Role.APPROVER)


@pytest.fixture
def admin(make_user):
    return make_user("ada", Role.ADMIN)


@pytest.fixture
def cluster_admin(make_user, cluster):
    return make_user("cleo", Role.ADMIN, cluster)


@pytest.fixture
def shop_admin(make_user, cluster):
    return make_user("sam", Role.ADMIN, cluster, "shop")


@pytest.fixture
def neighbour(make_user, cluster):
    """Has every role, but in another namespace of the same cluster."""
    return make_user("nell", Role.ADMIN, cluster, "billing")


@pytest.fixture
def outsider(make_user, other_cluster):
    """Has every role, but in another cluster."""
    return make_user("omar", Role.ADMIN, other_cluster)


@pytest.fixture
def signed_in():
    def client_for(user, **options):
        client = Client(**options)
        client.force_login(user)
        return client

    return client_for


@pytest.fixture
def with_token():
    def client_for(user, read_only=False):
        _, secret = tokens.create(None, user, read_only=read_only)
        return Client(headers={"Authorization": f"Bearer {secret}"})

    return client_for


@pytest.fixture
def owners_told(monkeypatch):
    """Stands in for a route that has long had each purge's notice. test_purge_notices.py has real ones."""
    monkeypatch.setattr(PurgeNotices, "is_unrouted", lambda *_: False)
