from datetime import UTC, datetime, timedelta

import jwt
import pytest

from reconciler.sources.credentials import Credential
from reconciler.sources.lifetimes import Account, Lifetime, lifetime_of
from tests.lab.credentials import write_certificate

ISSUED, ENDS = datetime(2026, 6, 1, tzinfo=UTC), datetime(2026, 6, 8, tzinfo=UTC)
SUBJECT = {"namespace": "ops", "serviceaccount": {"name": "reader"}}


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ({"kubernetes.io": SUBJECT}, Lifetime(ENDS, ISSUED, Account("ops", "reader"))),
        ({"kubernetes.io": SUBJECT | {"pod": {"name": "web"}}}, Lifetime(ENDS)),
        ({"kubernetes.io": SUBJECT | {"secret": {"name": "revoke-me"}}}, Lifetime(ENDS)),
        ({"sub": "someone@example.com"}, Lifetime(ENDS)),
        ({"kubernetes.io": SUBJECT | {"namespace": "../kube-system"}}, Lifetime()),
        ({"exp": 10**30}, Lifetime()),
        ({"exp": "soon"}, Lifetime()),
    ],
)
def test_a_token_says_when_it_ends_and_whether_one_like_it_can_be_requested(payload, expected):
    token = jwt.encode({"iat": ISSUED, "exp": ENDS} | payload, "k" * 32)
    assert lifetime_of(Credential(token)) == expected


@pytest.mark.parametrize("token", ["", "opaque", "a.b.c"])
def test_an_opaque_token_states_no_end(token):
    assert lifetime_of(Credential(token)) == Lifetime()


def test_a_client_certificate_ends_with_its_validity(tmp_path):
    pair = "\n".join(path.read_text() for path in write_certificate(tmp_path))
    left = lifetime_of(Credential(key_pair=pair)).ends - datetime.now(UTC)
    assert timedelta(days=29) < left <= timedelta(days=30)
