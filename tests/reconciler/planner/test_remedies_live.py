"""The remedies and their races, through the real executor on the real control plane."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from reconciler.model.storage import RETENTION_ANNOTATION
from reconciler.planner.plan import Change, Refusal
from reconciler.planner.request import Purge, Restore
from reconciler.planner.requests.quarantine import quarantined_volumes
from reconciler.planner.scan import scan
from reconciler.sources.kubeconfig import from_file
from reconciler.sources.live import read_snapshot
from tests.lab import manifests as m
from tests.lab.objects import annotations_of, claims_of, is_deleted, is_ready, name_of, phase_of, uid_of
from tests.lab.proxy import before
from tests.lab.runs import deletable
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import EAGER, MemoryJournal, apply, fix, propose, ref_of
from tests.reconciler.executor.setups import (
    await_deadline,
    carry_out,
    leaked_podgroup,
    orphan,
    stuck_on_dead_node,
)
from tests.reconciler.executor.states import as_before, fenced, in_quarantine

pytestmark = pytest.mark.real


@pytest.fixture
def connection(proxy):
    with from_file(proxy.kubeconfig, None) as opened:
        yield opened


def findings_in(connection, namespace):
    report = scan(read_snapshot(connection, EAGER), EAGER, datetime.now(UTC))
    return {(f.rule, f.object.name): f for f in report.findings if f.namespace == namespace}


def on_a_lost_node(lab, namespace, build, **fields):
    """A set of one, whose pod waits for the local volumes of a node that has been removed."""
    pool = {"pool": namespace}
    node = name_of(lab.add_node(labels=pool))
    staged = build(namespace, "db", storage_class="local", pod={"nodeSelector": pool}, **fields)
    workload = lab.wait_ready(lab.create(staged))
    [pod] = lab.pods_of(workload)
    volumes = [lab.volume_of(claim) for claim in lab.list("PersistentVolumeClaim", namespace)]
    lab.remove_node(node)
    lab.delete(pod, grace=0)
    eventually(lambda: (now := lab.refresh(pod)) and uid_of(now) != uid_of(pod))
    return workload, volumes, node


def test_quarantine_restore_under_another_name_and_purge(lab, namespace, connection):
    claim, volume = orphan(lab, namespace)
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    assert in_quarantine(lab, volume)
    assert findings_in(connection, namespace) == {}
    [listed] = quarantined_volumes(read_snapshot(connection, EAGER), EAGER)
    assert (listed.claim, listed.former_policy) == (ref_of(claim), "Delete")

    successor = lab.bound_claim(namespace, "scratch")
    with pytest.raises(Refusal, match="another PVC name"):
        propose(connection, Restore(listed.volume))
    carry_out(connection, Restore(listed.volume, "rescued"))
    rescued = lab.get("PersistentVolumeClaim", namespace, "rescued")
    assert rescued["spec"]["volumeName"] == name_of(volume)
    assert as_before(lab, volume)
    assert lab.destroyed_volumes == []

    carry_out(connection, fix(rescued, "orphan-claim", "quarantine"))
    carry_out(connection, Purge(listed.volume))
    lab.wait_gone(volume)
    assert lab.destroyed_volumes == [name_of(volume)]
    assert phase_of(lab.refresh(successor)) == "Bound"


def test_the_manuals_steps_restore_a_volume_with_kubectl_alone(lab, namespace, connection):
    claim, volume = orphan(lab, namespace)
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    manual = (Path(__file__).parents[3] / "docs/restore.md").read_text()
    patches = re.findall(r"^kubectl patch pv .* -p '(.*)'$", manual, re.MULTILINE)
    [path] = re.findall(r"-o 'jsonpath=(.*?)'", manual)
    note = json.loads(lab.kubectl("get", "pv", name_of(volume), "-o", f"jsonpath={path}"))
    note["claim"]["spec"]["volumeName"] = name_of(volume)

    lab.kubectl("patch", "pv", name_of(volume), "--type=merge", "-p", patches[0])
    lab.kubectl("create", "-f", "-", input=json.dumps(note["claim"]))
    lab.wait(claim, lambda now: phase_of(now) == "Bound")
    lab.kubectl("patch", "pv", name_of(volume), "--type=merge", "-p", patches[1])
    assert as_before(lab, volume)


def test_a_pod_that_mounts_a_claim_during_its_delete_keeps_the_data(lab, namespace, proxy, connection):
    claim, volume = deletable(lab, namespace)
    late = m.pod(namespace, "late", claims=["scratch"])
    race = proxy.on("DELETE", "persistentvolumeclaims", before(lambda: lab.wait_ready(lab.create(late))))

    progress = apply(connection, propose(connection, fix(claim, "orphan-claim", "delete")))
    assert (race.hits, progress.state) == (1, "failed")
    assert is_ready(lab.refresh(late))

    lab.delete(lab.refresh(late))
    lab.wait(volume, lambda now: phase_of(now) == "Released")
    lab.settle()
    assert in_quarantine(lab, volume)
    assert lab.destroyed_volumes == []


@pytest.mark.parametrize("remedy", ["fence", "force-delete", "release"])
def test_a_node_that_returns_before_the_apply_makes_the_plan_stale(lab, namespace, proxy, connection, remedy):
    if remedy == "release":
        _, [volume], node = on_a_lost_node(lab, namespace, m.statefulset)
        plan = propose(connection, fix(volume, "lost-volume", remedy))
        lab.add_node(node)
    else:
        node, pod = stuck_on_dead_node(lab, namespace)
        lab.keep_off(pod)
        if remedy == "force-delete":
            # Real pod GC acts on a missing node only after 40 s, but on a fenced one at any moment.
            lab.remove_node(name_of(node))
        plan = propose(connection, fix(pod, "stuck-pod", remedy))
        (lab.revive_node if remedy == "fence" else lab.add_node)(name_of(node))

    assert apply(connection, plan).state == "stale"
    assert [call for call in proxy.user.writes() if call.resource != "events"] == []


def test_a_fence_retains_the_volumes_of_claims_that_its_pods_own(lab, namespace, connection):
    node = name_of(lab.add_node())
    pod = lab.create(m.pod(namespace, "build", node=node, claims=["work"]))
    claim, volume = orphan(lab, namespace, "work", owner=pod)
    lab.kill_node(node)
    lab.delete(pod)
    await_deadline(lab, pod)

    plan = propose(connection, fix(pod, "stuck-pod", "fence"))
    assert plan.objects(Change.CLAIM_DELETED) == [ref_of(claim)]
    assert apply(connection, plan, hurry=5).state == "succeeded"
    assert fenced(lab, lab.get("Node", "", node))

    lab.wait_gone(pod)
    lab.wait(volume, lambda now: phase_of(now) == "Released")
    lab.settle()
    assert in_quarantine(lab, volume)
    assert lab.destroyed_volumes == []


def test_a_pod_that_joins_a_group_during_its_deletion_ends_up_with_it(lab, namespace, proxy, connection):
    group = leaked_podgroup(lab, namespace)
    late = m.pod(
        namespace, "late", annotations={m.GROUP_ANNOTATION: name_of(group)}, schedulerName=lab.group_scheduler
    )
    race = proxy.on("DELETE", "podgroups", before(lambda: lab.create(late)))

    progress = apply(connection, propose(connection, fix(group, "leaked-podgroup", "delete")))
    assert (race.hits, progress.state) == (1, "failed")
    again = lab.refresh(group)
    assert (again["spec"], uid_of(again) != uid_of(group)) == (group["spec"], True)
    lab.wait_ready(late)
    assert findings_in(connection, namespace) == {}


@pytest.mark.parametrize("build", [m.statefulset, m.cloneset])
def test_a_release_never_looks_clean_until_the_replacement_is_ready(lab, namespace, connection, build):
    workload, volumes, node = on_a_lost_node(lab, namespace, build, claim_templates=("data", "logs"))
    plan = propose(connection, fix(volumes[0], "lost-volume", "release"))
    journal = MemoryJournal()
    apply(connection, plan, journal=journal, until=lambda now: now.steps and now.steps[-1].state == "running")
    eventually(lambda: [pod for pod in lab.pods_of(workload) if not is_deleted(pod)])
    lab.settle()

    [finding] = findings_in(connection, namespace).values()
    assert (finding.rule, finding.node, finding.impact.blocked_replicas) == ("stuck-pod", node, 1)
    assert journal.progress.state == "applying"

    lab.add_node(labels={"pool": namespace})
    assert apply(connection, plan, journal=journal).state == "succeeded"
    [pod] = lab.pods_of(workload)
    mounted = [lab.volume_of(lab.get("PersistentVolumeClaim", namespace, name)) for name in claims_of(pod)]
    assert is_ready(pod)
    assert not any(RETENTION_ANNOTATION in annotations_of(volume) for volume in mounted)
    assert all(in_quarantine(lab, volume) for volume in volumes)
    assert findings_in(connection, namespace) == {}

    carry_out(connection, Purge(ref_of(volumes[0])))
    assert lab.refresh(volumes[0]) is None
