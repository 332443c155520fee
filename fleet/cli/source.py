"""Turns the command's source options into a snapshot, a time and a policy."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from fleet.cli.terminal import fail, progress
from reconciler.model.kinds import NAMESPACE_NAME, POD, Kind
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.sources.errors import BadFile, ClusterError
from reconciler.sources.extent import Extent

if TYPE_CHECKING:
    from reconciler.model.manifest import Originals
    from reconciler.sources.connection import Connection
    from reconciler.sources.listing import Listing

Show = Callable[[str], None]


def moment(at: str | None, files: list[Path] | None, *, live_options: bool) -> datetime:
    """Return the time given by --at, or now. Exit if options for files and a live cluster are mixed."""
    if files and live_options:
        fail("Give either --file or a live cluster (--kubeconfig, --context, --all-contexts), not both.")
    if at is None:
        return datetime.now(UTC)
    if not files:
        fail("--at goes with --file. A live cluster is read as it is now.")
    try:
        parsed = datetime.fromisoformat(at.strip().upper())
    except ValueError:
        fail(f'--at "{at}" is not a time. Write it as 2026-06-01T12:00:00Z.')
    if parsed.tzinfo is None:
        fail(f'--at "{at}" has no time zone. Write it as 2026-06-01T12:00:00Z.')
    if not 2000 <= parsed.year < 3000:
        fail(f'--at "{at}" is not in this millennium.')
    return parsed.astimezone(UTC)


def load_policy(path: Path | None) -> Policy:
    if path is None:
        return Policy()
    from reconciler.sources.documents import read_text, split_documents

    try:
        with path.open("rb") as file:
            documents, _ = split_documents(read_text(file, 16 * 1024**2), 16 * 1024**2)
        if len(documents) > 1:
            fail(f"{path} contains several documents. Give one policy.")
        return msgspec.json.decode(documents[0] if documents else b"{}", type=Policy, strict=False)
    except OSError as error:
        fail(f"Cannot read {path}: {error.strerror}.")
    except BadFile as error:
        fail(f"{path} {error}")
    except ValueError as error:
        fail(f"{path} is not a policy: {error}.")


def read_files(paths: list[Path], originals: "Originals | None" = None) -> Snapshot:
    from reconciler.sources.dump import read_dump

    try:
        with progress() as show:
            return read_dump(opened(paths, show), originals=originals)
    except BadFile as error:
        fail(str(error))
    except OSError as error:
        fail(f"Cannot read {error.filename or 'the file'}: {error.strerror}.")


def opened(paths: list[Path], show: Show) -> Iterator[tuple[str, BinaryIO]]:
    from reconciler.sources.bundles import Member

    for path in dict.fromkeys(paths):
        if str(path) == "-":
            yield "Standard input", sys.stdin.buffer
            continue
        for member in _dumps_under(path) if path.is_dir() else [path]:
            show(f"Reading {member}")
            with member.open("rb") as file:
                yield (str(path), file) if member is path else Member(str(member), file)


def _dumps_under(directory: Path) -> list[Path]:
    from reconciler.sources.bundles import may_be_dump

    def stop(error: OSError) -> None:
        # Do not skip an unreadable folder, which might contain the pod that uses a PVC.
        raise error

    found = []
    seen = {directory.resolve()}
    for folder, folders, names in os.walk(directory, onerror=stop, followlinks=True):
        # A link may lead back to a folder above it.
        inner = {Path(folder, name).resolve(): name for name in sorted(folders) if not name.startswith(".")}
        folders[:] = [name for target, name in inner.items() if target not in seen]
        seen.update(inner)
        found += [Path(folder, name) for name in names if may_be_dump(name)]
    if not found:
        raise BadFile(f"{directory} contains no .json or .yaml file.")
    return sorted(found)


def every_context(path: str | Path | None) -> list[str]:
    from reconciler.sources.kubeconfig import context_names

    try:
        names = context_names(path)
    except ClusterError as error:
        fail(str(error))
    return names or fail("The kubeconfig has no contexts.")


def connect(path: Path | None, context: str | None, *, interactive: bool = True) -> "Connection":
    from reconciler.sources import kubeconfig

    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    if in_pod and not path and not context and not any(file.exists() for file in kubeconfig.paths()):
        return kubeconfig.in_cluster()
    return kubeconfig.from_file(path, context, interactive=interactive and sys.stdin.isatty())


def read_live(
    connection: "Connection",
    policy: Policy,
    show: Show,
    extent: Extent,
    *,
    beside_pods: Callable[[], None] | None = None,
) -> Snapshot:
    """Read a snapshot and show progress. `beside_pods` runs in a thread while pods are listed."""
    from reconciler.sources.listing import list_kind
    from reconciler.sources.live import read_snapshot

    # The first call comes after discovery, so the spinner never covers an exec plugin's prompt.
    def fetch(connection: "Connection", kind: Kind, api_version: str, namespace: str) -> "Listing":
        show(f"{connection.context}: reading {kind.key}")
        if beside_pods and kind == POD:
            pool.submit(beside_pods)
        return list_kind(connection, kind, api_version, namespace)

    with ThreadPoolExecutor(1) as pool:
        return read_snapshot(connection, policy, extent, fetch=fetch)


def leave_to_exit(snapshot: Snapshot) -> None:
    """Keep the snapshot in memory until the process exits, which frees it far faster than Python does.

    This works through a reference cycle, and so only while the garbage collector is off.
    """
    if not gc.isenabled():
        kept: list[object] = [snapshot]
        kept.append(kept)


def check_namespace(namespace: str) -> None:
    if namespace and not NAMESPACE_NAME.fullmatch(namespace):
        fail(f'"{namespace}" is not the name of a namespace: use lower-case letters, digits and "-".')
