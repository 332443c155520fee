"""`connect` and `disconnect` never change what Git, a person or another server has put in the cluster."""

import pytest
import yaml

from fleet.models import Cluster
from fleet.services.core import connections
from reconciler.executor import access
from reconciler.sources.lifetimes import Account
from tests.fleet.cli.remote.accounts import objects
from tests.lab import admission

pytestmark = pytest.mark.usefixtures("real_worker")


@pytest.mark.slow
def test_admission_policies_that_someone_else_installed_are_never_changed(terminal, connect, lab, namespace):
    admission.install(lab, terminal("guard", "billing", "--kubeconfig", lab.kubeconfig).stdout, "billing")
    theirs = [each["spec"] for each in admission.installed(lab)]

    assert "did not make it" in connect("--protect", namespace, "--yes").stdout
    assert "go on acting" in connect("--yes", command="disconnect").stdout

    assert [each["spec"] for each in admission.installed(lab)] == theirs


def test_manifests_that_git_applied_are_used_and_never_changed(connect, proxy, lab, name, monkeypatch):
    with monkeypatch.context() as logged_out:
        logged_out.delenv("FLEETKEEPER_SERVER")
        logged_out.delenv("FLEETKEEPER_TOKEN")
        printed = connect("--dry-run").stdout
    assert len(list(yaml.safe_load_all(printed))) == 6
    lab.kubectl("apply", "-f", "-", input=printed)

    connect("--yes")
    assert "--dry-run" in connect("--allow-writes", "--yes", code=2).stderr
    connect("--yes", command="disconnect")

    assert [call.resource for call in proxy.user.writes()] == ["serviceaccounts/token"]
    assert len(objects(lab, name)) == 5


def test_two_servers_at_one_address_never_share_an_account(connect, lab, name):
    account = Account(access.NAMESPACE, f"fleetkeeper-{name}")
    with connections.connect(connections.file_credentials(lab.kubeconfig)) as admin:
        wanted = access.manifests(account, Cluster().policy, writes=True)
        access.grant(admin, wanted, f"{name} of installation another")
    theirs = objects(lab, name)

    connect("--yes")
    assert Cluster.objects.get().credentials_account.startswith(f"{account}-")
    connect("--yes", command="disconnect")

    assert objects(lab, name) == theirs


@pytest.mark.parametrize("moves_out_first", [False, True])
def test_a_copy_of_a_server_changes_nothing_of_the_original_s(connect, lab, name, settings, moves_out_first):
    connect("--allow-writes", "--yes")
    made = objects(lab, name)
    settings.PUBLIC_URL = "https://copy.invalid"
    for command, words in (("connect", ["--read-only"]), ("disconnect", [])):
        assert "FLEETKEEPER_INSTALLATION" in connect(*words, "--yes", command=command, code=2).stderr
    assert Cluster.objects.get().allow_writes

    settings.INSTALLATION = "copy"
    if moves_out_first:
        assert "made for another server" in connect("--read-only", "--yes").stdout
    connect("--yes", command="disconnect", code=0 if moves_out_first else 1)

    assert objects(lab, name) == made


def test_a_server_that_has_moved_keeps_its_account_and_can_delete_it(connect, lab, name, settings):
    connect("--yes")
    account = objects(lab, name)["ServiceAccount"]["metadata"]["uid"]
    settings.PUBLIC_URL = "https://moved.invalid"

    assert "new address" in connect("--moved", "--allow-writes", "--yes").stdout
    assert "up to date" in connect().stdout
    assert objects(lab, name)["ServiceAccount"]["metadata"]["uid"] == account
    assert Cluster.objects.get().credentials_account == f"{access.NAMESPACE}/fleetkeeper-{name}"

    settings.PUBLIC_URL = "https://moved-again.invalid"
    connect("--moved", "--yes", command="disconnect")
    assert objects(lab, name) == {}
