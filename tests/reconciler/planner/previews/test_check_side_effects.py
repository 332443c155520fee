"""Changes that cost data by a detour: a hook, a janitor, an autoscaler, a refusal or a failed upgrade.

Each has a harmless twin, which must stay `safe`.
"""

import pytest
import yaml

from tests import builders as b
from tests.reconciler.planner.previews.checking import Recorded, checked, overlaid
from tests.reconciler.planner.previews.test_check_doubts import (
    BYSTANDERS,
    CNPG,
    FLUX,
    IN_RELEASE,
    application,
    edited,
    release,
    tracked,
)

KEEP = {"helm.sh/resource-policy": "keep"}
SERVICE = b.manifest("v1", "Service", "web")
DATABASE = b.manifest("postgresql.cnpg.io/v1", "Cluster", "db", **CNPG)


def job(command, hook=None):
    container = {"name": "a", "command": ["sh", "-c", command]}
    container["volumeMounts"] = [{"name": "v0", "mountPath": "/data"}]
    pod = {"spec": {"containers": [container], "volumes": b.mounts("scratch")}}
    return b.manifest("batch/v1", "Job", "task", template=pod, annotations=hook and {"helm.sh/hook": hook})


def verdict(manifests, cluster, base):
    return checked(manifests, [BYSTANDERS, cluster], base).verdict


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("kubectl get pvc -o name | xargs kubectl delete", "unknown"),
        ("curl -X DELETE $API/persistentvolumeclaims/scratch", "unknown"),
        ("kubectl delete clusters.postgresql.cnpg.io db", "unknown"),
        ("helm uninstall shop", "unknown"),
        ("rm -rf /data/*", "unknown"),
        ("rm -rf /data/tmp/*", "safe"),
        ("kubectl delete secret db -n shop", "safe"),
        ("helm uninstall blog", "safe"),
    ],
)
def test_a_command_counts_by_what_it_deletes(command, expected):
    database = overlaid(DATABASE, {"metadata": {"annotations": IN_RELEASE}})
    assert verdict(job(command), [database, b.stored(owner=database)], []) == expected


@pytest.mark.parametrize(
    ("hook", "at_upgrade", "at_uninstall"),
    [("pre-upgrade", "unknown", "safe"), ("post-delete", "safe", "unknown"), (None, "safe", "safe")],
)
def test_a_hook_runs_though_it_has_not_changed(hook, at_upgrade, at_uninstall):
    chart = [job("kubectl delete pvc --all", hook), SERVICE]
    assert verdict(chart, b.stored(), chart) == at_upgrade
    assert verdict([], b.stored(), chart) == at_uninstall
    assert verdict(SERVICE, b.stored(), chart) == "safe"


@pytest.mark.parametrize(
    ("writer", "expected"), [("kubectl-annotate", "destroys"), ("helm-controller", "safe")]
)
def test_an_uninstall_heeds_helms_mark_only_if_the_chart_has_it(writer, expected):
    claim, volume = b.stored(annotations=IN_RELEASE | KEEP)
    fields = {"f:metadata": {"f:annotations": {"f:helm.sh/resource-policy": {}}}}
    claim["metadata"]["managedFields"] = [{"manager": writer, "operation": "Update", "fieldsV1": fields}]
    assert verdict([], [release(), claim, volume], release()) == expected


def test_so_a_mark_that_the_base_lacks_keeps_a_pvc_through_an_upgrade_alone():
    cluster = b.stored(annotations=IN_RELEASE | KEEP)
    assert verdict(SERVICE, cluster, [b.claim(), SERVICE]) == "safe"
    assert verdict([], cluster, [b.claim(), SERVICE]) == "unknown"
    assert verdict([], cluster, [b.claim(annotations=KEEP), SERVICE]) == "safe"


def test_a_release_that_is_uninstalled_when_an_upgrade_fails_is_a_doubt_until_it_rolls_back():
    old = release(upgrade={"remediation": {"strategy": "uninstall", "retries": 3}})
    claim, volume = b.stored(annotations=IN_RELEASE)
    new, cluster = edited(old, values={"tag": "2"}), [BYSTANDERS, old, claim, volume]
    [change] = checked([new, claim], cluster, [old, claim]).changes
    assert change.verdict == "unknown"
    advised = overlaid(new, yaml.safe_load(change.safer.lines))
    assert checked([advised, claim], cluster, [old, claim]).verdict == "safe"
    assert checked(edited(old, interval="1h"), cluster, old).verdict == "safe"


def test_spelling_out_the_name_of_a_release_changes_nothing():
    cluster = [release(), b.stored(annotations=IN_RELEASE)]
    assert verdict(release(releaseName="shop"), cluster, release()) == "safe"


@pytest.mark.parametrize(("name", "expected"), [("values", "unknown"), ("other", "safe")])
def test_values_that_go_or_that_come_from_a_sealed_secret_count(name, expected):
    live = release(valuesFrom=[{"kind": "Secret", "name": "values", "optional": True}])
    cluster = [live, b.stored(annotations=IN_RELEASE)]
    assert verdict([], cluster, b.manifest("v1", "Secret", name)) == expected
    old, new = (b.manifest("bitnami.com/v1alpha1", "SealedSecret", name, encryptedData=each) for each in "ab")
    assert verdict(new, cluster, old) == expected


def test_a_set_that_may_now_delete_its_applications_is_a_doubt():
    old, new = (
        b.manifest(
            "argoproj.io/v1alpha1",
            "ApplicationSet",
            "all",
            namespace="argocd",
            syncPolicy={"applicationsSync": each},
        )
        for each in ("create-only", "sync")
    )
    data = [application(owner=old), b.stored(annotations=tracked())]
    assert (verdict(new, [old, data], old), verdict(old, [new, data], new)) == ("unknown", "safe")


@pytest.mark.parametrize(("force", "expected"), [("enabled", "unknown"), ("disabled", "safe")])
def test_under_force_any_change_to_an_operators_resource_may_delete_it(force, expected):
    old = overlaid(DATABASE, {"metadata": {"annotations": {f"{FLUX}/force": force}}})
    assert verdict(edited(old, postgresUID=999), [old, b.stored(owner=old)], old) == expected


def test_turning_sharding_off_is_a_scale_down():
    old = b.manifest("psmdb.percona.com/v1", "PerconaServerMongoDB", "db", sharding={"enabled": True})
    assert verdict(edited(old, sharding={"enabled": False}), [old, b.stored(owner=old)], old) == "unknown"


@pytest.mark.parametrize(("owned", "expected"), [(True, "unknown"), (False, "safe")])
def test_a_shard_takes_the_pvcs_that_its_statefulset_owns(owned, expected):
    old = b.manifest("monitoring.coreos.com/v1", "Prometheus", "main", shards=2)
    shard = b.stateful_set(owner=old)
    claims = b.member_claims(shard, 0, owner=shard if owned else None)
    assert verdict(edited(old, shards=1), [old, shard, claims], old) == expected


@pytest.mark.parametrize(
    ("kind", "claim", "expected"),
    [("Restore", "scratch", "unknown"), ("Restore", "new", "safe"), ("Backup", "scratch", "safe")],
)
def test_a_resource_that_comes_to_name_a_pvc_may_take_it_over(kind, claim, expected):
    old, new = (b.manifest("acme.io/v1", kind, "task", claimName=each) for each in ("none", claim))
    assert verdict(new, b.stored(), []) == verdict(new, [old, b.stored()], old) == expected


@pytest.mark.parametrize("target", [b.claim(), b.manifest("v1", "Namespace", "shop", namespace="")])
@pytest.mark.parametrize(("mark", "expected"), [("cleanup.kyverno.io/ttl", "unknown"), ("team/ttl", "safe")])
def test_a_janitors_mark_is_no_mere_note(target, mark, expected):
    marked = overlaid(target, {"metadata": {"labels": {mark: "2h"}}})
    cluster = [b.stored(), [target] * (target["kind"] == "Namespace")]
    assert verdict(marked, cluster, target) == expected
    assert verdict(marked, cluster, marked) == "safe"


@pytest.mark.parametrize(("kind", "expected"), [("PersistentVolumeClaim", "unknown"), ("Pod", "safe")])
def test_so_is_its_policy(kind, expected):
    match = {"any": [{"resources": {"kinds": [kind]}}]}
    policy = b.manifest("kyverno.io/v2", "ClusterCleanupPolicy", "tidy", namespace="", match=match)
    assert verdict(policy, b.stored(), []) == expected


def test_a_disk_that_an_operator_made_is_found_by_the_end_of_its_handle():
    disk, (claim, volume) = b.manifest("compute.acme.io/v1", "ComputeDisk", "ledger"), b.stored()
    volume["spec"]["csi"]["volumeHandle"] = "projects/a/zones/b/disks/ledger"
    assert verdict([], [disk, claim, volume], disk) == "unknown"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [(None, 2, "unknown"), (6, 2, "unknown"), (2, 3, "safe"), (None, 6, "safe")],
)
def test_an_autoscaler_that_may_go_lower_than_before_is_a_doubt(before, after, expected):
    case = Recorded()
    old, new = (
        [b.autoscaler(case.live, least=each, most=9, namespace=case.namespace)] if each else []
        for each in (before, after)
    )
    assert checked(new, case.items, old, now=case.now).verdict == expected
    assert checked(new, [case.items, old], now=case.now).verdict == expected


def storage_class(expands):
    return b.manifest("storage.k8s.io/v1", "StorageClass", "fast", namespace="") | {
        "allowVolumeExpansion": expands
    }


def test_a_pvc_grows_only_where_its_class_allows_that():
    larger = b.claim(size="20Gi")
    assert verdict(larger, [b.stored(), storage_class(False)], b.claim()) == "unknown"
    assert verdict(larger, [b.stored(), storage_class(True)], b.claim()) == "safe"
    assert verdict([larger, storage_class(True)], [b.stored(), storage_class(False)], b.claim()) == "safe"
    [change] = checked(larger, [BYSTANDERS, b.stored()], b.claim()).changes
    assert (change.verdict, "StorageClass fast was not read" in change.warnings[0]) == ("safe", True)


def test_other_changes_that_the_server_refuses():
    restored = b.claim(dataSourceRef={"kind": "Restore", "name": "a"})
    assert verdict(restored, b.stored(), b.claim()) == "unknown"
    db = b.stateful_set()
    relabelled = edited(db, template={"metadata": {"labels": {"app": "other"}}})
    assert verdict(relabelled, [db, b.member(db, 0)], db) == "unknown"
    old, new = job("run"), job("run again")
    cluster = [old, b.stored(owner=old)]
    assert (verdict(new, cluster, old), verdict(new, [old, b.stored()], old)) == ("unknown", "safe")


@pytest.mark.parametrize(("versions", "expected"), [(["v2"], "unknown"), (["v1", "v2"], "safe")])
def test_a_crd_cannot_drop_the_version_that_it_stores(versions, expected):
    old, new = (
        b.manifest(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "clusters.postgresql.cnpg.io",
            versions=[{"name": name, "storage": name == names[-1]} for name in names],
        )
        for names in (["v1"], versions)
    )
    assert verdict(new, [DATABASE, b.stored(owner=DATABASE)], old) == expected


def test_an_exported_owner_reference_has_the_garbage_collector_delete_a_pvc():
    owned = b.claim(owner=DATABASE)
    assert verdict(owned, b.stored(), b.claim()) == "unknown"
    assert verdict(owned, [DATABASE, b.stored()], b.claim()) == "safe"


@pytest.mark.parametrize(
    ("old", "marks"),
    [
        (application(), {"annotations": tracked()}),
        (release(), {"annotations": IN_RELEASE}),
        (DATABASE, {"owner": DATABASE}),
    ],
)
def test_under_a_new_name_the_pods_start_empty_though_the_data_is_kept(old, marks):
    new = overlaid(old, {"metadata": {"name": "renamed"}})
    cluster = [BYSTANDERS, old, b.stored(policy="Retain", **marks)]
    assert checked(new, cluster, old).leaves_pods_empty
    assert not checked([], cluster, old).leaves_pods_empty


def test_an_object_is_reported_once_with_all_its_doubts():
    marked = b.claim(size="20Gi", labels={"cleanup.kyverno.io/ttl": "2h"})
    [change] = checked(marked, [BYSTANDERS, b.stored(), storage_class(False)], b.claim()).changes
    assert (len(change.doubts), len(change.at_stake)) == (2, 1)
