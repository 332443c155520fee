"""A changed manifest. The recordings come first, and the rest vary them."""

import json
from datetime import datetime

import msgspec
import pytest
import yaml

from reconciler.planner.previews.check.markdown import as_markdown
from tests import builders as b
from tests.reconciler.planner.previews.checking import CASES, LAST_APPLIED, Recorded, checked, overlaid

IMAGE = "spec.template.spec.containers[app].image"


def run_case(case, manifest):
    base = None if manifest else case["base"]
    return checked(manifest or [], case["snapshot"]["items"], base, now=datetime.fromisoformat(case["at"]))


def test_every_recording_is_here():
    assert len(CASES) == 58


@pytest.mark.parametrize("name", CASES)
def test_the_prediction_is_what_the_controllers_did(name):
    result, observed = run_case(CASES[name], CASES[name]["manifest"]), set(CASES[name]["deleted_claims"])
    assert result.exit_code == bool(observed)
    assert len(result.deleted_claims) == len(observed)
    assert set(result.deleted_claims) ^ observed <= set(result.uncertain_claims)
    assert run_case(CASES[name], CASES[name]["base"]).changes == ()


def test_no_pod_of_a_tie_is_shown_as_removed():
    web = b.clone_set(replicas=2)
    pods = [b.member(web, name) for name in "ab"]
    smaller = b.clone_set(replicas=1)
    [change] = checked([smaller], b.flatten([web, pods]), now=b.NOW).changes
    assert (len(change.removed_pods), change.pods_by_fate) == (1, {"In a tie": ["web-a", "web-b"]})


@pytest.mark.parametrize(
    "name", [n for n, case in CASES.items() if case["manifest"] and case["deleted_claims"]]
)
def test_committing_the_safer_lines_loses_nothing(name):
    case = CASES[name]
    [change] = run_case(case, case["manifest"]).changes
    assert run_case(case, overlaid(case["manifest"], yaml.safe_load(change.safer.lines))).deleted_claims == ()


@pytest.mark.parametrize(
    ("pod", "container", "changes"),
    [
        ({"hostNetwork": False, "tolerations": [], "nodeSelector": {}, "affinity": None}, {}, False),
        ({}, {"imagePullPolicy": "Always", "workingDir": "", "tty": False}, False),
        ({}, {"imagePullPolicy": "IfNotPresent"}, True),
        ({"affinity": {}}, {}, True),
        ({"automountServiceAccountToken": False}, {}, True),
        ({}, {"securityContext": {"runAsUser": 0}}, True),
        ({}, {"resources": {"requests": {"cpu": 0.5, "memory": "1048576Ki"}, "limits": {}}}, False),
        ({}, {"resources": {"requests": {"cpu": 0.5, "memory": "1073741824"}}}, True),
    ],
)
def test_a_cloneset_changes_when_the_text_that_kruise_hashes_does(pod, container, changes):
    case = Recorded()
    case.pod |= pod
    case.container |= container
    assert case.check().exit_code == changes


def test_where_kruise_sets_no_defaults_spelling_one_out_is_a_change():
    case = Recorded()
    case.live["spec"]["template"] = json.loads(json.dumps(case.spec["template"]))
    assert case.check().changes == ()
    case.pod["dnsPolicy"] = "ClusterFirst"
    assert case.check().exit_code == 1


@pytest.mark.parametrize(
    ("manager", "operation", "scaled", "base_has_it", "exit_code"),
    [
        ("argocd-controller", "Apply", False, None, 1),
        ("argocd-controller", "Apply", True, None, 0),
        ("helm", "Update", False, None, 1),
        ("helm", "Update", True, None, 2),
        ("helm", "Update", True, True, 1),
        ("helm", "Update", True, False, 0),
    ],
)
def test_dropping_replicas_depends_on_who_set_them(manager, operation, scaled, base_has_it, exit_code):
    case = Recorded()
    case.deployed_by(manager, operation)
    if scaled:
        case.scaled_by_another()
    del case.spec["replicas"]
    base = {None: None, True: case.base, False: case.manifest}[base_has_it]
    assert case.check(base=base).exit_code == exit_code


def test_with_no_record_of_the_last_manifest_a_missing_field_is_a_doubt():
    case = Recorded()
    del case.live["metadata"]["annotations"][LAST_APPLIED], case.live["metadata"]["managedFields"]
    assert (case.check().exit_code, case.check().changes) == (0, ())
    del case.spec["replicas"]
    [change] = case.check().changes
    assert (change.verdict, "`spec.replicas`" in change.doubts[0]) == ("unknown", True)
    assert case.check(base=case.base).exit_code == 1


def test_helm_3_does_not_restore_a_pause_that_someone_lifted():
    case = Recorded()
    case.deployed_by("helm", "Update")
    lifted = {"f:spec": {"f:updateStrategy": {"f:paused": {}}}}
    case.live["metadata"]["managedFields"].append({"manager": "kubectl-patch", "fieldsV1": lifted})
    for manifest in (case.base, case.manifest):
        manifest["spec"].setdefault("updateStrategy", {})["paused"] = True
    case.container["image"] = "app:2"
    assert (case.check().exit_code, case.check(base=case.base).exit_code) == (1, 1)


def test_a_field_that_is_not_known_is_a_doubt_until_the_server_has_dropped_it():
    case = Recorded()
    case.container["novelty"] = True
    assert case.check().exit_code == 2
    case.live["metadata"]["annotations"][LAST_APPLIED] = json.dumps(case.manifest)
    assert case.check().changes == ()


def test_going_back_to_the_revision_that_most_pods_run_spares_them():
    case = Recorded("cloneset-unpaused-53")
    case.spec["updateStrategy"]["paused"] = False
    assert case.check().exit_code == 1
    old = min(case.all("ControllerRevision"), key=lambda each: each["revision"])["data"]["spec"]["template"]
    case.spec["template"] = {part: old[part] for part in ("metadata", "spec")}
    assert case.check().deleted_claims == ()


def test_a_manifest_in_the_other_version_is_compared_in_that_version():
    case = Recorded("cloneset-image-20")
    case.manifest["apiVersion"] = "apps.kruise.io/v1beta1"
    case.spec["updateStrategy"] = {"rollingUpdate": {"podUpdatePolicy": "InPlaceIfPossible"}}
    case.container["image"] = "app:2"
    [change] = case.check().changes
    assert (change.paths, change.verdict, len(change.updated_pods)) == (
        (IMAGE,),
        "safe",
        case.spec["replicas"],
    )
    case.spec["updateStrategy"]["rollingUpdate"]["podUpdatePolicy"] = "ReCreate"
    assert case.check().exit_code == 1


def test_turning_reuse_off_deletes_the_spare_pvcs():
    case = Recorded()
    case.items += b.member_claims(case.live, "spare")
    case.spec["scaleStrategy"] = {"disablePVCReuse": True}
    assert case.check().deleted_claims == (f"{case.namespace}/data-web-spare",)


def test_a_pause_saves_nothing_under_kruise_rollouts():
    case = Recorded("cloneset-env-paused-16")
    case.manifest = CASES["cloneset-env-paused-16"]["manifest"]
    case.live["metadata"]["labels"] = {"rollouts.kruise.io/workload-type": "cloneset"}
    assert case.check().exit_code == 1


@pytest.mark.parametrize("with_workload", [True, False])
def test_an_autoscaler_with_a_lower_maximum_scales_it_down(with_workload):
    case = Recorded()
    scaler = b.autoscaler(case.live, most=4, namespace=case.namespace)
    result = checked([scaler, [case.manifest] * with_workload], case.items, now=case.now)
    assert (result.exit_code, len(result.deleted_claims)) == (1, 2)


def test_a_deployment_loses_its_ephemeral_pvcs_unless_it_is_paused_or_accepts_that():
    case = Recorded("deployment-removed-85")
    case.container["image"] = "app:2"
    result = case.check()
    assert (result.exit_code, len(result.deleted_claims), result.uncertain_claims) == (1, 5, ())
    case.manifest = overlaid(case.manifest, yaml.safe_load(result.changes[0].safer.lines))
    assert (case.check().exit_code, case.check().deleted_claims) == (0, result.deleted_claims)
    case.spec["paused"] = True
    assert case.check().deleted_claims == ()


def test_unpausing_a_deployment_rolls_out_the_template_that_waited():
    case = Recorded("deployment-removed-85")
    case.live["spec"]["paused"], case.spec["paused"] = True, False
    assert case.check().exit_code == 0
    case.container["image"] = case.live["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2"
    assert len(case.check().deleted_claims) == 5


@pytest.mark.parametrize(
    ("policy", "fate"), [("ReCreate", "recreated_pods"), ("InPlaceIfPossible", "updated_pods")]
)
def test_a_statefulset_updates_from_its_partition_up_and_keeps_its_pvcs(policy, fate):
    case = Recorded("advanced-fewer-78")
    case.container["image"] = "app:2"
    case.spec["updateStrategy"] = {"rollingUpdate": {"partition": 2, "podUpdatePolicy": policy}}
    [change] = case.check().changes
    assert (getattr(change, fate), change.claims) == (("web-2", "web-3"), ())


@pytest.mark.parametrize(("name", "refused"), [("statefulset-env-73", True), ("advanced-fewer-78", False)])
def test_a_change_of_pvc_templates_is_refused_for_the_built_in_statefulset(name, refused):
    case = Recorded(name)
    case.spec["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = "2Gi"
    [change] = case.check().changes
    assert change.paths == ("spec.volumeClaimTemplates[data].spec.resources.requests.storage",)
    assert any("will refuse" in warning for warning in change.warnings) == refused


def test_data_is_destroyed_retained_or_protected():
    case = Recorded()
    case.container["image"] = "app:2"
    noted = b.retained(b.claim(), released=False)["metadata"]["annotations"]
    for volume in case.all("PersistentVolume"):
        volume["spec"]["persistentVolumeReclaimPolicy"] = "Retain"
    volume["metadata"]["annotations"] = noted
    result = case.check()
    assert sorted(loss.data for loss in result.changes[0].claims) == ["protected", *["retained"] * 5]
    assert (result.exit_code, len(result.deleted_claims)) == (0, 6)


@pytest.mark.parametrize("kind", ["CloneSet", "Pod", "PersistentVolumeClaim", "PersistentVolume"])
def test_a_dump_that_lacks_a_kind_never_passes(kind):
    case = Recorded()
    case.container["image"] = "app:2"
    case.without(kind)
    assert case.check().exit_code
    assert case.check_removal().exit_code


def test_a_manifest_with_no_namespace_is_not_taken_for_a_new_workload():
    case = Recorded()
    del case.manifest["metadata"]["namespace"]
    case.container["image"] = "app:2"
    assert case.check().exit_code == 2
    assert checked(case.manifest, case.items, namespace=case.namespace).exit_code == 1
    case.manifest["metadata"]["name"] = "other"
    assert [each.action for each in case.check().changes] == ["created"]


def test_no_value_is_given_out_and_no_key_becomes_markup():
    case = Recorded()
    case.container |= {"image": "hush/app", "args": ["hush"], "env": [{"name": "KEY", "value": "hush"}]}
    case.container["volumeMounts"] = [{"name": "data", "mountPath": "/hush"}]
    case.spec["template"]["metadata"]["annotations"] = {"token": "hush", "`@everyone\n<img>": "hush"}
    result = case.check()
    assert "spec.template.spec.containers[app].env[KEY]" in result.changes[0].paths
    for text in (as_markdown(result), msgspec.json.encode(result).decode()):
        assert "hush" not in text
        assert "everyone" not in text


def test_a_comment_fits_github_however_much_changes():
    sets = [b.clone_set(f"{'w' * 200}{n}", replicas=20) for n in range(40)]
    members = [b.member(each, n) for each in sets for n in range(20)]
    text = as_markdown(checked([], [b.node(), sets, members], sets))
    assert text.startswith("### \N{NO ENTRY} This change destroys 7.8 TiB of data in 800 PVCs.")
    assert len(text) < 65_536


def test_a_wrong_namespace_shows_when_the_base_has_the_workload():
    case = Recorded()
    for manifest in (case.base, case.manifest):
        manifest["metadata"]["namespace"] = "typo"
    case.container["image"] = "app:2"
    assert (case.check().exit_code, case.check(base=case.base).exit_code) == (0, 2)


def test_an_empty_label_is_a_change_whatever_the_other_labels_are_called():
    case = Recorded()
    case.live["spec"]["template"]["metadata"]["labels"]["name"] = "web"
    case.spec["template"]["metadata"]["labels"]["canary"] = ""
    assert case.check().changes[0].paths == ("spec.template.metadata.labels.canary",)
