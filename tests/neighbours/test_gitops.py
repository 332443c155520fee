"""What Fleetkeeper says that Argo CD and Flux will do, held against what they then do."""

import re

import pytest

from reconciler.model.storage import Volume
from reconciler.planner.claims.managers import git_owns_policy
from reconciler.planner.plan import Refusal
from reconciler.planner.request import HoldUpdates, Scale
from reconciler.sources.live import read_snapshot
from reconciler.steps import RetainVolume
from tests.lab import manifests as m
from tests.lab.neighbours.argo import SELF_HEAL
from tests.lab.objects import is_deleted, name_of, phase_of, uid_of
from tests.neighbours.deployers import ByArgo, ByHelmRelease, ByKustomization
from tests.neighbours.findings import finding_on
from tests.reconciler.executor.harness import EAGER, fix, propose, ref_of
from tests.reconciler.executor.setups import carry_out

NEW_IMAGE = "app.invalid/app:2"
both_versions = pytest.mark.parametrize("version", ["v1alpha1", "v1beta1"])


@pytest.fixture(params=["argo", "argo-server-side", "kustomization", "helm-release"])
def git(request, repository, namespace):
    tool = request.getfixturevalue("argo" if "argo" in request.param else "flux")
    match request.param:
        case "argo":
            return ByArgo(tool, repository, namespace)
        case "argo-server-side":
            return ByArgo(tool, repository, namespace, "ServerSideApply=true")
        case "kustomization":
            return ByKustomization(tool, repository, namespace)
    return ByHelmRelease(tool, repository, namespace)


def cloneset(namespace, version, **fields):
    """Return a set of two that reuses its PVCs."""
    reuse = {"scaleStrategy": {"enablePVCReuse": True}} if version == "v1beta1" else {}
    return m.cloneset(namespace, "web", 2, version=version, **reuse, **fields)


def pause(version, *, paused):
    return {"paused": paused} if version == "v1alpha1" else {"rollingUpdate": {"paused": paused}}


def as_read(lab, manifest):
    """Return the CloneSet once it is ready, in the version that Fleetkeeper reads."""
    return lab.wait_ready(manifest | {"apiVersion": "apps.kruise.io/v1beta1"})


def claim_uids(lab, namespace):
    lab.settle()
    return {uid_of(each) for each in lab.list("PersistentVolumeClaim", namespace) if not is_deleted(each)}


def test_a_declared_pvc_is_offered_no_remedy_because_it_would_come_back_empty(
    lab, namespace, git, connection
):
    manifest = m.claim(namespace, "reports")
    git.deploy(manifest)
    claim = lab.wait(manifest, lambda now: phase_of(now) == "Bound")

    finding = finding_on(connection, claim, "orphan-claim")
    assert finding.remedies == ()
    assert any(git.tool in reason and "make it again, empty" in reason for reason in finding.withheld)

    lab.delete(claim)
    lab.wait_gone(claim)
    git.deploy(manifest)
    again = lab.wait(manifest, lambda now: phase_of(now) == "Bound")
    assert again["spec"]["volumeName"] != claim["spec"]["volumeName"]


def test_a_pvc_that_argo_would_prune_is_no_longer_declared(lab, namespace, argo, repository, connection):
    manifest, other = m.claim(namespace, "reports"), m.claim(namespace, "other")
    repository.commit(manifest, other)
    application = argo.sync(lab.create(argo.application(repository, namespace)))
    claim = lab.wait(manifest, lambda now: phase_of(now) == "Bound")
    repository.commit(other)
    argo.sync(application, prune=False)
    argo.refresh(application)

    assert [each.name for each in finding_on(connection, claim, "orphan-claim").remedies] == ["quarantine"]


@both_versions
def test_replicas_in_git_are_left_to_the_tool_that_would_undo_a_scale(
    lab, namespace, git, connection, version
):
    manifest = cloneset(namespace, version)
    git.deploy(manifest)
    live = as_read(lab, manifest)

    plan = propose(connection, Scale(ref_of(live), 1))
    assert {type(step) for step in plan.steps} == {RetainVolume}
    assert f"{git.tool} manages the replicas" in " ".join((plan.summary, *plan.notes))

    lab.patch(live, {"spec": {"replicas": 1}})
    git.deploy(manifest)
    assert lab.refresh(live)["spec"]["replicas"] == 2


def test_a_scale_down_lasts_where_git_leaves_the_replicas_out(lab, namespace, git, connection):
    manifest = cloneset(namespace, "v1alpha1")
    del manifest["spec"]["replicas"]
    git.deploy(manifest)
    lab.patch(manifest, {"spec": {"replicas": 3}})

    carry_out(connection, Scale(ref_of(as_read(lab, manifest)), 2))
    git.deploy(manifest)
    assert lab.refresh(manifest)["spec"]["replicas"] == 2


@both_versions
def test_the_line_to_commit_for_a_pause_does_pause_the_set(lab, namespace, git, connection, version):
    manifest = cloneset(namespace, version, updateStrategy=pause(version, paused=False))
    git.deploy(manifest)
    live, claims = as_read(lab, manifest), claim_uids(lab, namespace)

    with pytest.raises(Refusal, match=f"{git.tool} manages the pause") as refusal:
        propose(connection, HoldUpdates(ref_of(live)))
    [path] = re.findall(r"Commit `spec\.updateStrategy\.([\w.]+): true`", str(refusal.value))
    strategy = True
    for name in reversed(path.split(".")):
        strategy = {name: strategy}
    assert strategy == pause(version, paused=True)

    git.deploy(cloneset(namespace, version, updateStrategy=strategy, image=NEW_IMAGE))
    assert claim_uids(lab, namespace) == claims


@both_versions
def test_a_pause_outlasts_a_deploy_which_then_keeps_its_pvcs(lab, namespace, git, connection, version):
    manifest = cloneset(namespace, version)
    git.deploy(manifest)
    live, claims = as_read(lab, manifest), claim_uids(lab, namespace)
    carry_out(connection, HoldUpdates(ref_of(live)))

    git.deploy(cloneset(namespace, version, image=NEW_IMAGE))
    assert claim_uids(lab, namespace) == claims
    carry_out(connection, fix(live, "rollout-risk", "keep-claims"))

    assert {pod["spec"]["containers"][0]["image"] for pod in lab.pods_of(live)} == {NEW_IMAGE}
    assert claim_uids(lab, namespace) == claims


def test_argo_heals_the_replicas_by_itself_and_leaves_a_pause(lab, namespace, argo, repository, connection):
    manifest = cloneset(namespace, "v1alpha1")
    revision = repository.commit(manifest)
    argo.wait_synced(lab.create(argo.application(repository, namespace, syncPolicy=SELF_HEAL)), revision)
    live = as_read(lab, manifest)
    carry_out(connection, HoldUpdates(ref_of(live)))

    lab.patch(live, {"spec": {"replicas": 3}})
    healed = lab.wait(manifest, lambda now: now["spec"]["replicas"] == 2)
    assert healed["spec"]["updateStrategy"]["paused"]


def test_a_pv_in_git_is_not_protected_because_the_tool_undoes_a_retain(lab, namespace, git, connection):
    manifest = m.volume(f"{namespace}-disk")
    git.deploy(manifest)
    lab.patch(manifest, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})

    [volume] = [
        each for each in read_snapshot(connection, EAGER).all(Volume) if each.name == name_of(manifest)
    ]
    assert git_owns_policy(volume)
    git.deploy(manifest)
    assert lab.refresh(manifest)["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
