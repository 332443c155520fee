"""Reads .fleetkeeper.yaml, which lists a repository's charts and overlays ("targets") and their clusters."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from reconciler.sources.documents import as_text
from reconciler.sources.errors import BadFile
from reconciler.sources.manifests import documents_in
from reconciler.sources.repository.programs import Failed

TARGETS_FILE = ".fleetkeeper.yaml"
_MAX_BYTES = 1024**2


class Place(NamedTuple):
    """A cluster, by its name on the server or by kubeconfig context. With neither, the command's default."""

    cluster: str = ""
    context: str = ""

    def __str__(self) -> str:
        return self.cluster or self.context


class Target(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # From the root of the repository: a chart, a kustomization, a folder of manifests or one file.
    path: str
    namespace: str = ""
    cluster: str = ""
    context: str = ""
    # For a chart. The release is by default named after the folder.
    release: str = ""
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.cluster and self.context:
            raise ValueError("A target has either `cluster` or `context`")


class Targets(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    targets: tuple[Target, ...] = ()
    # Maps each name or address that a deployer gives as its destination to a cluster or context.
    destinations: dict[str, str] = {}
    # Addresses by which deployers name this repository, besides those of its remotes.
    repositories: tuple[str, ...] = ()
    # Plugins of Argo CD that only run `kustomize build`, as is usual in order to pass --enable-helm.
    kustomize_plugins: tuple[str, ...] = ()


def read_targets(root: Path) -> Targets | None:
    """Return the repository's targets file, or None if it has none. Raise Failed if it is invalid."""
    file = root / TARGETS_FILE
    if not file.is_file():
        return None
    if file.stat().st_size > _MAX_BYTES:
        raise Failed(f"{TARGETS_FILE} is over 1 MiB.")
    try:
        documents = [each for each in documents_in(as_text(file.read_bytes(), _MAX_BYTES)) if each]
        if len(documents) > 1:
            raise Failed(f"{TARGETS_FILE} has several documents. Give one.")
        return msgspec.convert(documents[0] if documents else {}, Targets)
    except BadFile as error:
        raise Failed(f"{TARGETS_FILE} {str(error).partition('. ')[0]}.") from None
    except msgspec.ValidationError as error:
        raise Failed(f"{TARGETS_FILE} is not valid: {error}.") from None
