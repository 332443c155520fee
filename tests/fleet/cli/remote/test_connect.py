"""`connect` and `disconnect` on the real control plane. The server's reads run whenever a command waits."""

import base64
import json
import sys

import pytest
import yaml
from django.utils import timezone

from fleet.cli.remote import reads
from fleet.models import AuditEntry, Cluster, Plan, User
from fleet.services.admin import clusters
from fleet.services.core import connections, credentials
from fleet.services.loop import reconcile
from fleet.services.reports import admission as reports
from reconciler.executor import access
from tests.fleet.cli.remote.accounts import RBAC, may, objects
from tests.lab import admission
from tests.lab import proxy as faults
from tests.lab.waiting import eventually

pytestmark = pytest.mark.usefixtures("real_worker")


def stored_kubeconfig():
    return credentials.decrypt(Cluster.objects.get().encrypted_kubeconfig)


def test_it_asks_first_and_then_gives_the_server_a_read_only_account(connect, proxy, lab, name):
    assert f"Create ClusterRole fleetkeeper-{name}" in connect(typed="n\n", code=2).stdout
    assert (proxy.user.writes(), Cluster.objects.count()) == ([], 0)

    cluster = json.loads(connect("--label", "env=prod", "-o", "json", "--yes").stdout)

    assert (cluster["health"], cluster["allow_writes"], cluster["labels"]) == ("ok", False, {"env": "prod"})
    assert (cluster["credentials_renew"], cluster["credentials_warning"]) == (True, "")
    assert proxy.user.token not in stored_kubeconfig()
    assert not may(lab, name, "delete", "persistentvolumeclaims") and not may(lab, name, "get", "secrets")
    own = {"subresource": "token", "namespace": access.NAMESPACE, "name": f"fleetkeeper-{name}"}
    for change, allowed in (({}, True), ({"name": "default"}, False), ({"namespace": "default"}, False)):
        assert may(lab, name, "create", "serviceaccounts", **own | change) is allowed


def test_running_it_again_brings_the_role_up_to_date_and_changes_nothing_else(
    connect, proxy, lab, name, namespace
):
    connect("--protect", namespace, "--yes")
    clusters.update(None, Cluster.objects.get(), policy={"custom_kinds": ["widgets.example.com"]})
    settings = Cluster.objects.values("allow_writes", "policy_overrides", "encrypted_kubeconfig").get()
    made = len(proxy.user.writes())

    assert "read 1 kind (widgets)" in connect("--yes").stdout
    assert "is up to date" in connect("--protect", namespace).stdout

    assert [(call.verb, call.resource) for call in proxy.user.writes()[made:]] == [("patch", "clusterroles")]
    assert Cluster.objects.values(*settings).get() == settings
    assert may(lab, name, "patch", "persistentvolumes")

    assert "no longer protected" in connect("--read-only", "--yes").stdout
    eventually(lambda: not may(lab, name, "patch", "persistentvolumes"))
    assert not Cluster.objects.get().allow_writes


def test_it_takes_over_from_pasted_credentials_and_keeps_writes_and_scopes(connect, lab, name, namespace):
    policy = {"protect": [{"namespaces": [namespace]}]}
    old = clusters.register_inline(
        None, name, lab.user().kubeconfig.read_text(), allow_writes=True, policy=policy
    )
    reconcile.reconcile(old.pk)
    assert "did not give" in connect("--yes", command="disconnect", code=2).stderr

    connect("--yes")

    now = Cluster.objects.get(pk=old.pk)
    assert (now.allow_writes, now.policy, now.credentials_renew) == (True, old.policy, True)
    assert may(lab, name, "patch", "persistentvolumes")


def test_running_it_again_mends_a_token_that_no_longer_works_and_keeps_the_route(connect, lab):
    connect("--api-server", lab.server, "--token-lifetime", "1h", "--yes")
    cluster = Cluster.objects.get()
    unsigned = json.loads(stored_kubeconfig())["users"][0]["user"]["token"].rpartition(".")[0]
    clusters.replace_credentials(None, cluster, connections.with_token(cluster, f"{unsigned}.AAAA"))

    # The server has not noticed yet, so the plan has no new token, and none is given unasked.
    assert "up to date" in connect("--yes", code=1).stdout
    assert "for 1 hour" in connect("--yes").stdout

    assert Cluster.objects.values_list("error", "server", "credentials_life_seconds").get() == (
        "",
        lab.server,
        3600,
    )


def test_a_cluster_that_the_server_cannot_reach_exits_1_until_it_is_given_a_way(connect, proxy, lab):
    with faults.FaultProxy(lab) as wall:
        wall.on("GET", "", faults.fail(401), times=faults.ALWAYS)
        said = connect("--api-server", wall.url, "--allow-writes", "--yes", code=1).stderr
    assert "--api-server or --proxy-url" in said

    connect("--api-server", lab.server, "--yes")
    assert Cluster.objects.values_list("error", "allow_writes").get() == ("", True)


def test_nothing_is_made_for_another_cluster_s_name_or_by_someone_who_is_no_admin(
    terminal, connect, proxy, name, approver
):
    Cluster.objects.create(name=name, source="inline", identity="another", server=proxy.url)
    assert "is not the one that context" in connect("--yes", code=2).stderr
    terminal.act_as(approver)
    assert "admin of the fleet" in connect("--yes", code=2).stderr
    assert proxy.user.writes() == []


def test_lost_replies_and_an_interruption_leave_nothing_made_twice_or_stranded(connect, proxy, lab, name):
    lost = [
        proxy.on("POST", f"/{kind}\\?", faults.lose_reply()) for kind in ("serviceaccounts", "clusterroles")
    ]
    proxy.on("POST", "/roles\\?", faults.fail(403))
    assert "Run this again to go on" in connect("--yes", code=2).stderr
    assert (len(objects(lab, name)), Cluster.objects.count()) == (3, 0)

    lost.append(proxy.on("DELETE", "/clusterroles/", faults.lose_reply()))
    connect("--yes", command="disconnect")
    assert (objects(lab, name), [rule.hits for rule in lost]) == ({}, [1, 1, 1])
    assert not [call for call in proxy.user.writes() if call.status >= 300]

    proxy.on("POST", "/token", faults.lose_reply())
    connect("--yes", code=2)
    connect("--yes")
    assert Cluster.objects.get().health == "ok"


def test_disconnect_deletes_only_what_connect_made(connect, proxy, lab, name, namespace):
    volume = lab.volume_of(lab.bound_claim(namespace, "uploads"))
    assert "Protected 1 PV" in connect("--protect", namespace, "--no-guard", "--yes").stdout
    connect("--dry-run", command="disconnect")
    role = f"{RBAC}/clusterroles/fleetkeeper-{name}"

    def replace_role():
        lab.request("DELETE", role)
        lab.request("POST", f"{RBAC}/clusterroles", {"metadata": {"name": f"fleetkeeper-{name}"}})

    race = proxy.on("DELETE", "/clusterroles/", faults.before(replace_role))
    connect("--yes", command="disconnect")

    assert (race.hits, list(objects(lab, name)), Cluster.objects.count()) == (1, ["ClusterRole"], 0)
    assert "deletionTimestamp" not in lab.get("Namespace", "", access.NAMESPACE)["metadata"]
    assert lab.refresh(volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert "`connect` did not make it for" in connect("--yes", code=2).stderr
    assert not objects(lab, name)["ClusterRole"]["rules"]


def test_protect_offers_the_admission_policies_and_disconnect_removes_them(
    terminal, connect, lab, name, namespace
):
    def policies(*words):
        printed = yaml.safe_load_all(connect("--dry-run", *words).stdout)
        return [each for each in printed if "Admission" in each["kind"]]

    def states():
        reply = reports.of_cluster(User.objects.get(), Cluster.objects.get())
        return {each.state for each in reply.policies}

    assert [len(policies(*each)) for each in ([], ["--protect=a"], ["--protect=a", "--no-guard"])] == [
        0,
        4,
        0,
    ]
    connect("--protect", namespace, "--no-guard", "--yes")
    assert (admission.installed(lab), states()) == ([], {"missing"})
    from_server = terminal("guard", "--cluster", name).stdout
    assert list(yaml.safe_load_all(from_server)) == policies("--guard")

    assert "Install the admission policy" in connect("--protect", namespace, "--yes").stdout
    admission.wait_until_enforced(lab, namespace)
    narrowed = {"objectSelector": {"matchLabels": {"no": "pv"}}}
    lab.patch(admission.installed(lab)[1], {"spec": {"matchResources": narrowed}})
    assert "Update the admission policy" in connect("--protect", "billing", "--yes").stdout
    for each in ("billing", namespace):
        admission.wait_until_enforced(lab, each)
    assert states() == {"installed"}

    mark = {"name": f"{name}-other", "annotations": {access.MADE_FOR: "of-another-server"}}
    accounts = f"/api/v1/namespaces/{access.NAMESPACE}/serviceaccounts"
    lab.request("POST", accounts, {"metadata": mark})
    shared = connect("--dry-run", command="disconnect").stdout
    assert "also connected as" in shared and "Delete ValidatingAdmissionPolicy" not in shared
    # The lab is shared, and other tests leave their accounts.
    lab.request("DELETE", accounts, fieldSelector=f"metadata.name!=fleetkeeper-{name}")
    # The last connection takes them along, whichever one made them.
    lab.patch(admission.installed(lab)[0], {"metadata": {"annotations": mark["annotations"]}})

    assert "Delete ValidatingAdmissionPolicy" in connect("--yes", command="disconnect").stdout
    admission.wait_until_not_enforced(lab)
    assert admission.installed(lab) == []


@pytest.mark.parametrize(("words", "state"), [(["--read-only"], "applying"), ([], "approved")])
def test_rights_are_taken_only_once_the_approved_plans_have_ended(
    connect, lab, name, monkeypatch, words, state
):
    assert "delete persistentvolumeclaims, persistentvolumes" in connect("--allow-writes", "--yes").stdout
    # As a later release might have given it.
    rule = {"apiGroups": [""], "resources": ["limitranges"], "verbs": ["get"]}
    rules = [*objects(lab, name)["ClusterRole"]["rules"], rule]
    role = lab.request("PATCH", f"{RBAC}/clusterroles/fleetkeeper-{name}", {"rules": rules})
    Plan.objects.create(cluster=Cluster.objects.get(), state=state, content={}, expires_at=timezone.now())
    work, waited = reads.sleep, []

    def end_the_plan(seconds):
        for plan in Plan.objects.all():
            unchanged = objects(lab, name)["ClusterRole"]["rules"] == role["rules"]
            waited.append((bool(plan.stop_reason), plan.cluster.allow_writes, unchanged))
            plan.delete()
        work(seconds)

    monkeypatch.setattr(reads, "sleep", end_the_plan)
    assert f"{'Stop' if words else 'Wait for'} the approved plans" in connect(*words, "--yes").stdout

    assert waited == [(bool(words), not words, True)]
    assert rule not in objects(lab, name)["ClusterRole"]["rules"]
    assert Cluster.objects.get().allow_writes is not bool(words)


def test_it_replaces_a_token_that_the_server_warns_of_and_names_another_version(connect, monkeypatch):
    connect("--yes")
    Cluster.objects.update(credentials_end_at=timezone.now())
    monkeypatch.setattr("fleet.api.me.version", lambda _: "99.0")

    assert "the server is 99.0" in connect("--yes").stderr
    assert AuditEntry.objects.filter(action="cluster.credentials-replaced").count() == 1


def test_replacing_credentials_on_the_server_refuses_another_cluster_s(terminal, lab, name, monkeypatch):
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "tests.settings")
    monkeypatch.setattr("django.setup", lambda: None)
    monkeypatch.setattr("os.umask", lambda _: 0)
    Cluster.objects.create(name=name, source="inline", identity="another", encrypted_kubeconfig="kept")

    said = terminal("cluster", "add", name, "--replace", "--kubeconfig", lab.kubeconfig, code=2).stderr

    assert said.startswith("Error: These credentials lead to a different cluster")
    assert Cluster.objects.get().encrypted_kubeconfig == "kept"


def test_nothing_is_done_that_the_plan_did_not_show(connect, proxy, lab, name, tmp_path):
    both = tmp_path / "both.pem"
    both.write_text(lab.authority.read_text() + (lab.folder / "tls.key").read_text())
    connect("--certificate-authority", both, "--allow-writes", "--yes")
    authority = json.loads(stored_kubeconfig())["clusters"][0]["cluster"]["certificate-authority-data"]
    assert base64.b64decode(authority) == lab.authority.read_bytes()

    proxy.on("GET", "/rolebindings/", faults.before(lambda: Cluster.objects.update(allow_writes=False)))
    assert "changed the cluster's settings" in connect("--token-lifetime", "1d", "--yes", code=2).stderr
    assert not Cluster.objects.get().allow_writes

    subjects = [*objects(lab, name)["ClusterRoleBinding"]["subjects"], {"kind": "User", "name": "kim"}]
    lab.request("PATCH", f"{RBAC}/clusterrolebindings/fleetkeeper-{name}", {"subjects": subjects})
    assert "other subjects" in connect("--allow-writes", "--yes", code=2).stderr


def test_all_contexts_runs_plugins_goes_past_a_broken_one_and_adds_no_cluster_twice(
    terminal, lab, name, tmp_path
):
    config = json.loads((person := lab.user()).kubeconfig.read_text())
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": person.token}})
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", f"print({answer!r})"]}
    config["users"] = [{"name": "lab", "user": {"exec": plugin | {"interactiveMode": "Never"}}}]
    config["contexts"] = [
        {"name": context, "context": {"cluster": cluster, "user": "lab"}}
        for context, cluster in (
            ("broken", "missing"),
            ("arn:aws:eks:cluster/eu", "lab"),
            ("eu-again", "lab"),
        )
    ]
    (tmp_path / "kubeconfig").write_text(json.dumps(config))

    for prefix in (name, "other"):
        said = terminal(
            "connect", prefix, "--all-contexts", "--kubeconfig", tmp_path / "kubeconfig", "-y", code=2
        )
        assert "Context broken:" in said.stderr and "Left out context eu-again" in said.stderr

    assert [(each.name, each.health) for each in Cluster.objects.all()] == [(f"{name}-eu", "ok")]
    assert (
        person.token not in stored_kubeconfig()
        and "exec" not in json.loads(stored_kubeconfig())["users"][0]["user"]
    )
    assert AuditEntry.objects.filter(action="cluster.registered", actor="ada").count() == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--protect", "Shop!"), "name of a namespace"),
        (("--protect", "shop", "--read-only"), "does not go with"),
        (("--token-lifetime", "5m"), "from 10m"),
        (("--label", "env"), "="),
        (("--proxy-url", "ftp://proxy.invalid"), "proxy-url"),
        (("--api-server", "http://api.invalid"), "https://"),
    ],
)
def test_bad_options_are_refused_before_anything_is_made(connect, proxy, words, cause):
    assert cause in connect(*words, "--yes", code=2).stderr
    assert proxy.user.writes() == []
