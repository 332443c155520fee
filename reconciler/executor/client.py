"""Live reads and guarded writes. Every write is dry-run, journalled, and pinned to the version read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from reconciler.executor.manifests import Manifest, redacted
from reconciler.executor.progress import Call, Entry, StepProgress
from reconciler.executor.signals import Blocked, Changed
from reconciler.model.decode import Undecodable, decode_object
from reconciler.model.kinds import Kind, kind_of
from reconciler.model.meta import Object, Ref
from reconciler.sources.connection import Connection, Query
from reconciler.sources.errors import ClusterError, Rejected
from reconciler.sources.live import list_objects

T = TypeVar("T", bound=Object, covariant=True)
M = TypeVar("M", bound=Object)

# No step needs this many accepted writes in a row to one object, unless something undoes them.
MOST_REPEATS = 3


@dataclass(frozen=True)
class Live(Generic[T]):
    """An object as it is now: typed for the guards, and whole for the patch and the audit log."""

    object: T
    manifest: Manifest

    @property
    def pin(self) -> dict[str, str]:
        return {"uid": self.object.uid, "resourceVersion": self.object.metadata.resource_version}


def _collection(ref: Ref) -> str:
    kind = kind_of(ref.api_version, ref.kind) or Kind(ref.group, ref.kind, f"{ref.kind.lower()}s")
    return kind.path(ref.api_version, ref.namespace)


def _path(ref: Ref) -> str:
    return f"{_collection(ref)}/{ref.name}"


class Client:
    """Serves one step. `save` makes the step's record durable, with an entry for the audit log."""

    def __init__(self, connection: Connection, record: StepProgress, save: Callable[[Entry], None]) -> None:
        self.connection = connection
        self._record = record
        self._save = save
        self._accepted_paths: list[str] = []

    def named(self, ref: Ref, model: type[M]) -> Live[M] | None:
        """Whatever bears the name now."""
        try:
            reply = self.connection.get(_path(ref))
        except Rejected as error:
            # A 404 for an API that is no longer served, or from a proxy, says nothing of the object.
            if error.status == 404 and error.object_name == ref.name:
                return None
            raise
        try:
            found = decode_object(reply)
        except Undecodable as error:
            raise ClusterError(f"{ref} could not be decoded: {error}") from None
        assert isinstance(found, model)
        return Live(found, msgspec.json.decode(reply))

    def get(self, ref: Ref, model: type[M]) -> Live[M] | None:
        """That very object: another of the same name counts as gone."""
        live = self.named(ref, model)
        return live if live and live.object.uid == ref.uid else None

    def list(self, kind: Kind, model: type[M], namespace: str, **query: Query) -> list[M]:
        version = f"{kind.group}/v1".lstrip("/")
        listed = list_objects(self.connection, kind, version, namespace, **query)
        return [item for item in listed if isinstance(item, model)]

    def patch(self, live: Live[Object], changes: Manifest) -> None:
        body = changes | {"metadata": changes.get("metadata", {}) | live.pin}
        self._write("PATCH", _path(live.object.ref), body, live.object.ref, live.manifest)

    def delete(self, live: Live[Object], **options: Any) -> None:
        body = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": live.pin, **options}
        self._write("DELETE", _path(live.object.ref), body, live.object.ref, live.manifest)

    def evict(self, live: Live[Object], *, only_try: bool = False) -> None:
        ref = live.object.ref
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": ref.name, "namespace": ref.namespace},
            "deleteOptions": {"preconditions": live.pin},
        }
        send = self._dry_run if only_try else self._write
        send("POST", f"{_path(ref)}/eviction", body, ref, live.manifest)

    def create(self, manifest: Manifest, *, only_try: bool = False) -> None:
        metadata = manifest["metadata"]
        ref = Ref(manifest["kind"], metadata["namespace"], metadata["name"], "", manifest["apiVersion"])
        if only_try:
            self._save(self._dry_run("POST", _collection(ref), manifest, ref, None))
        else:
            self._write("POST", _collection(ref), manifest, ref, None)

    def _write(self, method: str, path: str, body: Manifest, ref: Ref, before: Manifest | None) -> None:
        if self._accepted_paths[-MOST_REPEATS:] == [path] * MOST_REPEATS:
            raise Blocked(f"Something, such as a webhook or an operator, keeps undoing the change to {ref}.")
        tried = self._dry_run(method, path, body, ref, before)
        wrote_before, self._record.wrote = self._record.wrote, True
        self._save(
            msgspec.structs.replace(tried, action="writing", summary=f"{tried.summary}. Sending it for real")
        )

        entry, error = self._send(method, path, body, ref, before, dry_run=False)
        if error is None:
            self._record.accepted = True
            self._accepted_paths.append(path)
        elif 400 <= error.status < 500:
            # Refused outright. After any other failure the write may still have happened.
            self._record.wrote = wrote_before
        self._save(entry)
        _raise(error, before)

    def _dry_run(self, method: str, path: str, body: Manifest, ref: Ref, before: Manifest | None) -> Entry:
        entry, error = self._send(method, path, body, ref, before, dry_run=True)
        if error is not None and self._record.refusal != entry.summary:
            self._record.refusal = entry.summary
            self._save(entry)
        _raise(error, before)
        return entry

    def _send(
        self, method: str, path: str, body: Manifest, ref: Ref, before: Manifest | None, *, dry_run: bool
    ) -> tuple[Entry, ClusterError | None]:
        error: ClusterError | None = None
        try:
            status, reply = self.connection.send(method, path, body, dry_run=dry_run)
            if status >= 300:
                error = self.connection.rejection(status, reply)
        except ClusterError as failure:
            status, error = 0, failure
        answer = str(error or f"HTTP {status}")
        call = Call(method, path, redacted(body), dry_run, status, answer, redacted(before))
        return Entry("call", f"{'Dry run of ' * dry_run}{method} {path}: {answer}", ref, call), error


def with_owners(owners: list[Manifest], write: Callable[[list[Manifest]], None]) -> None:
    """Gives an object owner references that it had before. Under OwnerReferencesPermissionEnforcement,
    `blockOwnerDeletion` takes a right to the finalizers of the owner, which may be of any kind. All that is
    lost without it is that a foreground deletion of the owner does not wait for this object."""
    try:
        write(owners)
    except Rejected as error:
        unblocking = [{k: v for k, v in owner.items() if k != "blockOwnerDeletion"} for owner in owners]
        if error.status != 403 or unblocking == owners:
            raise
        write(unblocking)


def _raise(error: ClusterError | None, before: Manifest | None) -> None:
    if error is None:
        return
    # A patch that names the UID of a replaced object is refused as an attempt to change it.
    replaced = error.status == 422 and "metadata.uid" in error.fields
    if error.status == 409 or replaced or (error.status == 404 and before is not None):
        raise Changed(str(error))
    raise error
