"""`protect`, `quarantine` and `restore` with a kubeconfig alone, as a user who has only the printed role."""

import json
import os
import signal
import subprocess

import pytest

from reconciler.sources.permissions import role_rules
from tests.fleet.cli.running import FLEETKEEPER, run, run_json
from tests.lab import manifests as m
from tests.lab.objects import is_deleted, name_of, phase_of
from tests.lab.proxy import FaultProxy, after, fail
from tests.lab.starts import Starts
from tests.lab.tools import tool
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import EAGER
from tests.reconciler.executor.restoring import TWO, Application, shop
from tests.reconciler.executor.states import as_before, protected


@pytest.fixture
def proxy(lab):
    with FaultProxy(lab, lab.user(role_rules(EAGER, writes=True))) as running:
        yield running


@pytest.fixture
def there(proxy):
    return ("--kubeconfig", proxy.kubeconfig)


def lost(lab, namespace, there, manifests):
    """Return an application that was protected by the command, deleted, and applied again."""
    application = Application(lab, namespace, manifests)
    application.apply()
    eventually(lambda: all(phase_of(claim) == "Bound" for claim in application.claims()))
    assert run("protect", namespace, "--yes", *there).exit_code == 0
    application.delete()
    application.apply()
    return application


def test_a_namespace_is_protected_listed_and_restored_once(lab, namespace, proxy, there):
    application = lost(lab, namespace, there, shop(namespace))

    listed = run_json("quarantine", "-n", namespace, *there)["volumes"]
    assert {each["claim_name"]: each["volume"] for each in listed} == application.earlier
    assert len({each["deletion"] for each in listed}) == 1
    assert f"fleetkeeper restore -n {namespace} --deletion" in run("quarantine", *there).stdout

    written = len(proxy.user.writes())
    shown, unasked = (run("restore", "-n", namespace, *more, *there) for more in (["--dry-run"], []))
    assert (shown.exit_code, unasked.exit_code, len(proxy.user.writes())) == (0, 2, written)
    assert "Restores 9 PVCs" in shown.stdout

    done = run("restore", "-n", namespace, "--yes", *there)
    assert (done.exit_code, application.is_whole()) == (0, True), done.output
    assert all(protected(lab, m.volume(name)) for name in application.earlier.values())
    assert {"Protected", "PlanSucceeded"} <= {each["reason"] for each in lab.list("Event", namespace)}

    again = run("restore", "-n", namespace, "--yes", *there)
    assert (again.exit_code, application.is_whole()) == (0, True)
    assert "Nothing is left to restore" in again.stdout


def test_killed_in_the_middle_of_a_swap_it_carries_on_when_run_again(lab, namespace, proxy, there):
    application = lost(lab, namespace, there, [m.statefulset(namespace, "db", 2, claim_templates=TWO)])
    starts, words = Starts(lab, namespace), ["restore", "sts/db", "-n", namespace, "--yes", *map(str, there)]
    proxy.on("POST", "db-0/eviction", after(lambda: command.send_signal(signal.SIGKILL)))
    with subprocess.Popen([FLEETKEEPER, *words], stdout=subprocess.DEVNULL) as command:
        assert command.wait() == -signal.SIGKILL
    assert all(map(is_deleted, application.claims()))

    assert run(*words).exit_code == 0
    assert application.is_whole()
    assert starts.mixtures(set(application.earlier.values())) == []


def test_ctrl_c_in_the_middle_of_a_swap_leaves_no_pod_down(lab, namespace, proxy, there):
    application = lost(lab, namespace, there, [m.statefulset(namespace, "db", 2, claim_templates=TWO)])
    words = ["restore", "-n", namespace, "--yes", *there]
    proxy.on("DELETE", "data-db-0", after(lambda: command.send_signal(signal.SIGINT)))
    with subprocess.Popen(
        [FLEETKEEPER, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as command:
        assert b"Stopping at the next point that leaves no pod down" in command.communicate()[1]

    assert application.volumes() == application.earlier
    eventually(lambda: application.mounted() == set(application.earlier.values()))


def test_one_pvc_is_restored_beside_its_successor_under_another_name(lab, namespace, there):
    application = lost(lab, namespace, there, [m.claim(namespace, "uploads")])

    assert run("restore", "pvc/uploads", "-n", namespace, "--as", "old", "--yes", *there).exit_code == 0

    assert application.volumes().keys() == {"uploads", "old"}
    assert application.volumes()["old"] == application.earlier["uploads"]


def test_an_application_that_cannot_be_restored_is_named_and_the_rest_go_ahead(lab, namespace, there):
    node = name_of(lab.add_node())
    lab.bound_claim(namespace, "local", node=node)
    application = lost(lab, namespace, there, [m.claim(namespace, "uploads")])
    lab.remove_node(node)

    done = run("restore", "-n", namespace, "--yes", *there)

    assert (done.exit_code, application.volumes()) == (1, {"uploads": application.earlier["uploads"]})
    assert f"node {node}, which is gone" in done.stderr


def test_protect_changes_nothing_unasked_and_fails_if_a_pv_is_left_unprotected(lab, namespace, proxy, there):
    first, second = (lab.volume_of(lab.bound_claim(namespace, name)) for name in "ab")
    assert [run("protect", namespace, *more, *there).exit_code for more in (["--dry-run"], [])] == [0, 2]
    assert as_before(lab, first)
    proxy.on("PATCH", name_of(second), fail(403))

    done = run("protect", namespace, "--yes", *there)

    assert (done.exit_code, protected(lab, first), as_before(lab, second)) == (1, True, True)
    assert "Not protected: b." in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["protect", "no-such-namespace"], "There is no namespace no-such-namespace"),
        (["protect", "Shop!"], "names of namespaces"),
        (["restore"], "--namespace"),
        (["restore", "db", "-n", "shop"], "KIND/NAME"),
        (["restore", "sts/typo", "-n", "shop"], "No PV in quarantine"),
        (["restore", "-n", "shop", "--deletion", "typo"], "No PV named typo"),
    ],
)
def test_a_mistake_is_named(there, words, message):
    done = run(*words, "--yes", *there)
    assert (done.exit_code, message in done.stderr) == (2, True), done.output


def test_installed_it_answers_as_a_plugin_of_kubectl(namespace, there):
    command = [tool("kubectl"), "fleetkeeper", "quarantine", "-n", namespace, "-o", "json", *there]
    printed = subprocess.check_output(command, env=os.environ | {"PATH": str(FLEETKEEPER.parent)})
    assert json.loads(printed)["volumes"] == []
