"""Reads a credential's expiry and service account from the credential itself. No signature is checked."""

from datetime import UTC, datetime
from typing import Annotated, NamedTuple

import jwt
import msgspec
from cryptography import x509

from reconciler.sources.credentials import Credential

# Up to the year 9000, which `datetime` can still calculate with.
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=2.2e11)]
_Name = Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9][a-z0-9.-]{0,252}\Z")]


class Account(NamedTuple):
    """A service account."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Lifetime(NamedTuple):
    # None if the credential never expires, or does not say when.
    ends: datetime | None = None
    issued: datetime | None = None
    # Set if a TokenRequest could replace the token with an equivalent one. Not set for a token that is bound
    # to a pod, a node or a Secret, since it is meant to end with that object.
    account: Account | None = None


class _Named(msgspec.Struct):
    name: _Name


class _Subject(msgspec.Struct):
    namespace: _Name
    serviceaccount: _Named
    pod: object = None
    node: object = None
    secret: object = None


class _Token(msgspec.Struct):
    exp: _Seconds
    iat: _Seconds | None = None
    subject: _Subject | None = msgspec.field(default=None, name="kubernetes.io")


def lifetime_of(credential: Credential) -> Lifetime:
    """Return the lifetime of a client certificate, which an API server tries first, or else of a token."""
    try:
        if credential.key_pair:
            return Lifetime(x509.load_pem_x509_certificate(credential.key_pair.encode()).not_valid_after_utc)
        token = msgspec.convert(jwt.decode(credential.token, options={"verify_signature": False}), _Token)
    except (ValueError, jwt.InvalidTokenError, x509.InvalidVersion):
        return Lifetime()
    ends, subject = datetime.fromtimestamp(token.exp, UTC), token.subject
    if token.iat is None or subject is None or subject.pod or subject.node or subject.secret:
        return Lifetime(ends)
    account = Account(subject.namespace, subject.serviceaccount.name)
    return Lifetime(ends, datetime.fromtimestamp(token.iat, UTC), account)
