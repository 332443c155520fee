"""What a plan asks of the API server, as the rest of the cluster grows."""

import itertools
import re
from collections import Counter
from datetime import UTC, datetime
from functools import partial

import pytest

from reconciler.executor import client, context, lockstep
from reconciler.executor.handlers import claims as claim_handlers
from reconciler.executor.run import advance, read_for
from reconciler.model import kinds
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Purge
from reconciler.sources import confined, known_lists, listing
from reconciler.sources.live import read_snapshot
from tests.lab import manifests as m
from tests.lab.objects import is_deleted, phase_of
from tests.lab.proxy import ALWAYS, after, before, fail
from tests.lab.scenes import change_template
from tests.lab.waiting import eventually
from tests.reconciler.executor import scenes, setups, states
from tests.reconciler.executor.harness import EAGER, MemoryJournal, apply, fix, propose

EVICTION = "/eviction"
# About a node, or a PV that never had a PVC.
OF_NO_NAMESPACE = ("fence", "fence_and_replace", "replace_replicas", "unfence", "delete_lost_volume")


@pytest.fixture
def elsewhere(lab, namespace):
    with lab.scratch_namespace() as name:
        yield name


def crowd(lab, elsewhere, count=10):
    for number in range(count):
        name = f"bystander-{number}"
        lab.create(m.volume(name))
        lab.create(m.claim(elsewhere, name, storage_class="none"))
        lab.create(m.pod(elsewhere, name, node="node-1"))
        lab.create(m.deployment(elsewhere, name, 0))


def quarantining(lab, namespace, name="scratch", **fields):
    return fix(lab.bound_claim(namespace, name, **fields), "orphan-claim", "quarantine")


def lists(proxy):
    return Counter(each.path.partition("?")[0] for each in proxy.requests if "limit=" in each.path)


def test_a_quarantine_makes_the_same_requests_in_a_larger_cluster(
    lab, namespace, elsewhere, proxy, connection, monkeypatch
):
    # So that any list of the whole cluster takes more requests as that grows.
    monkeypatch.setattr(listing, "PAGE_SIZE", 4)

    def cost(name):
        request = quarantining(lab, namespace, name)
        proxy.requests.clear()
        before = connection.bytes_read
        setups.carry_out(connection, request)
        writes = Counter(each.method for each in proxy.requests if each.method != "GET")
        # How often it looks while the PVC is going depends on the controllers.
        listed = lists(proxy)
        assert listed.pop(f"/api/v1/namespaces/{namespace}/pods") >= 4
        return (writes, listed), connection.bytes_read - before

    small, small_bytes = cost("first")
    crowd(lab, elsewhere)
    large, large_bytes = cost("second")
    assert large == small
    assert max(small_bytes, large_bytes) < 500_000


@pytest.mark.slow
@pytest.mark.parametrize("name", scenes.SCENES)
def test_a_plan_makes_as_many_requests_in_a_larger_cluster(
    lab, namespace, elsewhere, proxy, connection, name
):
    def cost(place):
        request = scenes.SCENES[name](lab, place, connection).request
        whole = read_snapshot(connection, EAGER)
        proxy.requests.clear()
        plan = propose(connection, request)
        proposing = len(proxy.requests)
        assert plan.digest == make_plan(whole, EAGER, datetime.now(UTC), request).digest
        assert apply(connection, plan, hurry=2).state == "succeeded"
        # The controllers decide how often it looks while it waits, and which pods are left for it to delete.
        # They also decide which of them are slow enough to be nudged, or to have a PVC made for them.
        unasked = (each for each in proxy.requests if b"nudged-by" not in each.body)
        writes = {each.path for each in unasked if each.method in ("PATCH", "POST")}
        writes = {path for path in writes if "/persistentvolumeclaims?" not in path}
        return proposing, len(writes), {path for path in lists(proxy) if place not in path}

    small = cost(namespace)
    crowd(lab, elsewhere)
    with lab.scratch_namespace() as second:
        assert cost(second) == small
    assert not [each.path for each in proxy.requests if re.search(f"bystander|{elsewhere}", each.path)]
    assert ("/api/v1/pods" in lists(proxy)) == (name in OF_NO_NAMESPACE)


@pytest.mark.parametrize(
    ("name", "everywhere"),
    [
        ("delete_claim", {"persistentvolumeclaims", "deployments"}),
        ("purge", {"persistentvolumeclaims"}),
        ("scale_down", set()),
    ],
)
@pytest.mark.real
def test_other_namespaces_are_read_only_for_what_bears_on_the_plan(
    lab, namespace, proxy, connection, name, everywhere
):
    request = scenes.SCENES[name](lab, namespace, connection).request
    proxy.requests.clear()
    propose(connection, request)
    whole = {path.rpartition("/")[2] for path in lists(proxy) if "/namespaces/" not in path}
    assert whole & {"persistentvolumeclaims", "deployments", "pods"} == everywhere


def test_a_pvc_of_another_namespace_that_asks_for_the_pv_stops_its_purge(
    lab, namespace, elsewhere, connection
):
    request = scenes.purge(lab, namespace, connection).request
    plan = propose(connection, request)
    taker = lab.create(m.claim(elsewhere, "taker", volumeName=request.target.name))
    progress = apply(connection, plan)
    assert progress.state == "stale"
    assert f"in another namespace (UID {taker['metadata']['uid'][:8]}) is waiting to bind" in progress.message


def test_a_batch_shares_one_read_of_its_own_namespaces(lab, namespace, elsewhere, proxy, connection):
    batch = [quarantining(lab, place, name) for place in (namespace, elsewhere) for name in "ab"]
    narrow, asked = read_for(connection, EAGER, *batch), lists(proxy)
    assert [asked[f"/api/v1/namespaces/{place}/pods"] for place in (namespace, elsewhere)] == [1, 1]
    assert not {"/api/v1/pods", "/api/v1/persistentvolumeclaims", "/api/v1/nodes"} & set(asked)
    whole, now = read_snapshot(connection, EAGER), datetime.now(UTC)
    for request in batch:
        assert make_plan(narrow, EAGER, now, request) == make_plan(whole, EAGER, now, request)


def test_what_a_confined_read_left_out_is_unread_and_gives_no_plan(lab, namespace, elsewhere, connection):
    ours, neighbour = quarantining(lab, namespace), quarantining(lab, namespace, "neighbour")
    snapshot = read_for(connection, EAGER, ours)
    needed = [kinds.CLAIM, kinds.VOLUME, kinds.POD, kinds.DEPLOYMENT, kinds.NAMESPACE]
    assert not snapshot.gaps(needed, namespace) and snapshot.gaps([kinds.NODE], namespace)
    assert len(snapshot.gaps(needed)) == len(snapshot.gaps(needed, elsewhere)) == len(needed)
    [volume] = snapshot.volumes.values()
    destroying = fix(lab.get("PersistentVolumeClaim", namespace, "scratch"), "orphan-claim", "delete")
    for request in (neighbour, destroying, Purge(volume.ref)):
        with pytest.raises(Refusal, match="does not cover"):
            make_plan(snapshot, EAGER, datetime.now(UTC), request)


def test_a_release_that_comes_back_in_another_namespace_stops_it(lab, namespace, elsewhere, connection):
    release = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": namespace}
    plan = propose(connection, quarantining(lab, namespace, annotations=release))
    lab.create(m.deployment(elsewhere, "api", 0, annotations=release))
    progress = apply(connection, plan)
    assert (progress.state, "release shop" in progress.message) == ("stale", True)


def test_a_clone_in_another_namespace_stops_it(lab, namespace, elsewhere, connection, monkeypatch):
    # A group that the lab serves stands for CDI's.
    monkeypatch.setattr(confined, "_CLONING_GROUPS", ("apps.kruise.io",))
    plan = propose(connection, quarantining(lab, namespace))
    lab.create(m.claim(elsewhere, "copy", annotations={"k8s.io/CloneRequest": f"{namespace}/scratch"}))
    progress = apply(connection, plan)
    assert (progress.state, "being cloned" in progress.message) == ("stale", True)


@pytest.mark.slow
def test_fifty_quarantines_together_take_under_fifteen_requests_each(
    lab, namespace, proxy, connection, monkeypatch
):
    for name in ("READ_WAITS_SECONDS", "SAVE_WAITS_SECONDS", "SILENCE_SECONDS"):
        monkeypatch.setattr(lockstep, name, 60)
    monkeypatch.setattr(claim_handlers, "PV_READ_SERVES_SECONDS", 60)
    monkeypatch.setattr(client, "GUARDS_SERVE_SECONDS", 60)
    made = [lab.create(m.claim(namespace, f"scratch-{number}")) for number in range(50)]
    claims = [lab.wait(each, lambda now: phase_of(now) == "Bound") for each in made]
    requests = [fix(claim, "orphan-claim", "quarantine") for claim in claims]
    snapshot, now, known = read_for(connection, EAGER, *requests), datetime.now(UTC), known_lists.KnownLists()
    runs = [(make_plan(snapshot, EAGER, now, each), MemoryJournal()) for each in requests]

    def turn():
        jobs = [partial(advance, connection, plan, EAGER, j.progress, j, lists=known) for plan, j in runs]
        return {each.result().state for each in lockstep.run_together(jobs)}

    proxy.requests.clear()
    turn()
    # So that the count does not depend on how long the controllers take.
    for claim in claims:
        lab.wait(lab.volume_of(claim), lambda now: phase_of(now) == "Released")
    eventually(lambda: turn() == {"succeeded"})
    assert len(proxy.requests) < 15 * len(claims)


def pod_lists(proxy, namespace):
    return sum(f"/{namespace}/pods?limit={listing.PAGE_SIZE}" in each.path for each in proxy.requests)


def stir_at_each_watch(lab, proxy, pattern, bystander):
    """The lab's old etcd leaves bookmarks at a kind's last change, so a watch needs a further change."""
    counter = itertools.count()
    stir = before(lambda: lab.patch(bystander, {"metadata": {"annotations": {"n": str(next(counter))}}}))
    proxy.on("GET", f"{pattern}.*watch=true", stir, times=ALWAYS)


@pytest.fixture
def crowded(lab, namespace, connection, monkeypatch):
    """A quarantine, and the pods as an earlier read saw them. One pod counts as a crowd."""
    monkeypatch.setattr(known_lists, "FEWEST_WATCHED", 1)
    lab.wait_ready(lab.create(m.pod(namespace, "bystander")))
    request, known = quarantining(lab, namespace), known_lists.KnownLists()
    known.listed(connection, kinds.POD, "v1", namespace)
    return request, known


def test_a_quarantine_in_a_crowd_lists_its_pods_once_and_last(lab, namespace, proxy, connection, crowded):
    request, known = crowded
    stir_at_each_watch(lab, proxy, "/pods", lab.get("Pod", namespace, "bystander"))
    proxy.requests.clear()
    lab.create(m.pod(namespace, "newcomer"))
    snapshot = read_for(connection, EAGER, request, pods=known.current)
    assert (namespace, "newcomer") in snapshot.pods
    plan, journal = make_plan(snapshot, EAGER, datetime.now(UTC), request), MemoryJournal()
    eventually(lambda: advance(connection, plan, EAGER, journal.progress, journal, lists=known).ending)
    assert (journal.progress.state, pod_lists(proxy, namespace)) == ("succeeded", 1)
    others = [each for each in proxy.requests if "/persistentvolumes/" not in each.path]
    deletion = next(index for index, each in enumerate(others) if each.method == "DELETE")
    assert "/pods?limit=500" in others[deletion - 1].path


def test_a_retain_that_is_lifted_during_a_slow_list_of_pods_keeps_the_pvc(
    lab, namespace, proxy, connection, monkeypatch
):
    monkeypatch.setattr(claim_handlers, "PV_READ_SERVES_SECONDS", 0)
    claim, volume = setups.orphan(lab, namespace)
    plan = propose(connection, fix(claim, "orphan-claim", "quarantine"))
    lift = before(lambda: lab.patch(volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}))
    proxy.on("GET", r"/pods\?limit=500", lift, skip=2)
    assert "no longer retained" in apply(connection, plan).message
    assert not is_deleted(lab.refresh(claim))


def test_in_a_crowd_the_second_check_is_finished_on_the_guards_list(
    lab, namespace, proxy, connection, crowded
):
    plan, claim = propose(connection, crowded[0]), lab.get("PersistentVolumeClaim", namespace, "scratch")
    # It does not name the PVC, so the guard passes it. Only the planner sees that the plan now reaches it.
    owned = before(lambda: lab.create(m.pod(namespace, "owned", owner=claim)))
    rule = proxy.on("GET", r"/pods\?limit=500", owned, skip=1)
    progress = apply(connection, plan)
    assert (rule.hits, progress.state, is_deleted(lab.refresh(claim))) == (1, "failed", False)


def test_a_bookmark_proves_a_watch_of_a_quiet_namespace(
    lab, namespace, elsewhere, proxy, connection, crowded
):
    earlier = crowded[1].last_seen(connection, kinds.POD, "v1", namespace)
    lab.delete(lab.get("Pod", namespace, "bystander"), grace=0)
    stir_at_each_watch(lab, proxy, "/pods", lab.create(m.pod(elsewhere, "busy")))

    def proved():
        # On a busy machine the watch may end before its bookmark.
        proxy.requests.clear()
        known = known_lists.KnownLists()
        known.remember(kinds.POD, namespace, earlier)
        assert known.current(connection, kinds.POD, "v1", namespace).objects == []
        return pod_lists(proxy, namespace) == 0

    eventually(proved)


def silent_watch(exchange):
    exchange.reply(200, [], b"")


@pytest.mark.parametrize("fault", [silent_watch, fail(410), fail(403)], ids=["silent", "expired", "denied"])
def test_a_watch_that_proves_nothing_gives_way_to_a_list(lab, namespace, proxy, connection, crowded, fault):
    lab.create(m.pod(namespace, "late"))
    rule = proxy.on("GET", "watch=true", fault, times=ALWAYS)
    pods = crowded[1].current(connection, kinds.POD, "v1", namespace).objects
    assert rule.hits and [pod.name for pod in pods] == ["bystander", "late"]


def test_a_rollout_of_one_pod_a_batch_lists_its_pods_no_more_after_the_first(
    lab, namespace, proxy, connection, monkeypatch
):
    monkeypatch.setattr(known_lists, "FEWEST_WATCHED", 1)
    strategy = {"paused": True, "maxUnavailable": 1}
    cloneset, claims, _ = setups.running_cloneset(lab, namespace, 2, updateStrategy=strategy)
    stir_at_each_watch(lab, proxy, "/pods", lab.create(m.pod(namespace, "bystander")))
    stir_at_each_watch(lab, proxy, "/persistentvolumeclaims", lab.bound_claim(namespace, "bystander"))
    change_template(lab, cloneset)
    # A status that lags behind the pods would rightly bring a list.
    counted = before(lambda: lab.wait(cloneset, lambda now: now["status"].get("readyReplicas") == 2))
    proxy.on("GET", r"/pods\?limit=1$", counted, times=ALWAYS)
    assert (
        apply(connection, propose(connection, fix(cloneset, "rollout-risk", "keep-claims"))).ending
        == "succeeded"
    )
    first, last = evictions(proxy)
    between = [each.path for each in proxy.requests[first:last]]
    assert any("watch=true" in path for path in between) and not any("limit=500" in path for path in between)
    assert not any(is_deleted(lab.refresh(claim)) for claim in claims)


def test_a_pod_that_goes_just_after_a_watch_stops_the_first_eviction(
    lab, namespace, proxy, connection, monkeypatch
):
    monkeypatch.setattr(known_lists, "FEWEST_WATCHED", 1)
    strategy = {"paused": True, "maxUnavailable": 1}
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 2, updateStrategy=strategy)
    change_template(lab, cloneset)
    plan, known = propose(connection, fix(cloneset, "rollout-risk", "keep-claims")), known_lists.KnownLists()
    known.listed(connection, kinds.POD, "v1", namespace)
    victim, other = (each.pod for step in plan.steps for each in getattr(step, "pods", ()))

    def lose_the_other():
        # The count of ready pods stays, as it does when the pod that goes was not ready.
        lab.keep_off(cloneset, "cloneset")
        lab.delete(lab.get("Pod", namespace, other.name), grace=0)
        lab.patch(cloneset, {"status": {"replicas": 1}}, "status")

    proxy.on("GET", "watch=true", silent_watch, times=ALWAYS)
    rule, journal = proxy.on("GET", f"/pods/{victim.name}", before(lose_the_other)), MemoryJournal()
    eventually(lambda: advance(connection, plan, EAGER, journal.progress, journal, lists=known) and rule.hits)
    assert evictions(proxy) == []


@pytest.fixture
def rollout(lab, namespace, connection, monkeypatch):
    """Four of five pods go in the first batch. However slow the machine, no list grows old."""
    for name in ("FRESH_FOR", "MOST_FRESH_FOR"):
        monkeypatch.setattr(context, name, 100 * context.MOST_FRESH_FOR)
    strategy = {"paused": True, "maxUnavailable": 4}
    cloneset, _, volumes = setups.running_cloneset(lab, namespace, 5, updateStrategy=strategy)
    change_template(lab, cloneset)
    return cloneset, volumes, propose(connection, fix(cloneset, "rollout-risk", "keep-claims"))


def evictions(proxy):
    return [i for i, each in enumerate(proxy.requests) if EVICTION in each.path and not each.dry_run]


@pytest.mark.real
def test_a_batch_of_evictions_shares_one_list(proxy, connection, rollout):
    assert apply(connection, rollout[2]).state == "succeeded"
    first, _, _, fourth, _ = evictions(proxy)
    assert not [each.path for each in proxy.requests[first:fourth] if "limit=" in each.path]


@pytest.mark.real
def test_a_pvc_that_goes_after_the_list_stops_the_batch(lab, namespace, proxy, connection, rollout):
    plan = rollout[2]
    [doomed] = next(step for step in plan.steps if hasattr(step, "pods")).pods[1].claims
    proxy.on("POST", EVICTION, after(lambda: lab.delete(lab.get(doomed.kind, namespace, doomed.name))))
    progress = apply(connection, plan)
    assert (progress.state, len(evictions(proxy))) == ("failed", 1)
    assert f"{doomed} has been deleted" in progress.message


@pytest.mark.real
def test_a_pod_that_fails_after_the_list_uses_up_room(lab, namespace, proxy, connection, rollout):
    cloneset, _, plan = rollout
    last = [step for step in plan.steps if hasattr(step, "pods")][-1].pods[0].pod
    lab.keep_off(lab.get("Namespace", "", namespace), "kubelet")

    def fail_last():
        unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        lab.patch(lab.get("Pod", namespace, last.name), unready, "status")
        lab.wait(cloneset, lambda now: now["status"].get("readyReplicas", 0) == 3)

    proxy.on("POST", EVICTION, after(fail_last))
    apply(connection, plan, until=lambda progress: "terminating" in progress.message)
    assert len(evictions(proxy)) == 3


@pytest.mark.real
def test_a_scale_down_after_the_list_keeps_the_other_pvs_retained(lab, namespace, proxy, connection, rollout):
    cloneset, volumes, plan = rollout

    def scale_down():
        lab.keep_off(cloneset, "cloneset")
        lab.patch(cloneset, {"spec": {"replicas": 0}})

    rule = proxy.on("PATCH", "/persistentvolumes/", after(scale_down), skip=len(volumes))
    apply(connection, plan)
    assert rule.hits == 1
    assert sorted(states.policy_of(lab, volume) for volume in volumes) == ["Delete", *["Retain"] * 4]
