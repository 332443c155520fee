from unittest import mock

import msgspec
import pytest

from reconciler import steps
from reconciler.executor.handlers import volumes
from reconciler.executor.handlers.volumes import ending_retention
from reconciler.executor.lifting import lifts_due
from reconciler.executor.notes import noting
from reconciler.executor.reader import Live
from reconciler.model.decode import decode_object
from reconciler.model.policy import Policy
from reconciler.model.storage import Claim
from reconciler.planner.claims.protection import cover_of
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Tidy
from reconciler.planner.scan import scan
from tests import builders as b

HELD = {"fleetkeeper.io/hold": "7"}


def policy_of(*scopes, **rest):
    return msgspec.convert({"protect": scopes, **rest}, Policy)


SHOP = policy_of({"namespaces": ["sh*"]})


def covers(*manifests, policy=SHOP):
    snapshot = b.snapshot(b.node(), *manifests)
    return {c.name: cover_of(snapshot, policy, c, snapshot.volume_of(c)) for c in snapshot.all(Claim)}


def found(rule, *manifests, policy):
    return scan(b.snapshot(b.node(), *manifests), policy, b.NOW, [rule]).findings


@pytest.mark.parametrize(
    ("policy", "cover"),
    [
        (SHOP, "pending"),
        (Policy(), "unprotected"),
        (policy_of({"namespaces": ["billing"]}), "unprotected"),
        (policy_of({"namespaces": ["*"]}, excluded_namespaces=["shop"]), "unprotected"),
        (policy_of({"namespaces": ["*"], "storage_classes": ["slow"]}), "unprotected"),
        (policy_of({"namespaces": ["*"], "storage_classes": ["fast"], "selector": "app=db"}), "pending"),
        (policy_of({"namespaces": ["*"], "selector": "app=web"}), "unprotected"),
    ],
)
def test_a_scope_takes_every_condition(policy, cover):
    assert covers(b.stored("data", labels={"app": "db"}), policy=policy) == {"data": cover}


def test_what_is_left_out_and_what_only_looks_so():
    pod = b.pod("job", claims=["job-spill"])
    pod["spec"]["volumes"].append({"name": "tmp", "ephemeral": {}})
    tracked, applied, fake, safe, kept = map(b.claim, ("tracked", "applied", "fake", "safe", "kept"))
    by_argo = b.volume(applied)
    fields = {"f:spec": {"f:persistentVolumeReclaimPolicy": {}}}
    by_argo["metadata"]["managedFields"] = [{"manager": "argocd-controller", "fieldsV1": fields}]
    flux = {"kustomize.toolkit.fluxcd.io/name": "disks"}

    assert covers(
        pod,
        b.stored("job-tmp", owner=pod),
        b.stored("job-spill", owner=pod),
        b.stored("only-pvc-in-git", labels=flux),
        [tracked, b.volume(tracked, labels=flux), applied, by_argo],
        [safe, b.volume(safe, labels=flux, policy="Retain")],
        [fake, b.volume(fake, labels={"vcluster.loft.sh/fake-pv": "true"})],
        [kept, b.retained(kept, released=False)],
    ) == {
        "job-tmp": "ephemeral",
        "job-spill": "pending",
        "only-pvc-in-git": "pending",
        "tracked": "git-owned",
        "applied": "git-owned",
        "safe": "retained",
        "fake": "unretainable",
        "kept": "protected",
    }


def test_nothing_lifts_a_protected_retain_until_the_scope_is_gone():
    claim = b.claim("data")
    volume = b.retained(claim, released=False)
    snapshot, tidy = b.snapshot(b.node(), claim, volume), Tidy(b.ref(claim), (b.ref(volume),))

    assert found("retained-volume", claim, volume, policy=SHOP) == ()
    with pytest.raises(Refusal, match=r'the protection scope "sh\*" applies'):
        make_plan(snapshot, SHOP, b.NOW, tidy)
    assert [each.object.name for each in found("retained-volume", claim, volume, policy=Policy())] == [
        "pv-data"
    ]


@pytest.mark.parametrize(("annotations", "paused"), [(HELD, True), (HELD, False), ({}, True), ({}, False)])
def test_a_set_that_keeps_its_volumes_is_protected_even_once_unpaused(annotations, paused):
    web = b.clone_set(annotations=annotations, updateStrategy={"paused": paused})
    manifests = [web, b.member(web, "a")]

    assert covers(manifests, policy=Policy()) == {"data-web-a": "pending" if annotations else "unprotected"}
    lifted = found("lifted-pause", manifests, policy=Policy())
    assert [each.object.name for each in lifted] == ["web"] * (bool(annotations) and not paused)


def test_of_overlapping_scopes_the_longest_quarantine_holds():
    policy = policy_of({"namespaces": ["*"], "quarantine_seconds": 60}, {"namespaces": ["shop"]})
    times = [policy.quarantine_in(*policy.scopes_of(name, "", {})) for name in ("shop", "ci")]
    assert times == [policy.quarantine_seconds, 60]


def tidb(**spec):
    """A TidbCluster, and a PVC of its operator's that is on Retain with its note."""
    labels = {"app.kubernetes.io/managed-by": "tidb-operator", "app.kubernetes.io/instance": "orders"}
    claim = b.claim("tikv-orders-tikv-0", labels=labels)
    resource = b.manifest("pingcap.com/v1alpha1", "TidbCluster", "orders", **spec)
    return [resource, claim, b.retained(claim, released=False)]


@pytest.mark.parametrize(
    ("spec", "in_scope", "outside"),
    [
        ({"pvReclaimPolicy": "Retain"}, "protected", "retained"),
        ({"pvReclaimPolicy": "Delete"}, "contested", "unprotected"),
        ({"pvReclaimPolicy": "Retain", "enablePVReclaim": True}, "contested", "unprotected"),
    ],
)
def test_retain_is_no_protection_where_an_operator_is_set_up_to_undo_it(spec, in_scope, outside):
    assert covers(tidb(**spec), b.stored("other")) == {"tikv-orders-tikv-0": in_scope, "other": "pending"}
    assert covers(tidb(**spec), policy=Policy()) == {"tikv-orders-tikv-0": outside}


@pytest.mark.parametrize(
    ("driver", "node", "deleted", "cover"),
    [
        ("topolvm.io", "node-1", None, "protected"),
        ("topolvm.io", "leaving", None, "doomed"),
        ("topolvm.io", "gone", None, "doomed"),
        ("driver.longhorn.io", "gone", None, "protected"),
        ("driver.longhorn.io", "node-1", 5, "doomed"),
        ("ebs.csi.aws.com", "gone", 5, "protected"),
    ],
)
def test_retain_is_no_protection_where_the_driver_destroys_the_disk(driver, node, deleted, cover):
    claim, pinned = b.claim("data"), b.affinity({f"topology.{driver}/node": node})
    volume = b.retained(claim, released=False, driver=driver, nodeAffinity=pinned, deleted=deleted)
    assert covers(claim, volume, b.node("leaving", deleted=5)) == {"data": cover}


@pytest.mark.parametrize(
    ("labels", "since", "elsewhere", "lifted"),
    [
        ({}, 60, Policy(), True),
        ({"tier": "db"}, 60, Policy(), False),
        ({"fleetkeeper.io/keep": "true"}, 60, Policy(), False),
        ({}, 2 * b.DAY, Policy(), False),
        ({}, 60, SHOP, False),
    ],
)
def test_the_admission_policys_retain_is_lifted_only_while_nobody_may_rely_on_it(
    labels, since, elsewhere, lifted
):
    policy = policy_of({"namespaces": ["shop"], "selector": "tier=db"}).of_installation("ours")
    claim = b.claim("data", labels=labels)
    volume = b.retained(claim, released=False, since=since, note={"plan": "protection", "provisional": True})
    assert bool(lifts_due(b.snapshot(b.node(), claim, volume), policy, b.NOW, [elsewhere])) == lifted


def test_a_pv_that_git_has_taken_over_loses_that_note_at_any_age():
    """Otherwise `retained-volume` would offer to put Delete over the Retain in Git."""
    claim, note = b.claim("data"), {"plan": "protection", "provisional": True}
    volume = b.retained(claim, released=False, since=9 * b.DAY, note=note)
    volume["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"] = "shop"
    assert len(lifts_due(b.snapshot(b.node(), claim, volume), SHOP.of_installation("ours"), b.NOW)) == 1


@pytest.mark.parametrize(
    ("noted_before", "policy"), [("protection", "Retain"), ("6", "Retain"), ("", "Delete")]
)
def test_no_plan_puts_delete_on_a_pv_that_git_took_over_on_retain(noted_before, policy):
    claim = b.claim("data")
    volume = (
        b.retained(claim, released=False, note={"plan": noted_before}) if noted_before else b.volume(claim)
    )
    annotations = volume["metadata"].setdefault("annotations", {})
    annotations["argocd.argoproj.io/tracking-id"] = "shop"
    note = decode_object(b.retained(claim, released=False, note={"plan": "7"})).retention
    written = noting(Live(object=decode_object(volume), manifest=volume), note)
    annotations |= written["metadata"]["annotations"]
    volume["spec"] |= written["spec"]

    assert ending_retention(decode_object(volume))["spec"] == {"persistentVolumeReclaimPolicy": policy}


@pytest.mark.parametrize(("manager", "policy"), [("argocd-controller", "Retain"), ("fleetkeeper", "Delete")])
def test_nor_on_a_pv_from_git_whose_team_has_since_committed_retain(manager, policy):
    volume = b.retained(b.claim("data"), released=False, note={"policyFromGit": True})
    volume["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"] = "shop"
    fields = {"f:spec": {"f:persistentVolumeReclaimPolicy": {}}}
    volume["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": fields}]

    assert ending_retention(decode_object(volume))["spec"] == {"persistentVolumeReclaimPolicy": policy}


@pytest.mark.parametrize(("in_git", "said"), [(True, "stays on Retain"), (False, "its Delete policy back")])
def test_a_put_back_says_which_policy_it_left(monkeypatch, in_git, said):
    claim = b.claim("data")
    manifest = b.retained(claim, released=False)
    if in_git:
        manifest["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"] = "shop"
    live = Live(object=decode_object(manifest), manifest=manifest)
    step = steps.RetainVolume(target=live.object.ref, claim=decode_object(claim).ref, former_policy="Delete")
    monkeypatch.setattr(volumes, "_reason_to_stay", lambda *_: None)
    stand_in = mock.Mock(wrote=True, only_retained=True, get=lambda *_: live)

    assert said in volumes.RetainVolume(step, record=stand_in, client=stand_in, context=stand_in).put_back()
