import pytest

from reconciler.model.decode import decode_object
from reconciler.model.storage import Claim
from reconciler.planner.claims.applications import applications
from reconciler.planner.claims.chain import Chains
from tests import builders as b

FLUX = "kustomize.toolkit.fluxcd.io"
RELEASE = {"meta.helm.sh/release-name": "db", "meta.helm.sh/release-namespace": "shop"}


def chain(name, *manifests):
    snapshot = b.snapshot(*manifests)
    links = Chains(snapshot).of(snapshot.claims["shop", name])
    return {(str(link.key), link.bond, link.power) for link in links}


def grouped(*manifests, more=()):
    snapshot = b.snapshot(*manifests)
    found = applications(Chains(snapshot), [*snapshot.all(Claim), *map(decode_object, more)])
    return {str(each.top): [claim.name for claim in each.claims] for each in found}


def argo(name, *resources, **rest):
    listed = [{"kind": kind, "namespace": "shop", "name": item} for kind, item in resources]
    status = {"resources": listed}
    return b.manifest("argoproj.io/v1alpha1", "Application", name, namespace="argocd", status=status, **rest)


def test_it_runs_from_the_pod_to_the_parent_of_the_deployer():
    database = b.manifest("db.acme.io/v1", "Database", "db", annotations=RELEASE)
    db = b.stateful_set(owner=database)
    by_flux = {f"{FLUX}/name": "apps", f"{FLUX}/namespace": "flux-system"}
    release = b.manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "db", labels=by_flux)
    tenant = b.manifest("tenants.acme.io/v1", "Tenant", "retail", namespace="")
    shop = b.manifest("v1", "Namespace", "shop", namespace="", owner=tenant)
    assert chain("data-db-0", database, db, b.member(db, 0), release, tenant, shop) >= {
        ("Pod shop/db-0", "mounts", "uses"),
        ("StatefulSet shop/db", "makes", "deletes"),
        ("Database shop/db", "owns", "deletes"),
        ("CustomResourceDefinition databases.db.acme.io", "defines", "deletes"),
        ("Helm release shop/db", "deploys", "deletes"),
        ("HelmRelease shop/db", "deploys", "deletes"),
        ("Kustomization flux-system/apps", "deploys", "deletes"),
        ("Namespace shop", "contains", "deletes"),
        ("Tenant retail", "owns", "deletes"),
        ("CSIDriver ebs.csi.aws.com", "stores", "wipes"),
    }


def test_what_deploys_a_workload_that_only_mounts_the_pvc_cannot_delete_it():
    web = b.workload("Deployment", "web", claims=["scratch"], annotations=RELEASE)
    powers = {power for key, _, power in chain("scratch", web, b.stored()) if key == "Helm release shop/db"}
    assert powers == {"uses"}


@pytest.mark.parametrize(
    ("marks", "application", "linked"),
    [
        ({}, argo("a", ("PersistentVolumeClaim", "scratch")), True),
        ({}, argo("a", ("PersistentVolumeClaim", "scratch"), destination={"name": "edge"}), False),
        ({"argocd.argoproj.io/tracking-id": "a:/PersistentVolumeClaim:shop/scratch"}, argo("a"), True),
        ({"argocd.argoproj.io/tracking-id": "a:/PersistentVolumeClaim:shop/original"}, argo("a"), False),
        ({"app.kubernetes.io/instance": "a"}, argo("a"), True),
        ({"app.kubernetes.io/instance": "a"}, argo("a", ("Service", "web")), False),
    ],
)
def test_an_application_is_linked_by_its_inventory_or_by_a_mark_that_is_no_copy(marks, application, linked):
    links = chain("scratch", application, b.stored(annotations=marks))
    assert (("Application argocd/a", "deploys", "deletes") in links) == linked


def test_an_operator_that_owns_nothing_is_linked_by_label_and_a_monitor_is_not():
    db = b.stateful_set(labels={"cluster-name": "orders"})
    types = [("acid.zalan.do/v1", "postgresql"), ("monitoring.coreos.com/v1", "ServiceMonitor")]
    links = chain("data-db-0", db, b.member(db, 0), [b.manifest(*each, "orders") for each in types])
    assert {key for key, bond, _ in links if bond == "labels"} == {"postgresql shop/orders"}


def test_a_pv_rests_on_its_own_ceph_file_system_and_on_the_cluster():
    claim = b.claim()
    volume = b.volume(claim)
    volume["spec"]["csi"] = {"driver": "cephfs.csi.ceph.com", "volumeAttributes": {"fsName": "shared"}}
    named = [("CephFilesystem", "shared"), ("CephFilesystem", "other"), ("CephCluster", "main")]
    ceph = [b.manifest("ceph.rook.io/v1", *each, namespace="rook") for each in named]
    assert {key for key, bond, _ in chain("scratch", claim, volume, ceph) if bond == "stores"} == {
        "CSIDriver cephfs.csi.ceph.com",
        "CephFilesystem rook/shared",
        "CephCluster rook/main",
    }


def test_a_local_pv_rests_on_its_node():
    assert ("Node node-1", "stores", "wipes") in chain("scratch", b.node(), b.stored(on="node-1"))


def test_owners_that_loop_end_the_walk():
    one = b.manifest("acme.io/v1", "Thing", "one")
    two = b.manifest("acme.io/v1", "Thing", "two", owner=one)
    one["metadata"]["ownerReferences"] = [b.owner_reference(two)]
    assert ("Thing shop/two", "owns", "deletes") in chain("scratch", one, two, b.stored(owner=one))


def test_pvcs_that_share_a_workload_or_an_operators_resource_are_one_application():
    cluster = b.manifest("db.acme.io/v1", "Cluster", "orders")
    shards = [b.stateful_set(name, owner=cluster) for name in ("east", "west")]
    web = b.workload("Deployment", "web", claims=["logs", "uploads"])
    loose = [b.stored(name) for name in ("logs", "uploads", "alone")]
    assert grouped(shards, [b.member(each, 0) for each in shards], web, loose) == {
        "Cluster shop/orders": ["data-east-0", "data-west-0"],
        "Deployment shop/web": ["logs", "uploads"],
        "PersistentVolumeClaim shop/alone": ["alone"],
    }


def test_neither_a_backup_job_nor_a_deployer_joins_two_applications():
    job = b.workload("Job", "backup", api_version="batch/v1", claims=["a", "b"])
    deployer = argo("all", ("PersistentVolumeClaim", "a"), ("PersistentVolumeClaim", "b"))
    assert len(grouped(job, b.pod(claims=["a", "b"], owner=job), deployer, b.stored("a"), b.stored("b"))) == 2


def test_a_deleted_pvc_joins_the_set_whose_template_names_it():
    web = b.clone_set()
    found = grouped(web, b.member(web, "new"), more=[b.claim("data-web-old")])
    assert found == {"CloneSet shop/web": ["data-web-new", "data-web-old"]}
