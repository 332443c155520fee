"""Encrypts kubeconfigs, URLs and PV manifests, with keys kept apart from the database and SECRET_KEY."""

import base64
import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.db import transaction

from fleet.home import file_lock, new_key, stored_keys, write_private
from fleet.models import Cluster, RefreshToken, Route, SavedVolume
from fleet.services.core import audit
from fleet.services.core.errors import Refused
from reconciler.sources.errors import BadCredentials

FORMAT = "v1:"


def key_file() -> Path:
    return Path(settings.HOME) / "credential-keys"


def encrypt(text: str) -> str:
    return FORMAT + _cipher().encrypt(text.encode(errors="replace")).decode()


def decrypt(stored: str) -> str:
    try:
        return _cipher().decrypt(stored.removeprefix(FORMAT)).decode()
    except InvalidToken:
        raise BadCredentials(
            "The stored kubeconfig was encrypted with a key that this server lacks. Put that key back in "
            "FLEETKEEPER_CREDENTIAL_KEYS or the credential-keys file, or give the cluster new credentials."
        ) from None


@contextmanager
def sealed(cluster: Cluster) -> Iterator[None]:
    """Encrypt the cluster's unsaved kubeconfig, and block key rotation while the caller saves it."""
    if not cluster.unsaved_kubeconfig:
        yield
        return
    with keys_held():
        cluster.encrypted_kubeconfig = encrypt(cluster.unsaved_kubeconfig)
        yield
    cluster.unsaved_kubeconfig = ""


def keys_held() -> AbstractContextManager[None]:
    """Return a lock that blocks key rotation. Encrypt, save and commit while it is locked."""
    return _key_lock(fcntl.LOCK_SH)


def rotate() -> int:
    """Re-encrypt everything stored with the first key, and return the number of kubeconfigs.

    If the keys are in the environment, the operator must have put a new one first. If they are in the key
    file, a new key is made here. The old one is dropped only once nothing needs it, so a crash at any point
    loses nothing.
    """
    if settings.CREDENTIAL_KEYS:
        return _encrypt_again()
    with _key_lock(fcntl.LOCK_EX):
        key = new_key()
        write_private(key_file(), "\n".join([key, *stored_keys(key_file())]) + "\n")
        count = _encrypt_again()
        write_private(key_file(), key + "\n")
    return count


@transaction.atomic
def _encrypt_again() -> int:
    clusters = list(Cluster.objects.select_for_update(no_key=True).exclude(encrypted_kubeconfig=""))
    for cluster in clusters:
        try:
            text = decrypt(cluster.encrypted_kubeconfig)
        except BadCredentials as error:
            raise Refused(
                "key-missing", f"Nothing was encrypted again, because of cluster {cluster}.", str(error)
            ) from None
        Cluster.objects.filter(pk=cluster.pk).update(encrypted_kubeconfig=encrypt(text))
    for route in Route.objects.select_for_update():
        try:
            url = decrypt(route.encrypted_url)
        except BadCredentials:
            raise Refused(
                "key-missing",
                f"Nothing was encrypted again: the route {route} needs a key that this server lacks.",
            ) from None
        Route.objects.filter(pk=route.pk).update(encrypted_url=encrypt(url))
    for token in RefreshToken.objects.select_for_update():
        # Skip a token that cannot be decrypted. Its owner only has to sign in again.
        with suppress(BadCredentials):
            RefreshToken.objects.filter(pk=token.pk).update(encrypted=encrypt(decrypt(token.encrypted)))
    for saved in SavedVolume.objects.select_for_update().only("encrypted_manifest").iterator():
        # Skip a manifest that cannot be decrypted, since keeping the old key would not help it.
        with suppress(BadCredentials):
            again = encrypt(decrypt(saved.encrypted_manifest))
            SavedVolume.objects.filter(pk=saved.pk).update(encrypted_manifest=again)
    audit.record(None, "key.rotated", f"Encrypted the stored credentials of {len(clusters)} clusters again")
    return len(clusters)


def _key_lock(mode: int) -> AbstractContextManager[None]:
    return file_lock(Path(settings.HOME, "keys.lock"), mode)


def _cipher() -> MultiFernet:
    """Return the cipher. The keys are read each time, so that running processes follow a rotation."""
    keys = settings.CREDENTIAL_KEYS or stored_keys(key_file())
    return MultiFernet(
        Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest())) for key in keys
    )
