import pytest
from django.utils import timezone

from fleet.models import AuditEntry, Cluster, Grant, Plan
from fleet.services.admin import clusters
from fleet.services.core import connections, names
from fleet.services.core.errors import Denied, Invalid, Refused
from reconciler.sources.errors import Rejected
from tests.fleet.kubeconfigs import TOKEN, kubeconfig
from tests.lab.objects import uid_of

on_postgres = pytest.mark.postgres
pytestmark = pytest.mark.django_db


@on_postgres
def test_a_new_cluster_is_read_only_and_its_token_is_nowhere_in_the_clear(admin):
    cluster = clusters.register_inline(admin, "prod", kubeconfig(), labels={"env": "prod"})
    clusters.replace_credentials(admin, cluster, connections.inline_credentials(kubeconfig("other")))
    assert (cluster.allow_writes, cluster.server, cluster.context) == (False, "https://127.0.0.1:1", "other")
    assert AuditEntry.objects.count() == 2
    assert TOKEN not in str([*Cluster.objects.values(), *AuditEntry.objects.values()])
    assert cluster.encrypted_kubeconfig not in str(list(AuditEntry.objects.values()))


def test_an_exec_plugin_is_refused_and_not_run(admin, tmp_path):
    plugin = {"exec": {"command": "touch", "args": [str(tmp_path / "ran")]}}
    with pytest.raises(Invalid, match="fleetkeeper cluster add"):
        clusters.register_inline(admin, "prod", kubeconfig(user=plugin))
    assert not (tmp_path / "ran").exists()
    assert not Cluster.objects.exists()


@on_postgres
@pytest.mark.parametrize("name", ["prod", "", "-", "a/b", "..", "a b", "a\n", "a\0", "é", "a" * 101])
def test_a_bad_or_taken_name_is_refused(admin, cluster, name):
    with pytest.raises(Invalid, match="name"):
        clusters.register_inline(admin, name, kubeconfig())


def test_a_file_keeps_its_context_and_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config").write_text(kubeconfig("first", "second"))
    cluster = clusters.register_file("prod", "config")
    (tmp_path / "config").write_text(kubeconfig("second", "first"))
    monkeypatch.chdir("/")
    assert connections.connect(cluster).context == "first"


@on_postgres
def test_policy_changes_merge_into_the_stored_row_and_are_audited(cluster_admin, cluster):
    stale = Cluster.objects.get(pk=cluster.pk)
    clusters.update(cluster_admin, cluster, policy={"second_person": True, "confirm_seconds": 5})
    clusters.update(cluster_admin, stale, policy={"confirm_seconds": None}, allow_writes=False)
    clusters.update(cluster_admin, stale, policy={"second_person": True})
    assert (stale.policy_overrides, stale.allow_writes) == ({"second_person": True}, False)
    assert AuditEntry.objects.count() == 2
    assert AuditEntry.objects.first().data == {
        "allow_writes": {"from": True, "to": False},
        "confirm_seconds": {"from": 5, "to": 600},
    }


@pytest.mark.parametrize(
    "change",
    [
        {"policy": {"second_persn": True}},
        {"policy": {"second_persn": None}},
        {"policy": {"second_person": "false"}},
        {"policy": {"interval_seconds": 0}},
        {"policy": {"excluded_namespaces": "shop"}},
        {"policy": {"storage_prices": {"gp3": float("nan")}}},
        {"policy": []},
        {"labels": {"a": 1}},
        {"labels": {"a\0": "b"}},
        {"labels": ["a"]},
    ],
)
def test_a_bad_change_changes_nothing(admin, cluster, change):
    with pytest.raises(Invalid):
        clusters.update(admin, cluster, allow_writes=False, **change)
    assert Cluster.objects.get().allow_writes


def test_a_dump_never_takes_writes_or_credentials(admin):
    cluster = clusters.register_upload(admin, "dump")
    with pytest.raises(Invalid):
        clusters.update(admin, cluster, allow_writes=True)
    with pytest.raises(Refused):
        clusters.replace_credentials(admin, cluster, connections.inline_credentials(kubeconfig()))


def test_scoped_admins_cannot_change_what_is_behind_a_cluster(cluster_admin, shop_admin, cluster):
    for attempt in (
        lambda: clusters.update(shop_admin, cluster, allow_writes=False),
        lambda: clusters.register_inline(cluster_admin, "mine", kubeconfig()),
        lambda: clusters.replace_credentials(
            cluster_admin, cluster, connections.inline_credentials(kubeconfig())
        ),
        lambda: clusters.forget_identity(cluster_admin, cluster),
        lambda: clusters.remove(cluster_admin, cluster),
    ):
        with pytest.raises(Denied):
            attempt()


@on_postgres
def test_removal_waits_for_a_running_plan_and_takes_the_grants_along(admin, cluster_admin, cluster):
    Plan.objects.create(cluster=cluster, content={}, expires_at=timezone.now(), state=Plan.State.APPLYING)
    with pytest.raises(Refused, match="still running"):
        clusters.remove(admin, cluster)
    Plan.objects.update(state=Plan.State.SUCCEEDED)
    clusters.remove(admin, cluster)
    assert not Grant.objects.filter(user=cluster_admin).exists()
    assert AuditEntry.objects.first().data["grants"] == ["cleo: admin of prod"]


def test_the_identity_is_pinned_at_first_contact_and_another_is_refused(admin, lab):
    cluster = clusters.register_inline(admin, "prod", lab.kubeconfig.read_text(), allow_writes=True)
    with connections.connect(cluster) as connection:
        connections.check_identity(cluster, connection)
        assert Cluster.objects.get().identity == uid_of(lab.get("Namespace", "", "kube-system"))

        cluster.identity = ""
        Cluster.objects.update(identity="pinned-by-another-worker")
        with pytest.raises(connections.WrongCluster, match="different cluster"):
            connections.check_identity(cluster, connection, required=False)

        clusters.forget_identity(admin, cluster)
        connections.check_identity(cluster, connection)
    assert cluster.identity and not cluster.allow_writes


def test_credentials_that_cannot_see_the_identity_only_read_a_cluster_that_was_never_pinned(admin, lab):
    cluster = clusters.register_inline(admin, "prod", lab.user(rules=[]).kubeconfig.read_text())
    with connections.connect(cluster) as connection:
        connections.check_identity(cluster, connection, required=False)
        with pytest.raises(Rejected):
            connections.check_identity(cluster, connection)
        cluster.identity = "pinned"
        with pytest.raises(Rejected):
            connections.check_identity(cluster, connection, required=False)


def test_contexts_become_distinct_names():
    contexts = ["arn:aws:eks:eu:1:cluster/a", "arn:aws:eks:us:1:cluster/a", "x/b", "admin@home", "日本"]
    assert list(names.cluster_names_for(contexts).values()) == [
        "arn-aws-eks-eu-1-cluster-a",
        "arn-aws-eks-us-1-cluster-a",
        "b",
        "admin-home",
        "cluster",
    ]
