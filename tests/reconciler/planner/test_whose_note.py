"""A note names its PV and its writer. We lift and rewrite only our own, and no note fails a scan."""

import json
import re
from copy import deepcopy
from pathlib import Path

import pytest

import reconciler
from reconciler.executor.notes import writes_due
from reconciler.model.decode import decode_object
from reconciler.model.policy import COMMAND_LINE, Policy, Scope
from reconciler.model.storage import RETENTION_ANNOTATION
from reconciler.planner.claims.protection import Cover, cover_of
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Purge, Tidy
from reconciler.planner.scan import scan
from tests import builders as b
from tests.reconciler.planner.test_plan_cases_on_disks import case
from tests.reconciler.planner.verdicts import offers, plan_for

CLAIM = b.claim("data")
UID = b.volume(CLAIM)["metadata"]["uid"]
NO_SCOPE = Policy().of_installation("ours")
SCOPED = Policy(protect=(Scope(("shop",)),)).of_installation("ours")


def bound(**note):
    return b.retained(CLAIM, released=False, note={"plan": "protection", **note})


def rewritten(policy, *manifests):
    return [due.volume.name for due in writes_due(b.snapshot(*manifests), policy)]


@pytest.mark.parametrize(
    ("writer", "taken_over", "kept_current", "lifted"),
    [
        ("ours", False, True, True),
        ("", True, True, True),
        (COMMAND_LINE, True, True, False),
        ("theirs", False, False, False),
    ],
)
def test_what_a_server_does_with_each_writers_note(writer, taken_over, kept_current, lifted):
    volume = bound(installation=writer, volumeUid=UID)
    relabelled = b.claim("data", labels={"tier": "gold"})
    assert bool(rewritten(SCOPED, CLAIM, volume)) == taken_over
    assert not rewritten(NO_SCOPE, CLAIM, volume)
    assert bool(rewritten(NO_SCOPE, relabelled, volume)) == kept_current
    assert bool(rewritten(SCOPED, relabelled, volume)) == kept_current
    assert bool(offers("retained-volume", CLAIM, volume, policy=NO_SCOPE)) == lifted


def test_another_installations_retain_does_not_count_as_protection_and_no_plan_lifts_it():
    volume = bound(installation="theirs", volumeUid=UID)
    snapshot = b.snapshot(CLAIM, volume)
    assert cover_of(snapshot, SCOPED, decode_object(CLAIM), decode_object(volume)) is Cover.RETAINED
    with pytest.raises(Refusal, match="installation theirs retains it"):
        plan_for(Tidy(b.ref(CLAIM), (b.ref(volume),)), CLAIM, volume, policy=NO_SCOPE)


@pytest.mark.parametrize("note", [{}, {"installation": "ours"}, {"installation": "ours", "plan": "7"}])
def test_a_scan_with_no_policy_offers_to_lift_no_protection(note):
    assert offers("retained-volume", CLAIM, bound(**note)) == {}


def test_a_bound_copy_is_never_offered_the_originals_policy_and_its_note_is_left_alone():
    objects = case("velero-copy-bound")
    assert decode_object(objects["pv-files"]).former_policy == "Retain"
    assert offers("retained-volume", *objects.values(), policy=NO_SCOPE) == {}
    assert not rewritten(SCOPED, *objects.values())


def test_an_unbound_copy_is_never_purged():
    objects = case("velero-copy-unbound")
    with pytest.raises(Refusal) as refusal:
        plan_for(Purge(b.ref(objects["pv-old"])), *objects.values(), policy=SCOPED)
    assert refusal.value.codes == ("volume-is-copy",)


RENEWED = {"provisional": True, "retainedAt": "1970-01-01T00:00:00Z", "volumeUid": UID}


@pytest.mark.parametrize(
    ("volume", "copied"),
    [
        (bound(volumeUid=UID), False),
        (bound(volumeUid="of-the-original"), True),
        (bound(volumeUid=UID, copied=True), True),
        # The admission policy renewed it with the copy's own UID, as the copy moved to another PVC.
        (b.retained(CLAIM, labels={"velero.io/restore-name": "r"}, note=RENEWED), True),
        (b.retained(CLAIM, note=RENEWED), False),
        # An earlier release's notes: written here after Velero made the PV, or older than the PV.
        (b.retained(CLAIM, labels={"velero.io/restore-name": "r"}), False),
        (b.retained(CLAIM, labels={"velero.io/restore-name": "r"}, age=60), True),
        (b.retained(CLAIM, age=60, note={"claimUid": "in-another-cluster"}), True),
        (b.retained(CLAIM, note={"claimUid": "before-a-restore"}), False),
    ],
)
def test_a_copy_is_told_by_evidence(volume, copied):
    assert decode_object(volume).retention.copied == copied


def test_an_admission_policys_note_opens_and_is_completed():
    saved = {"metadata": {"name": "data", "namespace": "shop"}}
    volume = bound(retainedAt="1970-01-01T00:00:00Z", claim=saved, installation="ours")
    decoded = decode_object(volume)
    assert decoded.retention.retained_at == decoded.metadata.creation_timestamp
    assert (decoded.former_policy, rewritten(SCOPED, CLAIM, volume)) == ("Delete", ["pv-data"])


def test_a_note_left_behind_under_another_policy_counts_for_nothing():
    volume = b.retained(CLAIM)
    volume["spec"]["persistentVolumeReclaimPolicy"] = "Delete"
    assert (decode_object(volume).retention, decode_object(volume).quarantined) == (None, False)


@pytest.mark.parametrize("depth", [20, 900, 1100, 100_000])
def test_a_note_that_is_nested_too_deep_is_ignored(depth):
    volume = bound(claim={"metadata": {"name": "data", "namespace": "shop"}, "spec": "DEEP"})
    notes = volume["metadata"]["annotations"]
    notes[RETENTION_ANNOTATION] = notes[RETENTION_ANNOTATION].replace('"DEEP"', "[" * depth + "]" * depth)
    assert decode_object(volume).retention is None


def test_the_cluster_with_a_deep_note_is_scanned():
    assert scan(b.snapshot(*case("deep-note").values()), SCOPED, b.NOW).unread == ()


@pytest.mark.parametrize(
    "value",
    ['{"a":' * 5000 + "1" + "}" * 5000, "9" * 5000, "²", "-1e999", "\0", "", json.dumps({"subset": []})],
    ids=lambda value: ascii(value[:8]),
)
def test_no_value_of_an_annotation_that_the_engine_names_fails_a_scan(value):
    source = "".join(path.read_text() for path in Path(reconciler.__file__).parent.rglob("*.py"))
    keys = set(re.findall(r'"([a-z0-9.-]+\.[a-z]+/[A-Za-z0-9._-]+)"', source))
    assert RETENTION_ANNOTATION in keys
    web, db = b.clone_set(replicas=2), b.stateful_set()
    scene = [b.node(), web, db, b.member(web, "a"), b.member(db, 0), b.stored(), b.retained(b.claim("old"))]
    scene = deepcopy([*b.flatten(scene), b.autoscaler(web), b.scaled_object(db), b.pod_group(web)])
    for each in scene:
        each["metadata"]["annotations"] |= dict.fromkeys(keys, value)
    assert scan(b.snapshot(scene), SCOPED, b.NOW).findings
