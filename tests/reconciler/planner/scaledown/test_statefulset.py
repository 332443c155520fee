"""The real controller checks the built-in kind too, in test_against_kubernetes."""

import pytest

from tests import builders as b
from tests.reconciler.planner.scaledown.sets import HOOK, HOOKED, fates, ids, preview, warning

ADVANCED = "apps.kruise.io/v1beta1"
DELETING = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}


def db(ordinals, pods=None, /, **fields):
    owner = b.stateful_set(replicas=len(ordinals), **fields)
    return [owner, *(each for n in ordinals for each in b.member(owner, n, **(pods or {}).get(n, {})))]


def test_claims_outlive_their_pods_unless_the_retention_policy_deletes_them():
    kept = preview(db(range(3)), 2)
    assert (kept.deleted_claims, [claim.deleted_by for claim in kept.claims]) == ((), ["kept"])
    assert preview(db(range(3), **DELETING), 2).deleted_claims == ("data-db-2",)


def test_a_claim_with_another_owner_is_not_collected():
    manifests = db(range(2), **DELETING)
    manifests[-2]["metadata"]["ownerReferences"] = [b.owner_reference(b.workload("Job", "backup"))]
    assert preview(manifests, 1).deleted_claims == ()


@pytest.mark.parametrize(
    ("ordinals", "reserved", "removed"),
    [
        ([0, 2, 3], [1], ["3"]),
        ([0, 4, 6], ["1-3", 5, 2], ["6"]),
        ([0, 1, 2000000001], ["2-2000000000"], ["2000000001"]),
    ],
)
def test_reserved_ordinals_are_skipped(ordinals, reserved, removed):
    result = preview(db(ordinals, api_version=ADVANCED, reserveOrdinals=reserved), 2)
    assert ids(result.removed_pods) == removed


def test_the_pods_show_whether_kruise_honours_a_start_ordinal():
    start = {"api_version": ADVANCED, "ordinals": {"start": 5}}
    assert ids(preview(db([5, 6, 7], **start), 2).removed_pods) == ["7"]
    assert ids(preview(db([0, 1, 2], **start), 2).removed_pods) == ["2"]


def test_an_ordered_set_stalls_behind_a_kept_pod_and_a_parallel_one_does_not():
    broken = {0: {"ready": False}}
    ordered = preview(db(range(3), broken), 1)
    assert fates(ordered) == {"1": "blocked", "2": "blocked"}
    assert "Not available: db-0." in warning(ordered, "stall")
    assert ids(preview(db(range(3), broken, podManagementPolicy="Parallel"), 1).removed_pods) == ["1", "2"]


def test_an_ordered_set_stops_at_the_higher_of_two_unhealthy_pods():
    result = preview(db(range(5), {1: {"ready": False}, 3: {"ready": False}}), 1)
    assert fates(result) == {"4": "removed", "3": "blocked", "2": "blocked", "1": "blocked"}


def test_an_ordered_set_waits_for_a_pod_that_is_stuck_terminating():
    result = preview(db(range(3), {2: {"deleted": 600}}), 1)
    assert "past its deletion deadline" in warning(result, "stall")


def test_an_advanced_set_holds_a_hooked_pod():
    manifests = db(range(3), {2: HOOKED}, api_version=ADVANCED, lifecycle=HOOK, **DELETING)
    result = preview(manifests, 1)
    assert (fates(result), result.deleted_claims) == ({"2": "held", "1": "removed"}, ("data-db-1",))
