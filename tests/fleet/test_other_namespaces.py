"""Whoever has a role in one namespace learns no name from another."""

import pytest

from fleet.models import Finding
from tests import builders as b
from tests.fleet.api.conftest import Caller

ELSEWHERE = {"namespace": "billing"}
RELEASE = {"meta.helm.sh/release-name": "suite", "meta.helm.sh/release-namespace": "shop"}
SCRATCH = b.stored()
TARGET = b.claim("secret", bound=False, **ELSEWHERE)
ASKING = b.claim("secret", bound=False, volumeName="pv-scratch", **ELSEWHERE)
SOURCE = {"kind": "PersistentVolumeClaim", "name": "scratch", "namespace": "shop"}
IMPORT = b.manifest("cdi.kubevirt.io/v1beta1", "DataVolume", "secret", source={"pvc": SOURCE}, **ELSEWHERE)

SCENES = {
    "a clone": [SCRATCH, b.claim("secret", bound=False, dataSourceRef=SOURCE, **ELSEWHERE)],
    "a populator": [b.stored(f"prime-{TARGET['metadata']['uid']}"), TARGET],
    "a resource": [SCRATCH, IMPORT],
    "a release": [b.stored(annotations=RELEASE), b.stateful_set("secret", annotations=RELEASE, **ELSEWHERE)],
    "a held deletion": [b.stored(deleted=b.DAY, finalizers=["example.com/clone"]), IMPORT],
    "a released PV": [b.volume(b.claim(), policy="Retain", phase="Released"), ASKING],
    "a lost PV": [b.volume(b.claim(), policy="Retain", phase="Released", on="gone"), ASKING],
}


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_only_a_viewer_of_the_whole_cluster_is_given_the_name(
    scene, stage, shop_admin, admin, with_token, signed_in
):
    stage.holds(scene)
    found = [each for each in Finding.objects.filter(namespace="shop") if each.detail.elsewhere]
    assert found
    for user, told in ((shop_admin, False), (admin, True)):
        api = Caller(with_token(user))
        for finding in found:
            assert ("billing/secret" in str(api("GET", f"findings/{finding.pk}/"))) is told
            page = signed_in(user).get(f"/findings/{finding.pk}/")
            assert (page.status_code, "secret" in page.text) == (200, told)

    api = Caller(with_token(shop_admin))
    assert "secret" not in str(api.rows("findings/"))
    assert api.rows("findings/", q="secret") == []
    for finding in found:
        refusal = api("POST", "plans/", {"finding": finding.pk, "remedy": "quarantine"}, status=409)
        assert "secret" not in refusal["detail"]


def test_a_refused_purge_does_not_name_the_claim_that_waits_elsewhere(stage, shop_admin, with_token):
    stage.holds(b.retained(b.claim()), ASKING)
    api = Caller(with_token(shop_admin))
    refusal = api("POST", f"quarantine/{api.rows('quarantine/')[0]['id']}/purge/", status=409)
    assert "another namespace" in refusal["detail"] and "secret" not in refusal["detail"]
