"""What the history of PVCs adds to the note of a PV in quarantine."""

import pytest

from reconciler.executor.amendments import amendments_due
from reconciler.model.decode import decode_object
from reconciler.model.history import Gap
from reconciler.model.storage import Volume
from tests import builders as b

FORMER = b.claim("data")
OWN, GAP = decode_object(FORMER), Gap(b.NOW, b.NOW)
NAMESAKE = decode_object(FORMER | {"metadata": FORMER["metadata"] | {"uid": "another"}})
ELSEWHERE = decode_object(b.claim("data", namespace="elsewhere"))


@pytest.mark.parametrize(
    ("last_state", "history", "codes"),
    [
        ("", [GAP, NAMESAKE, OWN, ELSEWHERE], []),
        ("", [OWN, NAMESAKE], ["name-reused"]),
        ("", [OWN, GAP], ["history-has-gap"]),
        ("seen", [OWN, GAP], ["history-has-gap"]),
        # The watch has yet to store its deletion.
        ("", [GAP, NAMESAKE], []),
        # Its deletion was seen by a database that has been lost since.
        ("seen", [Gap(None, b.NOW)], ["history-has-gap"]),
        ("missed", [NAMESAKE], ["name-reused"]),
    ],
)
def test_only_what_follows_the_deletion_of_its_pvc_counts(last_state, history, codes):
    snapshot = b.snapshot([b.retained(FORMER, note={"lastState": last_state})])
    [volume] = snapshot.all(Volume)
    due = amendments_due(snapshot, [(volume, volume.retention)], history, {}, b.NOW)
    assert [sign.code for each in due for sign in each.interest] == codes
