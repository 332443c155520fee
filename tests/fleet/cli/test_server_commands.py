import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from typer.testing import CliRunner

from fleet import audit_triggers
from fleet.cli.main import app
from fleet.models import AuditEntry, Cluster
from fleet.services.admin import credential_check
from fleet.services.admin.accounts import people, sign_in, tokens
from fleet.services.core import audit
from fleet.services.core.errors import Refused
from tests.fleet.kubeconfigs import kubeconfig
from tests.lab.product import Product

pytestmark = pytest.mark.django_db


@pytest.fixture
def run(monkeypatch):
    """In this process, on the test database."""
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "tests.settings")
    monkeypatch.setattr("django.setup", lambda: None)
    monkeypatch.setattr(os, "umask", lambda _: 0)

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def config(tmp_path):
    (tmp_path / "config").write_text(kubeconfig("arn:aws:eks:eu-west-1:1:cluster/prod", "admin@lab"))
    return tmp_path / "config"


def test_a_link_and_a_token_are_each_alone_on_standard_output(run, cluster):
    link = run("user", "add", "kim", "--role", "approver", "--cluster", "prod", "--namespace", "shop").stdout
    kim = sign_in.use_link(link.removesuffix("\n").partition("?key=")[2])
    assert link.startswith("http://127.0.0.1:8000/")
    assert str(kim.grants.get()) == "approver of prod/shop"
    token = tokens.authenticate(run("token", "add", "kim", "--read-only").stdout.removesuffix("\n"))
    assert (token.user, token.read_only) == (kim, True)
    run("token", "revoke", token.pk)
    assert "revoked" in run("token", "list").stdout


def test_adding_someone_again_gives_a_new_link_but_never_another_role(run, viewer):
    assert "key=" in run("user", "add", "vera", "--role", "viewer").stdout
    assert "user grant" in run("user", "add", "vera", "--role", "admin", code=2).stderr
    assert not people.fleet_admin_grants().exists()
    run("user", "grant", "vera", "--role", "admin")
    assert run("user", "list").stdout == "vera: admin of the fleet\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("token add nobody", "no user named"),
        ("token revoke 99999999999999999999", "no token"),
        ("user link nobody", "no user named"),
        ("user add kim --role admin --cluster missing", "no cluster named"),
        ("user add kim --role admin --namespace shop", "Choose the cluster"),
        ("cluster add", "Give the cluster a name"),
        ("cluster add prod", "no kubeconfig"),
        ("cluster add prod --in-cluster", "not a pod"),
        ("cluster add prod --label env", "key=value"),
        ("audit verify --head=", "64 hexadecimal"),
    ],
)
def test_bad_input_exits_2_with_its_cause(run, arguments, cause):
    result = run(*arguments.split(), code=2)
    assert (result.stdout, cause in result.stderr) == ("", True)


def test_cluster_add_is_read_only_unless_told_and_replaces_only_when_told(run, config):
    add = ("cluster", "add", "eu", "--kubeconfig", config)
    run(*add, "--label", "env=prod", "--label", "tier=1")
    assert "already a cluster" in run(*add, "--allow-writes", code=2).stderr
    assert not Cluster.objects.get().allow_writes
    run(*add, "--context", "admin@lab", "--allow-writes", "--replace")
    assert Cluster.objects.values_list("context", "allow_writes", "labels").get() == (
        "admin@lab",
        True,
        {"env": "prod", "tier": "1"},
    )


def test_replacing_credentials_keeps_writes_and_scopes_unless_told(run, config):
    add = ("cluster", "add", "eu", "--kubeconfig", config)
    run(*add, "--allow-writes")
    run("cluster", "protect", "eu", "shop", "--yes")
    run(*add, "--replace")
    assert Cluster.objects.get().allow_writes
    assert [str(scope) for scope in Cluster.objects.get().policy.protect] == ["shop"]
    run(*add, "--replace", "--read-only")
    assert not Cluster.objects.get().allow_writes


@pytest.mark.parametrize(("identity", "keeps_writes"), [("pinned", True), ("", False)])
def test_another_address_keeps_writes_only_under_a_pinned_identity(
    run, config, monkeypatch, identity, keeps_writes
):
    def down(*_):
        raise Refused("cluster-unreachable", "No answer.")

    monkeypatch.setattr(credential_check, "check_replacement", down)
    Cluster.objects.create(name="eu", server="https://old.invalid", identity=identity, allow_writes=True)
    run("cluster", "add", "eu", "--kubeconfig", config, "--replace")
    assert Cluster.objects.get().allow_writes is keeps_writes


@pytest.mark.parametrize(
    ("words", "env"),
    [
        (("cluster", "protect", "prod", "shop", "--yes"), {}),
        (("audit", "verify"), {}),
        (("user", "add", "kim", "--role", "admin"), {"FLEETKEEPER_SERVER": "https://fleet.invalid"}),
    ],
)
def test_a_command_for_the_server_leaves_nothing_on_a_laptop(own_servers, words, env):
    with Product(env) as laptop:
        refused = laptop.cli(*words, check=False)
        assert (refused.returncode, list(laptop.folder.iterdir())) == (2, [])
    assert "runs on the server" in refused.stderr


def test_all_contexts_goes_past_a_broken_one_and_adds_none_twice(run, config):
    config.write_text(
        config.read_text().replace("contexts:\n", "contexts:\n- {name: old, context: {cluster: x}}\n")
    )
    for _ in range(2):
        assert "'old'" in run("cluster", "add", "--all-contexts", "--kubeconfig", config, code=2).stderr
    assert [cluster.name for cluster in Cluster.objects.all()] == ["admin-lab", "prod"]


def test_audit_verify_exits_1_on_a_broken_chain(run):
    audit.record_many(audit.entry(None, "test", "x") for _ in range(3))
    head = run("audit", "head").stdout
    assert head.strip() in run("audit", "verify", "--head", head).stdout
    assert json.loads(run("audit", "export", "--after", 2).stdout)["hash"] == head.strip()
    audit_triggers.remove(connection)
    AuditEntry.objects.filter(id=2).update(actor="omar")
    assert "Entry 2 was changed" in run("audit", "verify", code=1).stderr


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("DELETE FROM django_migrations WHERE name LIKE '0003_search%'", "fleetkeeper migrate"),
        ("UPDATE django_migrations SET name = '9999_later' WHERE name LIKE '0003_search%'", "later release"),
    ],
)
def test_a_database_of_another_release_is_left_alone(run, statement, advice):
    with connection.cursor() as cursor:
        cursor.execute(statement)
    assert advice in run("user", "list", code=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_commands_that_start_together_on_a_fresh_home_all_work(own_servers, database, request):
    url = request.getfixturevalue("postgres").create_database() if database == "postgres" else ""
    with Product({"DATABASE_URL": url}) as product, ThreadPoolExecutor() as pool:
        assert len(set(pool.map(product.add_user, ["a", "b", "c"]))) == 3
        assert "Entries: 9." in product.cli("audit", "verify").stdout
