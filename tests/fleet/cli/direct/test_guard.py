"""What `fleetkeeper guard` prints, enforced by the real API server while no Fleetkeeper runs."""

import json
import re
import subprocess

import pytest
import yaml

from reconciler.model.decode import decode_object
from reconciler.planner.request import Scale
from reconciler.sources.kubeconfig import from_file
from reconciler.sources.permissions import role_rules
from tests.fleet.cli.running import run
from tests.lab import admission
from tests.lab import manifests as m
from tests.lab.admission import NOTE, note_if_made, provisioned
from tests.lab.api import ApiError
from tests.lab.cluster import Lab
from tests.lab.control_plane import MUTATING_POLICIES, ON_LOOPBACK, start_api_server
from tests.lab.objects import annotations_of, name_of, phase_of, uid_of
from tests.lab.processes import free_port
from tests.lab.tools import CHECKOUT, tool
from tests.lab.users import EVERYTHING, User
from tests.lab.waiting import eventually
from tests.reconciler.executor import harness
from tests.reconciler.executor.harness import EAGER
from tests.reconciler.executor.restoring import Application, shop
from tests.reconciler.executor.states import as_before, in_quarantine, protected

TO_DELETE = {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}


def guard(lab, *words, code=0):
    result = run("guard", *words, "--kubeconfig", lab.kubeconfig)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture
def guarded(lab, namespace):
    admission.install(lab, guard(lab, namespace).stdout, namespace)


def shell(lab, script):
    """Run a command as a person would paste it."""
    env = {"KUBECONFIG": str(lab.kubeconfig), "HOME": str(lab.folder)}
    env["PATH"] = f"{tool('kubectl').parent}:/usr/bin:/bin"
    return subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True, check=False)


def test_only_provisioned_pvs_in_scope_are_made_on_retain(lab, namespace, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("excluded_namespaces: [shop-tmp]")
    printed = guard(lab, namespace, "shop-*", "db?", "--storage-class", "manual", "--policy", policy).stdout
    admission.install(lab, printed, namespace)

    def retained(volume):
        return note_if_made(lab, volume) is not None

    inside, outside = ["shop-a", "shop-", "db1"], ["shop", "my-shop-a", "shop-tmp", "db", "db12"]
    assert [name for name in inside + outside if retained(provisioned(name))] == inside
    by_hand = provisioned(namespace)
    del by_hand["metadata"]["annotations"]
    other_classes = [provisioned(namespace, storage_class=name) for name in ("fast", "")]
    assert not any(map(retained, [by_hand, m.volume("free"), *other_classes]))
    modes = ["ReadWriteOnce", "ReadOnlyMany"]
    note = note_if_made(lab, provisioned(namespace, policy="Retain", accessModes=modes))
    assert note["formerPolicy"] == "Retain"
    assert lab.create(note["claim"], dryRun="All")["spec"]["accessModes"] == modes
    assert note_if_made(lab, provisioned(namespace, annotations={NOTE: '{"plan": "7"}'})) == {"plan": "7"}
    assert "which this one replaces" in guard(lab, "billing").stderr


def test_a_static_provisioners_pv_is_retained_by_the_write_that_binds_it(lab, namespace, guarded):
    volume = lab.create(m.volume(f"{namespace}-disk"))
    claim = lab.bound_claim(namespace, "data", storage_class="manual")

    assert protected(lab, volume)
    note = json.loads(annotations_of(lab.refresh(volume))[NOTE])
    assert (note["claimUid"], note["volumeUid"]) == (uid_of(claim), uid_of(volume))


@pytest.mark.parametrize("starts_in_scope", [False, True])
def test_a_populators_pv_is_noted_for_the_pvc_that_it_moves_to(lab, namespace, guarded, starts_in_scope):
    # Both PVCs exist, since a PV on Delete whose PVC is missing is reclaimed at once.
    target = lab.create(m.claim(namespace, "data", storage_class="populated"))
    with lab.scratch_namespace() as elsewhere:
        volume = lab.volume_of(lab.bound_claim(namespace if starts_in_scope else elsewhere, "prime"))
        assert protected(lab, volume) == starts_in_scope
        claim = {"namespace": namespace, "name": "data", "uid": uid_of(target)}

        note = decode_object(lab.patch(volume, {"spec": {"claimRef": claim}})).retention

    assert (note.former_claim.name, note.former_policy, note.copied) == ("data", "Delete", False)


def test_a_copy_of_a_pv_that_only_the_policy_noted_is_told_from_the_original(lab, namespace, guarded):
    original = lab.volume_of(lab.bound_claim(namespace, "data"))
    lab.create(m.volume("copy", policy="Retain", annotations=annotations_of(original)))
    copy = decode_object(lab.volume_of(lab.bound_claim(namespace, "other", storage_class="manual")))
    assert (copy.retention.copied, copy.former_policy) == (True, "Retain")


def test_so_is_one_that_keeps_the_originals_claim_or_is_then_given_another(lab, namespace, guarded):
    original = lab.volume_of(lab.bound_claim(namespace, "data"))
    metadata = {"name": f"{namespace}-copy", "annotations": annotations_of(original)}
    copy = lab.create({key: original[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata})
    moved = lab.patch(copy, {"spec": {"claimRef": {"name": "other", "uid": "2"}}})
    relabelled = lab.patch(original, {"metadata": {"annotations": {"team": "shop"}}})

    assert [decode_object(each).retention.copied for each in (relabelled, copy, moved)] == [False, True, True]


@pytest.mark.slow
@pytest.mark.real
def test_a_plan_of_the_command_line_does_not_rely_on_a_note_that_a_server_may_lift(lab, namespace, guarded):
    lab.wait_ready(workload := lab.create(m.cloneset(namespace, "web", 2)))
    volumes = [lab.volume_of(each) for each in lab.list("PersistentVolumeClaim", namespace)]
    with from_file(lab.kubeconfig) as connection:
        plan = harness.propose(connection, Scale(harness.ref_of(workload), 1))
        assert harness.apply(connection, plan).state == "succeeded"
    notes = [decode_object(lab.refresh(each)).retention for each in volumes]
    assert [(each.provisional, each.plan) for each in notes] == [(False, "protection")] * 2


def test_an_accident_is_refused_with_a_command_that_does_it_on_purpose(lab, namespace, guarded):
    bound, released = (lab.volume_of(lab.bound_claim(namespace, name)) for name in ("bound", "released"))
    lab.delete(lab.get("PersistentVolumeClaim", namespace, "released"))
    eventually(lambda: in_quarantine(lab, released))

    def advice(command):
        refused = shell(lab, command)
        assert refused.returncode == 1 and "Fleetkeeper keeps PV" in refused.stderr, refused.stderr
        return re.findall(r"kubectl (?:delete|patch) pv .*", refused.stderr)[-1]

    from_a_file = {"metadata": {"name": name_of(released)}, "spec": released["spec"] | TO_DELETE["spec"]}
    advice(f"kubectl replace -f - <<< '{json.dumps(released | from_a_file)}'")
    advice(f"kubectl delete pv {name_of(bound)}")
    with pytest.raises(ApiError, match="403"):
        lab.request("DELETE", lab.path("PersistentVolume"), fieldSelector=f"metadata.name={name_of(bound)}")
    delete = advice(f"kubectl delete pv {name_of(released)}")
    patch = advice(f"kubectl patch pv {name_of(bound)} -p '{json.dumps(TO_DELETE)}'")
    lab.patch(bound, {"metadata": {"labels": {"team": "shop"}}})
    assert protected(lab, bound) and in_quarantine(lab, released)

    assert shell(lab, f"{delete}; {patch}").returncode == 0
    assert lab.refresh(released) is None and as_before(lab, bound)
    assert lab.destroyed_volumes == []

    # The provisioner and the PV controller are free to finish with one that is no longer kept.
    lab.delete(lab.get("PersistentVolumeClaim", namespace, "bound"))
    lab.wait_gone(bound)


@pytest.mark.slow
def test_an_operator_that_a_refusal_would_wedge_is_let_through(lab, namespace, guarded):
    volume = lab.volume_of(lab.bound_claim(namespace, "data"))
    User(lab, f"{namespace}-tidb-controller-manager", EVERYTHING).api.patch(volume, TO_DELETE)
    assert not protected(lab, volume)


@pytest.mark.slow
def test_what_only_the_policy_retained_is_restored_with_a_kubeconfig_alone(lab, namespace, guarded):
    there = ("--kubeconfig", lab.user(role_rules(EAGER, writes=True)).kubeconfig)
    application = Application(lab, namespace, shop(namespace))
    application.apply()
    application.delete()
    application.apply()

    done = run("restore", "-n", namespace, "--yes", *there)

    assert (done.exit_code, application.is_whole()) == (0, True), done.output
    assert all(protected(lab, m.volume(name)) for name in application.earlier.values())


def test_protect_completes_a_note_and_the_documented_uninstall_ends_it(lab, namespace, guarded):
    volume = lab.volume_of(lab.bound_claim(namespace, "data", labels={"app": "db"}))
    assert run("protect", namespace, "--yes", "--kubeconfig", lab.kubeconfig).exit_code == 0
    note = json.loads(annotations_of(lab.refresh(volume))[NOTE])
    assert note["claim"]["metadata"]["labels"] == {"app": "db"} and "provisional" not in note

    def documented(page, start):
        [block] = re.findall(f"```sh\n({start}.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)
        done = shell(lab, block)
        assert done.returncode == 0, done.stderr

    documented("protection.md", "kubectl get pv -o json")
    assert as_before(lab, volume)
    documented("admission.md", "kubectl delete validating")
    assert admission.installed(lab) == []


@pytest.mark.parametrize(
    "fault",
    [
        {"matchConditions": [{"name": "broken", "expression": "object.spec.nothing == 1"}]},
        {
            "mutations": [
                {
                    "patchType": "JSONPatch",
                    "jsonPatch": {"expression": "[JSONPatch{op: 'remove', path: '/a/b'}]"},
                }
            ]
        },
    ],
    ids=["condition", "patch"],
)
def test_a_fault_in_a_policy_never_stops_provisioning(lab, namespace, guarded, fault):
    retain, _, keep, _ = admission.installed(lab)
    lab.patch(keep, {"spec": {"validations": [{"expression": "object.spec.nothing == 1"}]}})
    lab.patch(retain, {"spec": fault})
    eventually(lambda: note_if_made(lab, provisioned(namespace)) is None)

    assert phase_of(lab.volume_of(lab.bound_claim(namespace, "data"))) == "Bound"


@pytest.mark.parametrize(
    "words", [(), ("Shop",), ("it's",), ("--storage-class", "fast"), ("shop", "--cluster=a")]
)
def test_bad_input_prints_nothing(words):
    result = run("guard", *words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "kubeconfig" not in result.stderr


@pytest.mark.slow
def test_a_cluster_without_mutating_policies_gets_the_other_one_and_a_warning(own_servers):
    off = [flag.replace("=true", "=false") for flag in MUTATING_POLICIES]
    with start_api_server(Lab, free_port(), *ON_LOOPBACK, *off) as plain:
        result = guard(plain, "shop")
        plain.kubectl("apply", "-f", "-", input=result.stdout)
    kinds = [each["kind"] for each in yaml.safe_load_all(result.stdout)]
    assert kinds == ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"]
    assert "does not support fleetkeeper-retain-new-pvs" in result.stderr
