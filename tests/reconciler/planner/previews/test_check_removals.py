import copy

import pytest

from tests import builders as b
from tests.reconciler.planner.previews.checking import Recorded, checked

HELM_KEEP = {"helm.sh/resource-policy": "keep"}
BY_HELM = {"meta.helm.sh/release-name": "shop"}
BY_ARGO = {"argocd.argoproj.io/tracking-id": "shop"}
BY_FLUX = {"kustomize.toolkit.fluxcd.io/name": "shop"}
ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
BYSTANDERS = [b.node(), b.pod("other", namespace="elsewhere")]
SHOP = b.manifest("v1", "Namespace", "shop", namespace="")


@pytest.mark.parametrize(
    ("annotations", "kept"),
    [
        (BY_HELM | HELM_KEEP, True),
        (HELM_KEEP, True),
        (BY_ARGO | HELM_KEEP, False),
        (BY_ARGO | {ARGO_OPTIONS: "ServerSideApply=true, Prune=false"}, True),
        (BY_ARGO | {ARGO_OPTIONS: "Delete=false"}, False),
        (BY_ARGO | {ARGO_OPTIONS: "Prune=confirm"}, False),
        (BY_HELM | {ARGO_OPTIONS: "Prune=false"}, False),
        (BY_FLUX | {"kustomize.toolkit.fluxcd.io/prune": "disabled"}, True),
        (BY_HELM | {"fleetkeeper.io/keep": "true"}, False),
    ],
)
def test_a_keep_mark_counts_only_with_the_tool_that_heeds_it(annotations, kept):
    claim, volume = b.stored(annotations=annotations)
    result = checked([], [BYSTANDERS, claim, volume], claim)
    assert (result.exit_code, result.changes[0].action) == ((0, "kept") if kept else (1, "deleted"))


def test_a_keep_mark_that_is_not_deployed_keeps_nothing():
    [change] = checked([], [BYSTANDERS, b.stored()], b.claim(annotations=HELM_KEEP)).changes
    assert (change.verdict, "Deploy the mark first" in change.warnings[0]) == ("destroys", True)


def test_no_mark_stops_the_garbage_collector_but_another_owner_does():
    case = Recorded()
    marked, shared, *_ = case.all("PersistentVolumeClaim")
    marked["metadata"]["annotations"] |= HELM_KEEP
    shared["metadata"]["ownerReferences"].append(b.owner_reference(b.manifest("v1", "ConfigMap", "anchor")))
    names = [name.partition("/")[2] for name in case.check_removal().deleted_claims]
    assert (marked["metadata"]["name"] in names, shared["metadata"]["name"] in names) == (True, False)
    anchor = b.manifest("v1", "ConfigMap", "anchor", namespace=case.namespace)
    assert len(case.check_removal(anchor).deleted_claims) == 6


def test_a_namespace_takes_every_pvc_and_an_accepted_workload_answers_only_for_its_own():
    cache = b.clone_set(annotations={"fleetkeeper.io/accept-data-loss": "true"})
    cluster = [BYSTANDERS, SHOP, cache, b.member(cache, "a"), b.stored(annotations=HELM_KEEP)]
    assert checked([], cluster, cache).exit_code == 0
    result = checked([], cluster, [SHOP, cache])
    assert result.deleted_claims == ("shop/data-web-a", "shop/scratch")
    assert (result.exit_code, result.destroyed_bytes) == (1, 10 * b.GIB)


def test_without_a_base_nothing_is_removed_and_a_rename_with_one_is_a_removal():
    case = Recorded()
    case.manifest["metadata"]["name"] = "renamed"
    assert (case.check().exit_code, case.check(base=case.base).exit_code) == (0, 1)


def test_a_custom_resource_that_owns_data_is_a_doubt_unless_the_base_shows_it_unchanged():
    db = b.manifest("postgresql.cnpg.io/v1", "Cluster", "db", instances=3)
    monitor = b.manifest("monitoring.coreos.com/v1", "ServiceMonitor", "db")
    cluster = [BYSTANDERS, b.stored(owner=db)]
    smaller, larger = (db | {"spec": {"instances": size}} for size in (1, 5))
    assert [checked(db, cluster, base).exit_code for base in (None, db, smaller, larger)] == [2, 0, 0, 2]
    assert checked(monitor, cluster).changes == checked(db, cluster, [db, monitor]).changes == ()
    assert checked([], cluster, db).deleted_claims == ("shop/scratch",)


def test_what_cannot_be_followed_is_a_doubt():
    top, middle = (b.manifest("apps.kubeblocks.io/v1", kind, "db") for kind in ("Cluster", "Component"))
    cluster = [BYSTANDERS, b.stored(owner=middle)]
    assert checked([], cluster, top).exit_code == 2
    # Once the object between them is read, and belongs to nothing, there is no doubt.
    assert checked([], [cluster, middle], top).exit_code == 0


def test_a_crd_takes_the_objects_of_its_kind_and_no_others():
    cluster = [BYSTANDERS, b.stored(owner=b.manifest("db.acme.io/v1", "Proxy", "db"))]
    its_own, other = (
        b.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, namespace="")
        for name in ("proxies.db.acme.io", "caches.db.acme.io")
    )
    assert [checked([], cluster, each).exit_code for each in (its_own, other)] == [1, 0]
    assert checked(its_own, cluster).exit_code == 0


@pytest.mark.parametrize(
    ("annotations", "storage_class", "exit_code"),
    [
        ({}, "slow", 2),
        ({"kustomize.toolkit.fluxcd.io/force": "enabled"}, "slow", 1),
        ({"kustomize.toolkit.fluxcd.io/force": "enabled"}, "fast", 0),
        ({ARGO_OPTIONS: "Force=true,Replace=true"}, "slow", 1),
        ({"helm.sh/hook": "pre-install,pre-upgrade"}, "fast", 1),
        ({"helm.sh/hook": "pre-install"}, "fast", 0),
    ],
)
def test_some_marks_make_a_tool_delete_a_pvc_and_make_it_again(annotations, storage_class, exit_code):
    live = b.stored(annotations=annotations)
    manifest = b.claim(annotations=annotations, storageClassName=storage_class)
    assert checked(manifest, [BYSTANDERS, live]).exit_code == exit_code


def test_a_pv_that_leaves_retain_in_the_same_change_keeps_nothing():
    claim, volume = b.stored(policy="Retain")
    freed = copy.deepcopy(volume)
    freed["spec"]["persistentVolumeReclaimPolicy"] = "Delete"
    assert checked(volume, [BYSTANDERS, claim, volume], [claim, volume]).exit_code == 0
    assert checked(freed, [BYSTANDERS, claim, volume], [claim, volume]).exit_code == 1
    assert checked(freed, [BYSTANDERS, claim, volume]).exit_code == 0
    assert checked(freed, [BYSTANDERS, b.retained(claim)]).exit_code == 1


@pytest.mark.parametrize("removed", [SHOP, b.claim()])
def test_a_dump_with_no_pvcs_cannot_clear_a_removal(removed):
    assert checked([], [BYSTANDERS, SHOP], removed).exit_code == 2
