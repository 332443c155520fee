"""`protect`, `quarantine` and `restore` with --cluster, on the real control plane."""

import pytest

from fleet.models import AuditEntry, Cluster, Plan, Role
from fleet.services.admin import clusters
from fleet.services.approvals import freezing
from fleet.services.loop import reconcile
from reconciler.sources.permissions import role_rules
from tests.fleet.cli.running import run
from tests.lab import manifests as m
from tests.lab.objects import phase_of
from tests.lab.waiting import eventually
from tests.reconciler.executor.restoring import Application
from tests.reconciler.executor.states import protected

PROD = ("--cluster", "prod")


@pytest.fixture
def prod(terminal, real_worker, lab):
    account = lab.user(role_rules(Cluster().policy, writes=True))
    cluster = clusters.register_inline(None, "prod", account.kubeconfig.read_text(), allow_writes=True)
    reconcile.reconcile(cluster.pk)
    return cluster


def test_an_application_is_protected_listed_and_restored_by_name(terminal, prod, lab, namespace, make_user):
    application = Application(lab, namespace, [m.statefulset(namespace, "db", 2)])
    application.apply()
    eventually(lambda: all(phase_of(claim) == "Bound" for claim in application.claims()))
    assert "Protected 2 PVs" in terminal("protect", namespace, *PROD, typed="y\n").stdout
    application.delete()
    application.apply()
    reconcile.reconcile(prod.pk)

    listed = terminal.json("quarantine", "-n", namespace, *PROD)["results"]
    assert {each["claim_name"]: each["volume"] for each in listed} == application.earlier
    assert f"restore --cluster prod -n {namespace}" in terminal("quarantine", "-n", namespace, *PROD).stdout

    restore = ("restore", "sts/db", "-n", namespace, *PROD, "--yes")
    terminal.act_as(make_user("nell", Role.ADMIN, prod, "billing"))
    assert "operator" in terminal(*restore, code=2).stderr
    terminal.act_as(make_user("april", Role.APPROVER, prod, namespace))
    assert "No PV in quarantine" in terminal("restore", "sts/other", "-n", namespace, *PROD, code=2).stderr
    assert terminal.json(*restore)["state"] == "succeeded"

    assert application.is_whole()
    assert AuditEntry.objects.filter(action="plan.approved", actor="april").count() == 1
    assert "Nothing is left to restore" in terminal(*restore).stdout
    assert Plan.objects.filter(action="restore").count() == 1


def test_protect_succeeds_only_on_seeing_retain(terminal, prod, lab, namespace, admin, approver):
    volume = lab.volume_of(lab.bound_claim(namespace, "uploads"))
    protect = ("protect", namespace, *PROD)
    terminal(*protect, code=2)
    terminal(*protect, "--dry-run", "--yes")
    terminal.act_as(approver)
    assert "admin" in terminal(*protect, "--yes", code=2).stderr
    assert Cluster.objects.get().policy.protect == ()

    terminal.act_as(admin)
    freezing.freeze(admin, "Storage incident")
    said = terminal(*protect, "--quarantine-seconds", 60, "--yes", code=1).stderr
    assert "1 PV still to protect" in said and not protected(lab, volume)

    freezing.unfreeze(admin)
    assert terminal.json(*protect, "--yes")["covers"]["pending"]["volumes"] == 0
    assert protected(lab, volume)
    assert [scope.quarantine_seconds for scope in Cluster.objects.get().policy.protect] == [60]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("protect", "shop", "--yes", "--cluster", ""), "given no name"),
        (("restore", "-n", "shop", *PROD, "--context", "lab"), "takes no --kubeconfig"),
        (("restore", "-n", "shop", "--propose"), "goes with --cluster"),
        (("quarantine", *PROD), "fleetkeeper login URL"),
    ],
)
def test_the_two_ways_to_a_cluster_are_never_mixed(words, cause):
    result = run(*words)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
