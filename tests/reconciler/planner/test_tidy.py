import pytest

from reconciler.planner.plan import Refusal
from reconciler.planner.request import Tidy
from tests import builders as b
from tests.reconciler.planner.verdicts import plan_for, steps


def tidy(claims, *others):
    volumes = [b.retained(claim, released=False) for claim in claims]
    request = Tidy(b.ref(b.pod("long-gone")), tuple(map(b.ref, volumes)))
    return plan_for(request, b.node(), claims, volumes, others)


def test_it_returns_the_policy_where_that_is_safe_and_names_the_rest():
    plan = tidy([b.claim("safe"), b.claim("going", deleted=1)])
    assert steps(plan) == ["ReturnPolicy pv-safe"]
    assert plan.notes == ("The PV of going stays on Retain: PVC going is being deleted.",)


@pytest.mark.parametrize(
    ("owner", "present"),
    [
        (b.pod(), False),
        (b.pod(deleted=1), True),
        (b.pod(node="node-9"), True),
        (b.clone_set(deleted=1), True),
    ],
)
def test_it_lifts_no_retain_from_a_claim_that_its_owner_may_take_along(owner, present):
    with pytest.raises(Refusal, match="stays on Retain"):
        tidy([b.claim(owner=owner)], [owner] * present)


@pytest.mark.parametrize("options", [{"replicas": 0}, {"scaleStrategy": {"podsToDelete": ["web-a"]}}])
def test_nor_from_one_that_its_controller_may_yet_delete(options):
    pod, claim, _ = b.member(b.clone_set(), "a")
    assert steps(tidy([claim], b.clone_set(), pod)) == ["ReturnPolicy pv-data-web-a"]
    with pytest.raises(Refusal, match="may yet delete"):
        tidy([claim], b.clone_set(**options), pod)


@pytest.mark.parametrize(
    "owner", [b.workload("ReplicaSet", "api", replicas=0), b.clone_set(replicas=0, templates=())]
)
def test_nor_from_one_that_goes_with_a_surplus_pod(owner):
    pod = b.pod(owner=owner)
    with pytest.raises(Refusal, match="may yet delete"):
        tidy([b.claim(owner=pod)], owner, pod)


def test_a_volume_in_quarantine_is_not_tidied():
    volume = b.retained(b.claim())
    with pytest.raises(Refusal, match="None of these"):
        plan_for(Tidy(b.ref(volume), (b.ref(volume),)), volume)
