"""Changes recorded from a Kruise that serves both API versions. Each was read as v1beta1."""

from datetime import datetime

import pytest

from tests.reconciler.planner.previews.checking import checked
from tests.recorders.recordings import recordings

CASES = recordings("changes-kruise-1.9")
# Server-side apply does not remove a field that the conversion between the versions fills in, so these
# sets kept their update policy or their PVC reuse. The check does not count on that.
HARMLESS_BY_CONVERSION = {
    "v1alpha1-in-place-dropped-server-side",
    "to-v1beta1-in-place-dropped-server-side",
    "to-v1beta1-nothing-with-spare-server-side",
    "to-v1beta1-reuse-dropped-with-spare-server-side",
}


def check_of(case, manifest):
    base = None if manifest else case["base"]
    return checked(manifest or [], case["snapshot"]["items"], base, now=datetime.fromisoformat(case["at"]))


def test_every_recording_is_here():
    assert len(CASES) == 67


@pytest.mark.parametrize("name", CASES)
def test_the_prediction_is_what_kruise_did(name):
    case = CASES[name]
    result, observed = check_of(case, case["manifest"]), set(case["deleted_claims"])
    assert check_of(case, case["base"]).changes == ()
    if name in HARMLESS_BY_CONVERSION:
        assert not observed
        assert result.exit_code
    else:
        assert result.exit_code == bool(observed)
        assert len(result.deleted_claims) == len(observed)
        assert set(result.deleted_claims) ^ observed <= set(result.uncertain_claims)
