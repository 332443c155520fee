"""Credentials for a cluster, and the sources that supply new ones when they expire."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from reconciler.sources.errors import BadCredentials

TOKEN_FILE_LIFE = timedelta(minutes=1)
# A credential counts as expired this much early, so that it does not expire on its way to the server.
EXPIRY_MARGIN = timedelta(seconds=10)


@dataclass(frozen=True)
class Credential:
    token: str = field(default="", repr=False)
    # The client certificate and its key, as PEM.
    key_pair: str = field(default="", repr=False)
    expires: datetime | None = None

    def __post_init__(self) -> None:
        # http.client would refuse it too, but with the token in its message.
        if not re.fullmatch(r"[ -~]*", self.token):
            raise BadCredentials("The token contains a line break or another character that no token has.")

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires - EXPIRY_MARGIN <= datetime.now(UTC)


# Called at first use, when the last credential has expired, and with True when the server refused it.
CredentialSource = Callable[[bool], Credential]


@dataclass(frozen=True)
class Fixed:
    """The source of a credential that the kubeconfig itself contains or names, and that nothing renews."""

    credential: Credential

    def __call__(self, _refused: bool) -> Credential:
        return self.credential


def read_text(path: Path, what: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise BadCredentials(f"Cannot read the {what} {path}: {error.strerror}.") from None


def token_file(path: Path, key_pair: str = "") -> CredentialSource:
    """Return a source that reads the token file again each minute, since the kubelet rotates the token."""
    return lambda _refused: Credential(
        read_text(path, "token file").strip(), key_pair, datetime.now(UTC) + TOKEN_FILE_LIFE
    )
