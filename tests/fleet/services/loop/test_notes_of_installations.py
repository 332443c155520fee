"""What protection writes in a note, and whose notes it leaves alone, on the real API server."""

import json

from fleet.models import Finding, Installation, QuarantinedVolume
from fleet.services.admin import clusters
from reconciler.model.storage import RETENTION_ANNOTATION
from tests.fleet.services.loop import test_keeping
from tests.fleet.services.loop.test_keeping import patches, pv, turn
from tests.lab.objects import phase_of

live, proxy = test_keeping.live, test_keeping.proxy


def test_a_second_installation_leaves_the_note_alone_until_it_is_given_the_firsts_id(
    lab, live, proxy, namespace, settings
):
    claim = lab.bound_claim(namespace, "data")
    turn(live)
    first = pv(lab, claim)
    assert (first.retention.volume_uid, first.retention.installation) == (first.uid, Installation.current())

    settings.INSTALLATION = "second"
    lab.patch(claim, {"metadata": {"labels": {"tier": "gold"}}})
    turn(live)
    clusters.update(None, live, policy={"protect": []})
    turn(live)
    assert len(patches(proxy)) == 1
    assert not Finding.objects.filter(rule="retained-volume", namespace=namespace)

    settings.INSTALLATION = first.retention.installation
    turn(live)
    assert pv(lab, claim).retention.claim_metadata.labels == {"tier": "gold"}
    assert Finding.objects.filter(rule="retained-volume", namespace=namespace)


def test_an_earlier_releases_note_is_signed_once(lab, live, proxy, namespace):
    claim = lab.bound_claim(namespace, "data")
    turn(live)
    signed = pv(lab, claim)
    note = json.loads(signed.metadata.annotations[RETENTION_ANNOTATION])
    del note["volumeUid"], note["installation"]
    lab.patch(lab.volume_of(claim), {"metadata": {"annotations": {RETENTION_ANNOTATION: json.dumps(note)}}})
    turn(live)
    turn(live)
    assert (pv(lab, claim).retention, len(patches(proxy))) == (signed.retention, 2)


def test_a_pvc_with_200_kb_of_json_is_protected_with_a_smaller_note(lab, live, proxy, namespace):
    large = json.dumps(["a"] * 40_000)
    small = {"fleetkeeper.io/keep": "true", "team": "shop"}
    claim = lab.bound_claim(namespace, "data", annotations={"config": large, **small})
    turn(live)
    turn(live)
    volume = lab.volume_of(claim)
    note = pv(lab, claim).retention
    assert (len(large), note.claim_metadata.annotations, note.omitted) == (200_000, small, 1)
    assert (live.protection_error, len(patches(proxy))) == ("", 1)
    lab.delete(claim)
    lab.wait(volume, lambda now: phase_of(now) == "Released")
    turn(live)
    assert QuarantinedVolume.objects.filter(namespace=namespace).count() == 1
