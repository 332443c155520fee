"""The clock, which test_against_kubernetes cannot move, and plans for pods that cannot be named."""

from datetime import timedelta

from reconciler.planner.plan import Change
from reconciler.planner.request import Scale
from reconciler.steps import AwaitScale, RetainVolume, ReturnPolicy, SetReplicas
from tests import builders as b
from tests.reconciler.planner.scaledown.sets import ids, plan, preview, reason, steps

# An age of 2**42 nanoseconds, where one bucket ends and the next begins.
BOUNDARY = 4398


def api(**pods):
    """Each pod's name is also its UID."""
    deployment = b.workload("Deployment", "api", replicas=len(pods))
    replica_set = b.workload("ReplicaSet", "api", replicas=len(pods), owner=deployment)
    made = [
        b.pod(f"api-{name}", owner=replica_set, uid=name, labels={"app": "api"}, **{"node": name} | fields)
        for name, fields in pods.items()
    ]
    return [deployment, replica_set, *made]


def test_the_newer_pod_goes_until_both_ages_share_a_bucket_and_then_the_uid_decides():
    manifests = api(a={"age": BOUNDARY + 1000}, b={"age": BOUNDARY - 1000})
    now, later = preview(manifests, 1), preview(manifests, 1, now=b.NOW + timedelta(seconds=1100))
    assert (ids(now.removed_pods), reason(now, "b")) == (["b"], "It became ready more recently.")
    assert (ids(later.removed_pods), "UID" in reason(later, "a")) == (["a"], True)
    assert now.uncertain_pods == later.uncertain_pods == ()


def test_a_choice_that_is_about_to_turn_is_a_toss_up():
    manifests = api(a={"age": BOUNDARY + 1000}, b={"age": BOUNDARY - 10}, c={"age": 20 * b.DAY})
    assert ids(preview(manifests, 2).uncertain_pods) == ["a", "b"]


def test_a_cycle_in_the_order_is_a_toss_up():
    manifests = api(a={"age": 5000}, b={"age": 5001}, c={"age": 5000}, d={"age": 5002})
    manifests[4]["status"]["containerStatuses"] = [{"restartCount": 3}]
    assert ids(preview(manifests, 3).uncertain_pods) == ["a", "b", "c"]


def test_more_pods_than_one_burst_all_go():
    manifests = api(**{f"p{n}": {"age": b.DAY + n, "node": f"n{n % 7}"} for n in range(620)})
    result = preview(manifests, 20)
    assert (len(result.removed_pods), result.uncertain_pods) == (600, ())


def test_the_plan_says_that_it_cannot_name_pods_and_its_digest_ignores_the_clock():
    manifests = api(a={"age": BOUNDARY + 1000}, b={"age": BOUNDARY - 1000}, c={"node": None})
    manifests += [b.stored(f"scratch-{pod['metadata']['uid']}", owner=pod) for pod in manifests[2:]]
    made = plan(manifests, Scale, 1)
    assert made.digest == plan(manifests, Scale, 1, now=b.NOW + timedelta(seconds=1100)).digest
    assert "cannot be named" in made.notes[0]
    assert steps(made, SetReplicas)[0].pods_to_delete == ()
    assert ids(made.objects(Change.POD_REMOVED)) == ids(made.objects(Change.CLAIM_DELETED)) == ["c"]
    assert ids(steps(made, AwaitScale)[0].uncertain_pods) == ["a", "b"]
    assert ids(step.target for step in steps(made, RetainVolume)) == ["a", "b", "c"]
    assert ids(step.target for step in steps(made, ReturnPolicy)) == ["a", "b"]


def test_a_replica_set_is_left_to_its_deployment():
    result = preview(api(a={}, b={})[1:], 1)
    assert result.warnings[0].text.startswith(
        "Deployment api controls this workload and would undo the change."
    )
