"""Every reason against a purge, and whom it stops."""

from datetime import timedelta

import pytest

from reconciler.model import kinds
from reconciler.model.decode import decode_object
from reconciler.model.policy import COMMAND_LINE, Policy, Scope
from reconciler.model.storage import Interest
from reconciler.planner.plan import Refusal
from reconciler.planner.purge_decision import Records, reasons_against_purge
from reconciler.planner.request import Purge
from tests import builders as b
from tests.reconciler.planner.verdicts import plan_for

GOLD = Scope(("shop",), selector="tier=gold", quarantine_seconds=90 * b.DAY)
POLICY = Policy(protect=(Scope(("shop",)), GOLD)).of_installation("ours")
NAME = "data-db-2"
AGAIN = b.claim(NAME, uid="made-again", volumeName="pv-empty", age=60)
UNKNOWN_DRIVER = {"driver": "files.example.com", "volumeHandle": "share#pv-1"}
EBS = {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}


IN_GIT = {"argocd.argoproj.io/tracking-id": "shop"}


def old(claim=None, *, since=8 * b.DAY, note=None, **rest):
    proof = {"installation": "ours", "lastState": "seen", **(note or {})}
    return b.retained(claim or b.claim(NAME), since=since, note=proof, **{"csi": EBS} | rest)


def codes(volume, *others, records=None, **coverage):
    snapshot = b.snapshot(volume, others, **coverage)
    verdict = reasons_against_purge(snapshot, POLICY, b.NOW, decode_object(volume), records or Records())
    return {
        group: sorted({each.code for each in found}) for group, found in verdict._asdict().items() if found
    }


@pytest.mark.parametrize(
    "others",
    [
        [],
        [b.stateful_set(replicas=2)],
        [b.stateful_set(replicas=0, deleted=1)],
        [b.stateful_set("other", replicas=0)],
        [b.claim(NAME)],
        [b.claim(NAME, namespace="billing")],
    ],
    ids=[
        "alone",
        "scaled down",
        "set going",
        "another set",
        "its PVC read before it went",
        "a namesake elsewhere",
    ],
)
def test_nothing_is_against_a_pv_with_every_proof(others):
    others = [
        each for each in others if each["kind"] != "PersistentVolumeClaim" or each["spec"].pop("volumeName")
    ]
    assert codes(old(), others) == {}


def test_a_cloneset_wants_its_former_pvs_only_at_zero_replicas():
    volume = old(b.claim("data-web-abcde"))
    assert codes(volume, b.clone_set(replicas=1)) == {}
    assert codes(volume, b.clone_set(replicas=0)) == {"warnings": ["workload-wants-data"]}


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([b.stateful_set(replicas=0)], ["workload-wants-data"]),
        ([b.stateful_set(replicas=0, age=60)], ["workload-wants-data"]),
        ([b.stateful_set(replicas=1, age=60)], ["workload-wants-data"]),
        ([b.stateful_set(replicas=3)], ["workload-wants-data"]),
        ([b.workload("Deployment", "app", replicas=0, claims=[NAME])], ["workload-wants-data"]),
        ([AGAIN], ["name-reused"]),
        ([AGAIN, b.pod(claims=[NAME])], ["name-reused", "workload-wants-data"]),
        ([b.volume(AGAIN, phase="Released", age=60)], ["name-reused"]),
    ],
    ids=["at zero", "again at zero", "again smaller", "scaled up", "template", "PVC", "pod", "a later PV"],
)
def test_a_sign_of_interest_leaves_it_to_a_person(others, expected):
    assert codes(old(), others) == {"warnings": expected}


def test_a_cloneset_that_was_made_again_counts_however_long_its_old_pods_took_to_end():
    volume = old(b.claim("data-web-abcde"))
    assert codes(volume, b.clone_set(age=9 * b.DAY)) == {"warnings": ["workload-wants-data"]}


@pytest.mark.parametrize("mark", ["restoring", "restored-by", "swapped-out-by"])
def test_a_pv_that_a_restore_has_touched_is_left_to_a_person(mark):
    assert codes(old(annotations={f"fleetkeeper.io/{mark}": "7"})) == {"warnings": ["restore-proposed"]}


def test_a_local_pvs_node_being_down_hides_no_interest():
    volume = old(on="node-1", csi=None)
    assert codes(volume, b.node(ready=False), AGAIN) == {"warnings": ["name-reused"]}


def test_interest_counts_from_the_note_and_from_the_database_after_its_sign_has_gone():
    noted = [
        {"code": code, "at": b.ago(60), "text": "Seen."} for code in ("name-reused", "of-a-later-release")
    ]
    records = Records(interest=[Interest("restore-proposed", b.NOW, "Proposed.")])
    assert codes(old(note={"interest": noted}), records=records) == {
        "warnings": ["name-reused", "restore-proposed", "volume-wanted"]
    }


@pytest.mark.parametrize(
    ("volume", "expected"),
    [
        (old(note={"lastState": "missed"}), {"unproven": ["last-state-missed"]}),
        (old(note={"lastState": ""}), {"not_yet": ["last-state-pending"]}),
        (old(note={"installation": ""}), {"unproven": ["another-installation"]}),
        (old(note={"installation": COMMAND_LINE}), {"unproven": ["another-installation"]}),
        (old(note={"installation": "theirs"}), {"warnings": ["another-installation"]}),
        (old(former_policy="Retain"), {"unproven": ["own-policy-retain"]}),
        (old(annotations=IN_GIT), {"warnings": ["own-policy-retain"]}),
        (old(annotations=IN_GIT, note={"policyFromGit": True}), {}),
        (old(b.claim(NAME, namespace="billing")), {"unproven": ["no-such-scope"]}),
        (old(since=6 * b.DAY), {"not_yet": ["quarantine-not-over"]}),
        (old(b.claim(NAME, labels={"tier": "gold"})), {"not_yet": ["quarantine-not-over"]}),
        (old(b.claim(NAME, labels={"fleetkeeper.io/keep": "true"})), {"refusals": ["keep-mark"]}),
        (old(annotations={"fleetkeeper.io/keep": "true"}), {"refusals": ["keep-mark"]}),
        (old(deleted=1), {"refusals": ["being-deleted"]}),
        (old(released=False), {"refusals": ["not-in-quarantine"]}),
        (
            old(note={"volumeUid": "of-the-original"}),
            {"refusals": ["volume-is-copy"], "unproven": ["own-policy-retain"]},
        ),
    ],
)
def test_what_the_pv_itself_shows(volume, expected):
    assert codes(volume) == expected


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        (Records(notice_undelivered=True), ["notice-undelivered"]),
        (Records(told_at=b.NOW - timedelta(hours=23)), ["time-to-object"]),
        (Records(told_at=b.NOW - timedelta(hours=25)), None),
        (Records(kept_until=b.NOW + timedelta(seconds=1)), ["quarantine-not-over"]),
    ],
)
def test_what_the_database_shows(records, expected):
    assert codes(old(), records=records).get("not_yet") == expected


def test_an_unread_kind_of_workload_may_be_waiting():
    assert codes(old(), unread=[kinds.STATEFUL_SET]) == {"unproven": ["read-incomplete"]}


def test_it_gives_every_reason_at_once():
    volume = old(since=0, annotations={"fleetkeeper.io/keep": "true"}, note={"lastState": "missed"})
    assert codes(volume, b.pod(claims=[NAME], node=None), b.volume(name="twin", csi=EBS)) == {
        "refusals": ["disk-shared", "keep-mark", "volume-wanted"],
        "warnings": ["workload-wants-data"],
        "unproven": ["last-state-missed"],
        "not_yet": ["quarantine-not-over"],
    }


def test_only_a_person_may_purge_beside_a_namesake_whose_disk_may_be_the_same_and_is_warned():
    volume = old(csi=UNKNOWN_DRIVER)
    scene = [volume, AGAIN, b.volume(AGAIN, csi=UNKNOWN_DRIVER | {"volumeHandle": "share#pv-2"})]
    with pytest.raises(Refusal) as refusal:
        plan_for(Purge(b.ref(volume), unattended=True), scene, policy=POLICY)
    assert refusal.value.codes == ("disk-not-understood", "name-reused")
    plan = plan_for(Purge(b.ref(volume)), scene, policy=POLICY)
    assert f"also wipes the data of the present PVC {NAME}" in plan.warnings[0]
    assert plan_for(Purge(b.ref(volume), unattended=True), volume, policy=POLICY).warnings == ()
