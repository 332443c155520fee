import pytest

from fleet.models import Cluster, Role, User
from fleet.services.admin import clusters
from fleet.services.admin.accounts import people, sign_in
from fleet.services.admin.operations import first_start
from tests.fleet.kubeconfigs import kubeconfig

pytestmark = pytest.mark.django_db


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    return tmp_path / "config"


def printed():
    return "\n".join(first_start.prepare())


def test_the_current_context_is_registered_read_only_and_only_once(config):
    config.write_text(kubeconfig("admin@home", "other"))
    assert "as admin-home, read-only" in printed()
    assert not Cluster.objects.get().allow_writes
    clusters.remove(None, Cluster.objects.get())
    printed()
    assert not Cluster.objects.exists()


def test_a_broken_kubeconfig_does_not_stop_the_start(config):
    config.write_text("{{{")
    lines = printed()
    assert "was not registered" in lines
    assert "key=" in lines


def test_links_are_printed_until_the_first_admin_has_a_password():
    assert "key=" in printed()
    assert "key=" in printed()
    sign_in.set_password(people.named("admin"), "a long pass phrase")
    assert "key=" not in printed()


def test_no_admin_is_made_beside_one_that_was_added_before(admin):
    assert "key=" not in printed()
    assert User.objects.get() == admin


def test_a_viewer_named_admin_is_not_promoted(make_user):
    make_user("admin", Role.VIEWER)
    assert "fleetkeeper user add NAME --role admin" in printed()
    assert not people.fleet_admin_grants().exists()
