import pytest

from reconciler.model import kinds
from reconciler.model.policy import Policy
from tests import builders as b
from tests.reconciler.planner.verdicts import effects, findings, fix, offers, steps, withheld

RULE = "orphan-claim"
BOTH = ["quarantine", "delete"]
QUARANTINE = ["quarantine"]
KRUISE = "apps.kruise.io/v1beta1"
INSTANCE = "app.kubernetes.io/instance"
MANAGED_BY = "app.kubernetes.io/managed-by"
NAMES_IT = {"spec": {"volumes": b.mounts("scratch")}}


def custom(api_version, kind, **rest):
    return b.manifest(api_version, kind, "thing", **rest)


def volume_snapshot(ready):
    source = {"persistentVolumeClaimName": "scratch"}
    return custom("snapshot.storage.k8s.io/v1", "VolumeSnapshot", source=source, status={"readyToUse": ready})


def data_volume(phase):
    source = {"pvc": {"namespace": "shop", "name": "scratch"}}
    return custom(
        "cdi.kubevirt.io/v1beta1", "DataVolume", namespace="vms", source=source, status={"phase": phase}
    )


USERS = {
    "running pod": b.pod(claims=["scratch"]),
    "unscheduled pod": b.pod(claims=["scratch"], node=None),
    "finished pod": b.pod(claims=["scratch"], phase="Succeeded"),
    "terminating pod": b.pod(claims=["scratch"], deleted=5),
    "deployment at zero": b.workload("Deployment", "api", replicas=0, claims=["scratch"]),
    "old replica set": b.workload("ReplicaSet", "api-1", replicas=0, claims=["scratch"]),
    "daemon set": b.workload("DaemonSet", "agent", replicas=None, claims=["scratch"]),
    "replication controller": b.manifest("v1", "ReplicationController", "old", replicas=0, template=NAMES_IT),
    "job": b.workload("Job", "once", api_version="batch/v1", replicas=None, claims=["scratch"]),
    "cron job": b.manifest("batch/v1", "CronJob", "nightly", jobTemplate={"spec": {"template": NAMES_IT}}),
    "stateful set": b.stateful_set(replicas=0, claims=["scratch"]),
    "v1beta1 clone set": b.clone_set(version="v1beta1", replicas=0, claims=["scratch"]),
}


@pytest.mark.parametrize("user", USERS.values(), ids=USERS)
def test_a_claim_in_use_has_no_finding(user):
    assert offers(RULE, b.stored(), user) == {}


def test_an_ephemeral_volume_is_in_use():
    pod = b.pod("build", volumes=[{"name": "work", "ephemeral": {}}])
    assert offers(RULE, pod, b.stored("build-work")) == {}


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"age": 3599}, {}), ({"age": 3600}, {"scratch": QUARANTINE}), ({"deleted": 9}, {})],
)
def test_a_young_or_deleted_claim_is_left_alone(options, expected):
    assert offers(RULE, b.stored(**options)) == expected


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"annotations": {"fleetkeeper.io/keep": "true"}}, "fleetkeeper.io/keep"),
        ({"annotations": {"fleetkeeper.io/keep": ""}}, "fleetkeeper.io/keep"),
        ({"labels": {"fleetkeeper.io/keep": "yes"}}, "fleetkeeper.io/keep"),
        ({"annotations": {"helm.sh/resource-policy": "keep"}}, "Helm's keep policy"),
        ({"annotations": {"argocd.argoproj.io/sync-options": "Validate=false, Prune=false"}}, "Prune=false"),
        ({"annotations": {"argocd.argoproj.io/sync-options": "Delete=false"}}, "Delete=false"),
        ({"annotations": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}}, "prune: disabled"),
        (
            {"annotations": {"argocd.argoproj.io/tracking-id": "a:/PersistentVolumeClaim:shop/scratch"}},
            "Application a",
        ),
        ({"labels": {"kustomize.toolkit.fluxcd.io/prune": "Disabled"}}, "prune: disabled"),
        ({"annotations": {"kapp.k14s.io/delete-strategy": "orphan"}}, "delete-strategy: orphan"),
        ({"annotations": {"client.lifecycle.config.k8s.io/deletion": "detach"}}, "deletion: detach"),
        ({"annotations": {"objectset.rio.cattle.io/id": "a"}, "labels": {MANAGED_BY: "Helm"}}, "Rancher"),
        ({"annotations": {"config.k8s.io/owning-inventory": "shop"}}, "Config Sync"),
        ({"labels": {"jobset.sigs.k8s.io/jobset-name": "train"}}, "JobSet"),
        ({"labels": {"devpod.sh/created": "true"}}, "DevPod"),
        ({"labels": {"parent": "skypilot"}}, "SkyPilot"),
        ({"labels": {"argocd.argoproj.io/instance": "shop"}}, "Application shop"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}, "of Flux"),
        ({"labels": {"helm.toolkit.fluxcd.io/name": "shop"}}, "of Flux"),
        ({"labels": {MANAGED_BY: "prometheus-operator"}}, "prometheus-operator manages it"),
        ({"labels": {MANAGED_BY: "helm-operator"}}, "helm-operator manages it"),
        ({"labels": {MANAGED_BY: "terraform-vault-operator"}}, "terraform-vault-operator manages it"),
        ({"labels": {"cnpg.io/cluster": "pg"}}, "CloudNativePG"),
        ({"annotations": {"strimzi.io/delete-claim": "false"}}, "Strimzi"),
        ({"labels": {"component": "singleuser-storage"}}, "JupyterHub"),
        ({"annotations": {"cdi.kubevirt.io/storage.pod.phase": "Succeeded"}}, "marks of CDI,"),
        ({"labels": {"common.k8s.elastic.co/type": "elasticsearch"}}, "Elastic"),
        ({"labels": {"velero.io/restore-name": "r"}, "bound": False}, "Velero"),
        ({"owner": custom("db.example.com/v1", "Database")}, "owned by Database thing"),
        ({"owner": b.clone_set()}, "garbage collector"),
        ({"owner": b.pod()}, "garbage collector"),
        ({"finalizers": ["snapshot.storage.kubernetes.io/pvc-as-source-protection"]}, "finalizer"),
        ({"bound": False, "dataSource": {"kind": "VolumeSnapshot", "name": "s"}}, "waiting to be filled"),
    ],
)
def test_a_marked_claim_is_explained(options, reason):
    claim = b.claim(**options)
    assert reason in withheld(findings(RULE, claim, b.volume(claim, name="pv-scratch"))["scratch"])


@pytest.mark.parametrize(
    "options",
    [
        {"annotations": {"fleetkeeper.io/keep": "false"}},
        {"annotations": {"argocd.argoproj.io/sync-options": "Validate=false"}},
        {"annotations": {"fleetkeeper.io/detached-from": "web"}},
        {"labels": {MANAGED_BY: "kustomize-v5.4.2"}},
        {"labels": {MANAGED_BY: "Helm", INSTANCE: "x"}, "annotations": {"meta.helm.sh/release-name": "x"}},
        {"labels": {"velero.io/restore-name": "r"}},
        {"labels": {"kapp.k14s.io/app": "1700000000"}},
        {"labels": {"admin.io/team": "not-min.io"}},
    ],
)
def test_other_marks_protect_nothing(options):
    assert offers(RULE, b.stored(**options)) == {"scratch": QUARANTINE}


def test_the_instance_label_of_a_deleted_sets_claim_counts_only_beside_its_application():
    left = b.stored("data-redis-0", labels={INSTANCE: "thing"})
    assert offers(RULE, left) == {"data-redis-0": QUARANTINE}
    assert offers(RULE, left, custom("argoproj.io/v1alpha1", "Application")) == {"data-redis-0": []}


CLONE = {"kind": "PersistentVolumeClaim", "name": "scratch"}


@pytest.mark.parametrize(
    ("other", "protects"),
    [
        (custom("argoproj.io/v1alpha1", "Rollout", replicas=0, template=NAMES_IT), True),
        (custom("example.com/v1", "Anything", deep=[[{"claimName": "scratch"}]]), True),
        (custom("example.com/v1", "Anything", namespace="", claimName="scratch"), True),
        (custom("example.com/v1", "Anything", namespace="other", claimName="scratch"), False),
        (custom("kubevirt.io/v1", "VirtualMachine", volumes=[{"dataVolume": {"name": "scratch"}}]), True),
        (volume_snapshot(ready=False), True),
        (volume_snapshot(ready=True), False),
        (data_volume("CloneInProgress"), True),
        (data_volume("Succeeded"), False),
        (b.claim("copy", bound=False, dataSource=CLONE), True),
        (b.claim("copy", bound=False, namespace="dev", dataSourceRef=CLONE | {"namespace": "shop"}), True),
        (b.claim("copy", bound=False, namespace="dev", dataSource=CLONE), False),
        (b.claim("copy", dataSource=CLONE), False),
        (b.claim("copy", namespace="vms", annotations={"k8s.io/CloneRequest": "shop/scratch"}), True),
        (b.pod(claims=["scratch"], namespace="other"), False),
    ],
)
def test_what_refers_to_a_claim(other, protects):
    assert offers(RULE, b.stored(), other)["scratch"] == ([] if protects else QUARANTINE)


@pytest.mark.parametrize("volume", [{"labels": {"fleetkeeper.io/keep": "true"}}, {"deleted": 1}])
def test_a_volume_that_is_kept_or_doomed_protects_its_claim(volume):
    claim = b.claim()
    assert offers(RULE, claim, b.volume(claim, **volume)) == {"scratch": []}


def test_a_claim_whose_volume_cannot_be_retained_has_no_remedy_but_a_file_need_not_hold_it():
    assert "cannot be retained" in withheld(findings(RULE, b.claim())["scratch"])
    assert offers(RULE, b.claim(), from_file=True) == {"scratch": QUARANTINE}


@pytest.mark.parametrize(
    ("options", "running", "most", "offered", "explained"),
    [
        ({}, [0, 1], None, [2, 3, 4, 5], []),
        ({}, [0], None, [], [2, 3, 4, 5]),
        ({}, [0, 2], None, [], [3, 4, 5]),
        ({}, [0, 1], 4, [4, 5], [2, 3]),
        ({"replicas": 0}, [], None, [], [0, 1, 2, 3, 4, 5]),
        ({"generation": 2}, [0, 1], None, [], [2, 3, 4, 5]),
        ({"deleted": 1}, [0, 1], None, [], [2, 3, 4, 5]),
        ({"ordinals": {"start": 3}}, [3, 4], None, [0, 1, 2, 5], []),
        ({"ordinals": {"start": 2}}, [2, 3], 3, [0, 1, 5], [4]),
        ({"api_version": KRUISE, "reserveOrdinals": ["1-3"]}, [0, 4], None, [5], [1, 2, 3]),
        ({"api_version": KRUISE, "reserveOrdinals": [4]}, [0, 1], None, [2, 3, 5], [4]),
        ({"api_version": KRUISE, "reserveOrdinals": [2]}, [0, 1], 4, [5], [2, 3, 4]),
        ({"api_version": KRUISE, "reserveOrdinals": ["2-2000000000"]}, [0, 1], None, [], [2, 3, 4, 5]),
    ],
)
def test_the_claims_of_a_stateful_set(options, running, most, offered, explained):
    db = b.stateful_set(**{"replicas": 2} | options)
    members = [b.member(db, n) if n in running else b.member_claims(db, n) for n in range(6)]
    expected = {f"data-db-{n}": BOTH for n in offered} | {f"data-db-{n}": [] for n in explained}
    assert offers(RULE, db, members, [b.autoscaler(db, most=most)] if most else []) == expected


def test_a_name_that_two_sets_give_is_kept_for_either():
    small = b.stateful_set("b-c", templates=["a"])
    large = b.stateful_set("c", templates=["a-b"], replicas=2)
    assert offers(RULE, small, large, b.member(small, 0), b.stored("a-b-c-1")) == {}


def test_an_autoscaler_of_the_sets_owner_counts():
    operator = custom("example.com/v1", "Cache")
    db = b.stateful_set(owner=operator)
    assert offers(RULE, db, b.member(db, 0), b.member_claims(db, 1), b.autoscaler(operator)) == {
        "data-db-1": []
    }


@pytest.mark.parametrize("version", ["v1alpha1", "v1beta1"])
@pytest.mark.parametrize(
    ("options", "pod", "most", "expected"),
    [
        ({}, {}, None, BOTH),
        ({}, {}, 1, BOTH),
        ({}, {}, 2, []),
        ({"replicas": 2}, {}, None, []),
        ({"generation": 2}, {}, None, []),
        ({}, {"deleted": 1}, None, []),
        ({}, {"phase": "Failed"}, None, []),
        ({}, {"labels": {"lifecycle.apps.kruise.io/state": "PreparingDelete"}}, None, []),
        ({"scaleStrategy": {"podsToDelete": ["web-a"]}}, {}, None, []),
    ],
)
def test_the_spare_claim_of_a_clone_set(version, options, pod, most, expected):
    web = b.clone_set(version=version, **options)
    scaler = [b.autoscaler(web, most=most)] if most else []
    assert offers(RULE, web, b.member(web, "a", **pod), b.member_claims(web, "b"), scaler) == {
        "data-web-b": expected
    }


@pytest.mark.parametrize("kind", [kinds.POD, *kinds.WORKLOADS], ids=lambda kind: kind.key)
def test_with_a_kind_of_user_unread_no_claim_is_called_an_orphan(kind):
    assert offers(RULE, b.stored(), unread=[kind]) == {}


@pytest.mark.parametrize("kind", [kinds.CUSTOM, kinds.AUTOSCALER, kinds.VOLUME], ids=lambda kind: kind.key)
def test_with_a_protecting_kind_unread_it_says_so(kind):
    assert f"{kind.key} could not be read" in withheld(findings(RULE, b.stored(), unread=[kind])["scratch"])


def test_the_finding_gives_size_policy_and_chain():
    finding = findings(RULE, b.stored())["scratch"]
    assert finding.summary == "Nothing uses the 10 GiB PVC scratch."
    assert "The PV pv-scratch (10 GiB) has reclaim policy Delete." in finding.evidence
    assert (finding.impact.bytes, finding.impact.storage_class, finding.namespace) == (
        10 * b.GIB,
        "fast",
        "shop",
    )
    assert [(link.object.name, link.at_fault) for link in finding.chain] == [
        ("scratch", True),
        ("pv-scratch", False),
    ]


@pytest.mark.parametrize(
    ("remedy", "policy", "last", "change"),
    [
        ("quarantine", "Delete", [], "volume-quarantined"),
        ("delete", "Delete", ["DropVolume pv-scratch"], "data-destroyed"),
        ("delete", "Retain", ["DropVolume pv-scratch"], "volume-unprotected"),
    ],
)
def test_every_plan_retains_first(remedy, policy, last, change):
    stored = b.left_by_a_run(policy=policy)
    plan = fix(stored[0], RULE, remedy, stored)
    assert steps(plan) == ["RetainVolume pv-scratch", "DeleteClaim! scratch", *last]
    assert effects(plan) == ["claim-deleted scratch", f"{change} pv-scratch"]
    offered = {each.name: each for each in findings(RULE, stored)["scratch"].remedies}
    assert offered[remedy].destroys_data == plan.destroys_data


def test_the_plan_is_the_same_once_its_volume_is_retained():
    claim, volume, run = b.left_by_a_run()
    before = fix(claim, RULE, "delete", claim, volume, run)
    assert fix(claim, RULE, "delete", claim, run, b.retained(claim, released=False)).digest == before.digest


@pytest.mark.parametrize("claim", [b.claim(bound=False), b.claim(phase="Lost")])
def test_a_claim_with_no_volume_can_only_be_deleted(claim):
    assert offers(RULE, claim) == {"scratch": ["delete"]}
    plan = fix(claim, RULE, "delete", claim)
    assert (steps(plan), plan.destroys_data) == (["DeleteClaim! scratch"], False)


def test_the_policy_sets_the_age():
    assert offers(RULE, b.stored(age=1), policy=Policy(min_age_seconds=0)) == {"scratch": QUARANTINE}


def test_a_pvc_that_only_has_the_name_of_a_spare_is_not_offered_for_deletion():
    db = b.stateful_set()
    found = offers(RULE, db, b.member(db, 0), b.member_claims(db, 1), b.stored("data-db-20240101"))

    assert found == {"data-db-1": ["quarantine", "delete"], "data-db-20240101": ["quarantine"]}
