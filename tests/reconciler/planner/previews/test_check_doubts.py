"""What is not proven, besides unknown kinds, and what a report then advises."""

import copy
import json

import pytest
import yaml

from reconciler.planner.previews.check.markdown import as_markdown
from tests import builders as b
from tests.reconciler.planner.previews.checking import LAST_APPLIED, Recorded, checked, overlaid

BYSTANDERS = [b.node(), b.pod("other", namespace="elsewhere")]
FLUX = "kustomize.toolkit.fluxcd.io"
ARGO_ID = "argocd.argoproj.io/tracking-id"


def edited(manifest, **spec):
    return overlaid(manifest, {"spec": spec})


def application(name="shop", **rest):
    rest = {"finalizers": ["resources-finalizer.argocd.argoproj.io"], "source": {"path": "a"}} | rest
    rest.setdefault("syncPolicy", {"automated": {"prune": True}})
    return b.manifest("argoproj.io/v1alpha1", "Application", name, namespace="argocd", **rest)


def tracked(name="scratch", kind="/PersistentVolumeClaim"):
    return {ARGO_ID: f"shop:{kind}:shop/{name}"}


def release(**rest):
    chart = {"spec": {"chart": "db", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}
    return b.manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "shop", chart=chart, **rest)


IN_RELEASE = {"meta.helm.sh/release-name": "shop"}


@pytest.mark.parametrize(
    "marks", [IN_RELEASE, tracked("db", "acme.io/Database"), {f"{FLUX}/name": "apps"}], ids=str
)
def test_the_advised_mark_is_one_that_the_objects_own_tool_heeds(marks):
    declared = b.manifest("acme.io/v1", "Database", "db")
    live = overlaid(declared, {"metadata": {"annotations": marks}})
    [change] = checked([], [BYSTANDERS, live, b.stored(owner=live)], declared).changes
    assert ("helm.sh/resource-policy" in change.safer.lines) == (marks == IN_RELEASE)
    advised = overlaid(live, yaml.safe_load(change.safer.lines))
    assert checked([], [BYSTANDERS, advised, b.stored(owner=live)], declared).exit_code == 0


def test_where_no_tool_shows_the_advice_is_protection_and_a_mark_in_git_proves_nothing():
    declared = b.manifest("acme.io/v1", "Database", "db")
    cluster = [BYSTANDERS, b.stored(owner=declared)]
    [change] = checked([], cluster, declared).changes
    assert (change.safer.lines, "fleetkeeper protect" in change.safer.text) == ("", True)
    declared["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    assert checked([], cluster, declared).verdict == "unknown"


def test_kubectl_heeds_no_keep_mark():
    marks = {"helm.sh/resource-policy": "keep", LAST_APPLIED: "{}"}
    assert checked([], [BYSTANDERS, b.stored(annotations=marks)], b.claim()).verdict == "destroys"


@pytest.mark.parametrize(
    ("deployer", "marks"),
    [
        (application(), tracked()),
        (release(), IN_RELEASE),
        (
            b.manifest(f"{FLUX}/v1", "Kustomization", "a", prune=True),
            {f"{FLUX}/name": "a", f"{FLUX}/namespace": "shop"},
        ),
    ],
)
def test_the_advised_lines_make_a_deployer_leave_its_objects(deployer, marks):
    data = [BYSTANDERS, b.stored(annotations=marks)]
    [change] = checked([], [data, deployer], deployer).changes
    advised = overlaid(deployer, yaml.safe_load(change.safer.lines))
    assert (change.verdict, checked([], [data, advised], advised).verdict) == ("destroys", "safe")
    # Not before it is deployed.
    assert checked([], [data, deployer], advised).verdict == "destroys"


def test_a_new_source_is_a_doubt_until_its_objects_are_given_or_protected():
    old, claim = application(), b.claim(annotations=tracked())
    new, cluster = edited(old, source={"path": "b"}), [BYSTANDERS, old, claim, b.volume(claim)]
    result = checked(new, cluster, old)
    assert result.summary == (
        "Cannot tell whether this change destroys 10 GiB of data in 1 PVC, because of Application "
        "argocd/shop."
    )
    assert "`fleetkeeper protect shop`" in as_markdown(result)
    assert checked(new, cluster).verdict == "unknown"
    assert checked(old, cluster).verdict == "safe"
    assert checked([new, claim], cluster, [old, claim]).verdict == "safe"
    assert checked(new, cluster, [old, claim]).verdict == "destroys"
    assert checked(new, [BYSTANDERS, old, claim, b.retained(claim, released=False)], old).verdict == "safe"


@pytest.mark.parametrize(("marks", "verdict"), [(None, "unknown"), ({}, "safe"), (IN_RELEASE, "destroys")])
def test_a_release_takes_its_crds_with_it_so_a_dump_without_crds_is_a_doubt(marks, verdict):
    database = b.manifest("acme.io/v1", "Database", "db", namespace="billing")
    definition = b.manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", "databases.acme.io", namespace=""
    )
    definition["metadata"]["annotations"] = marks and marks | {"meta.helm.sh/release-namespace": "shop"}
    cluster = [BYSTANDERS, release(), database, b.stored(owner=database, namespace="billing")]
    assert checked([], [cluster, [definition] * (marks is not None)], release()).verdict == verdict


def test_a_chart_that_only_mounts_a_pvc_cannot_delete_it():
    web = b.workload("Deployment", "web", claims=["scratch"], annotations=IN_RELEASE)
    cluster = [BYSTANDERS, release(), web, b.stored()]
    assert checked(release(values={"a": 1}), cluster, release()).verdict == "safe"


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ({"url": "https://a.invalid"}, {"url": "https://b.invalid"}, "unknown"),
        ({"interval": "1m"}, {"interval": "1h"}, "safe"),
    ],
)
def test_a_changed_source_counts_for_the_releases_that_render_from_it(old, new, verdict):
    before, after = (
        b.manifest("source.toolkit.fluxcd.io/v1", "HelmRepository", "charts", **s) for s in (old, new)
    )
    cluster = [BYSTANDERS, release(), b.stored(annotations=IN_RELEASE)]
    assert checked(after, cluster, before).verdict == verdict


@pytest.mark.parametrize(("name", "verdict"), [("values", "unknown"), ("other", "safe")])
def test_so_does_a_secret_of_values(name, verdict):
    live = release(valuesFrom=[{"kind": "Secret", "name": "values"}])
    before, after = (b.manifest("v1", "Secret", name) | {"stringData": {"a": text}} for text in "xy")
    assert checked(after, [BYSTANDERS, live, b.stored(annotations=IN_RELEASE)], before).verdict == verdict


def test_an_application_of_another_cluster_is_a_doubt_unless_its_marks_are_here():
    remote = application(destination={"name": "edge"})
    assert checked([], [BYSTANDERS, remote, b.stored()], remote).verdict == "unknown"
    assert checked([], [BYSTANDERS, b.stored(annotations=tracked())], remote).verdict == "destroys"
    remote["status"] = {"resources": [{"kind": "Service", "namespace": "shop", "name": "web"}]}
    assert checked([], [BYSTANDERS, remote, b.stored()], remote).verdict == "safe"


def test_an_application_that_names_no_namespace_is_found_in_argo_cds():
    declared = copy.deepcopy(application())
    del declared["metadata"]["namespace"]
    cluster = [BYSTANDERS, application(), b.stored(annotations=tracked())]
    assert checked([], cluster, declared, namespace="shop").verdict == "destroys"


def test_a_generator_that_cannot_be_followed_is_a_doubt():
    template = {"metadata": {"name": "{{name}}"}, "spec": {}}
    old, new = (
        b.manifest(
            "argoproj.io/v1alpha1",
            "ApplicationSet",
            "all",
            namespace="argocd",
            template=template,
            generators=[each],
        )
        for each in ({"clusters": {}}, {"clusters": {"selector": {"matchLabels": {"a": "b"}}}})
    )
    cluster = [BYSTANDERS, old, application(owner=old), b.stored(annotations=tracked())]
    assert [checked(each, cluster, old).verdict for each in (old, new, [])] == ["safe", "unknown", "destroys"]


@pytest.mark.parametrize(
    ("generator", "verdict"),
    [({"list": {"elements": [{"name": "shop"}]}}, "destroys"), ({"clusters": {}}, "unknown")],
)
def test_a_removed_set_counts_though_its_applications_were_not_read(generator, verdict):
    spec = {"generators": [generator], "template": {"metadata": {"name": "{{name}}"}, "spec": {}}}
    removed = b.manifest("argoproj.io/v1alpha1", "ApplicationSet", "all", namespace="argocd", **spec)
    assert checked([], [BYSTANDERS, b.stored(annotations=tracked())], removed).verdict == verdict


def test_a_release_takes_a_resource_that_only_its_rendering_shows():
    origin = json.dumps({"parent": ["helm.toolkit.fluxcd.io", "HelmRelease", "shop", "shop"]})
    database = b.manifest("acme.io/v1", "Database", "db", annotations={"fleetkeeper.io/origin": origin})
    assert (
        checked([], [BYSTANDERS, release(), b.stored(owner=database)], [release(), database]).verdict
        == "destroys"
    )


def test_a_release_may_deploy_an_owner_of_a_kind_that_is_never_read():
    cluster = [BYSTANDERS, release(), b.stored(owner=b.manifest("v1", "Service", "vcluster"))]
    assert checked([], cluster, release()).verdict == "unknown"


def test_what_an_application_prunes_only_by_hand_is_a_doubt_and_goes_once_it_prunes_by_itself():
    manual = application(syncPolicy={}, destination={"namespace": "shop"})
    cluster = [BYSTANDERS, manual, b.stored(annotations=tracked())]
    assert checked([], cluster, b.claim()).verdict == "unknown"
    assert checked(edited(manual, destination={"namespace": "other"}), cluster, manual).verdict == "unknown"
    automated = edited(manual, syncPolicy={"automated": {"prune": True}})
    assert checked(automated, cluster, manual).verdict == "safe"
    waiting = {
        "kind": "PersistentVolumeClaim",
        "namespace": "shop",
        "name": "scratch",
        "requiresPruning": True,
    }
    cluster[1] = manual | {"status": {"resources": [waiting]}}
    assert checked(automated, cluster, manual).verdict == "destroys"


def test_removing_a_namespace_takes_the_deployers_in_it_and_what_they_deploy_elsewhere():
    home = b.manifest("v1", "Namespace", "argocd", namespace="")
    cluster = [BYSTANDERS, home, application(), b.stored(annotations=tracked())]
    assert checked([], cluster, home).deleted_claims == ("shop/scratch",)


def test_removing_a_csi_driver_is_a_doubt_that_retain_does_not_lift():
    driver = b.manifest("storage.k8s.io/v1", "CSIDriver", "ebs.csi.aws.com", namespace="")
    assert checked([], [BYSTANDERS, b.stored(policy="Retain")], driver).verdict == "unknown"


def test_a_custom_resource_that_is_a_hook_is_deleted_at_each_upgrade():
    hook = b.manifest("acme.io/v1", "Database", "db", annotations={"helm.sh/hook": "pre-upgrade"})
    assert checked(hook, [BYSTANDERS, hook, b.stored(owner=hook)], hook).verdict == "destroys"


@pytest.mark.parametrize(
    ("command", "verdict"),
    [("kubectl delete pvc -l app=db", "unknown"), ("kubectl delete pod --namespace shop a", "safe")],
)
def test_a_job_that_deletes_pvcs_is_a_doubt(command, verdict):
    pod = {"spec": {"containers": [{"name": "a", "command": ["sh", "-c", command]}]}}
    job = b.manifest("batch/v1", "Job", "", template=pod)
    job["metadata"]["generateName"] = "hook-"
    assert checked(job, [BYSTANDERS, b.stored()], []).verdict == verdict


CNPG = {"instances": 3, "imageName": "pg:16.2", "storage": {"size": "10Gi", "storageClass": "fast"}}


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"instances": 4}, "safe"),
        ({"imageName": "pg:16.4"}, "safe"),
        ({"storage": {"size": "20Gi"}}, "safe"),
        ({"postgresql": {"parameters": {"work_mem": "8MB"}}}, "safe"),
        ({"instances": 2}, "unknown"),
        ({"imageName": "pg:17.0"}, "unknown"),
        ({"storage": {"size": "5Gi"}}, "unknown"),
        ({"storage": {"storageClass": "slow"}}, "unknown"),
    ],
)
def test_a_known_operator_costs_pvcs_only_by_shrinking_or_through_storage(change, verdict):
    old = b.manifest("postgresql.cnpg.io/v1", "Cluster", "db", **CNPG)
    assert checked(edited(old, **change), [BYSTANDERS, old, b.stored(owner=old)], old).verdict == verdict


@pytest.mark.parametrize(("name", "verdict"), [("unheardOf", "unknown"), ("hibernation", "safe")])
def test_an_annotation_that_the_operator_acts_on_is_no_mere_note(name, verdict):
    old = b.manifest("postgresql.cnpg.io/v1", "Cluster", "db", **CNPG)
    new = overlaid(old, {"metadata": {"annotations": {f"cnpg.io/{name}": "on"}}})
    assert checked(new, [BYSTANDERS, old, b.stored(owner=old)], old).verdict == verdict


def test_a_refused_change_is_a_doubt_only_where_the_object_has_data():
    case = Recorded("statefulset-env-73")
    case.spec["serviceName"] = "other"
    assert case.check().verdict == "unknown"
    web = b.workload("Deployment", "web", claims=["scratch"], replicas=0)
    new = edited(web, selector={"matchLabels": {"app": "other"}})
    [change] = checked(new, [BYSTANDERS, web, b.stored()], web).changes
    assert (change.verdict, "will refuse" in change.warnings[0]) == ("safe", True)


def test_raising_a_partition_above_the_old_pods_rests_on_a_feature_gate():
    web = b.clone_set(replicas=3, updateStrategy={"partition": 1})
    pods = [
        b.member(web, "a", labels={"controller-revision-hash": "web-old"}),
        b.member(web, "b"),
        b.member(web, "c"),
    ]
    [change] = checked(edited(web, updateStrategy={"partition": 3}), [BYSTANDERS, web, pods], web).changes
    assert [loss.claim for loss in change.at_stake] == ["shop/data-web-b", "shop/data-web-c"]


def test_the_headline_says_when_kept_data_leaves_the_pods_empty():
    case = Recorded()
    case.container["image"] = "app:2"
    for volume in case.all("PersistentVolume"):
        volume["spec"]["persistentVolumeReclaimPolicy"] = "Retain"
    result = case.check()
    assert (result.exit_code, "running on empty PVCs" in result.summary) == (0, True)
    case.manifest = overlaid(case.manifest, yaml.safe_load(result.changes[0].safer.lines))
    assert case.check().summary == "This change destroys no data."


def test_it_says_so_too_of_a_renamed_statefulset():
    db = b.stateful_set()
    result = checked(b.stateful_set("renamed"), [BYSTANDERS, db, b.member(db, 0)], db)
    assert (result.exit_code, "running on empty PVCs" in result.summary) == (0, True)


def test_the_hold_annotation_is_no_change_where_kubectl_leaves_it():
    case = Recorded()
    assert json.loads(case.live["metadata"]["annotations"][LAST_APPLIED])["metadata"]["annotations"] == {}
    case.live["metadata"]["annotations"]["fleetkeeper.io/hold"] = "true"
    assert case.check().changes == ()


@pytest.mark.parametrize("name", ["cloneset-image-2", "cloneset-unpaused-53"])
@pytest.mark.parametrize("with_base", [True, False])
def test_a_veiled_check_is_the_same_for_a_right_guess_and_a_wrong_one(name, with_base):
    def guessing(value):
        case = Recorded(name)
        case.container["env"][0]["value"] = value or case.container["env"][0]["value"]
        return case.check(base=case.manifest if with_base else None, veiled=True)

    assert guessing(None) == guessing("wrong")


def test_a_veiled_check_goes_by_the_base_and_doubts_a_value_that_another_manager_wrote():
    case = Recorded()
    assert (case.check(base=case.base, veiled=True).verdict, case.check(veiled=True).verdict) == (
        "safe",
        "unknown",
    )
    fields = {"f:spec": {"f:template": {"f:spec": {"f:containers": {}}}}}
    case.live["metadata"]["managedFields"].append({"manager": "kubectl-edit", "fieldsV1": fields})
    assert case.check(base=case.base, veiled=True).verdict == "unknown"
    case.container["env"][0]["value"] = "new"
    assert case.check(base=case.base, veiled=True).verdict == "destroys"
