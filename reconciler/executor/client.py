"""Sends the executor's writes.

Every write is recorded in the journal before it is sent, and all but an Event are first dry-run. A write to
an existing object is "pinned": it names the UID and resourceVersion that were read, so it fails if the object
has changed.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import msgspec

from reconciler.executor.manifests import Manifest, redacted
from reconciler.executor.progress import Call, Entry, StepProgress
from reconciler.executor.reader import Live, Reader, collection_of, path_of
from reconciler.executor.signals import Blocked, Changed
from reconciler.model.meta import Object, Ref
from reconciler.sources.connection import Connection, at_once
from reconciler.sources.errors import ClusterError, Rejected

# No step needs more accepted writes in a row to one object, unless something is undoing them.
MOST_REPEATS = 3
# The most writes in one wave. The journal is saved once before each wave, and once with its answers.
WAVE = 250
# How long a destructive write may wait for the journal after its guards and its dry run. A step's limit
# doubles each time that it is passed, so that a database which is always slow does not stop the plan.
GUARDS_SERVE_SECONDS = 2.0
GUARDS_SERVE_AT_MOST_SECONDS = 30.0


class Write(NamedTuple):
    """A request that creates one object, or changes one provided that it is still as it was read."""

    method: str
    path: str
    body: Manifest
    target: Ref
    before: Manifest | None

    @property
    def destroys(self) -> bool:
        """Whether it deletes or evicts an object, or lets a PV's disk be wiped."""
        policy = self.body.get("spec", {}).get("persistentVolumeReclaimPolicy")
        return self.method == "DELETE" or self.body.get("kind") == "Eviction" or policy == "Delete"

    @classmethod
    def patch(cls, live: Live[Object], changes: Manifest) -> Self:
        body = changes | {"metadata": changes.get("metadata", {}) | live.pin}
        return cls("PATCH", path_of(live.object.ref), body, live.object.ref, live.manifest)

    @classmethod
    def delete(cls, live: Live[Object], **options: Any) -> Self:
        body = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": live.pin, **options}
        return cls("DELETE", path_of(live.object.ref), body, live.object.ref, live.manifest)

    @classmethod
    def evict(cls, live: Live[Object]) -> Self:
        ref = live.object.ref
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": ref.name, "namespace": ref.namespace},
            "deleteOptions": {"preconditions": live.pin},
        }
        return cls("POST", f"{path_of(ref)}/eviction", body, ref, live.manifest)

    @classmethod
    def create(cls, manifest: Manifest) -> Self:
        metadata = manifest["metadata"]
        ref = Ref(
            manifest["kind"], metadata.get("namespace", ""), metadata["name"], "", manifest["apiVersion"]
        )
        return cls("POST", collection_of(ref), manifest, ref, None)


class _Answer(NamedTuple):
    write: Write
    entry: Entry
    error: ClusterError | None
    reply: bytes = b""

    @property
    def lost_a_race(self) -> bool:
        """Return whether the write failed as the object was changed, created or deleted since the read."""
        status, fields = (self.error.status, self.error.fields) if self.error else (200, ())
        # If the object was recreated, a patch with the old UID is refused as an attempt to change the UID.
        replaced = status == 422 and "metadata.uid" in fields
        return status == 409 or replaced or (status == 404 and self.write.before is not None)


class _Guarded(NamedTuple):
    stop_if_asked: Callable[[], None]
    irreversible: bool


class Client(Reader):
    """Reads and writes for one step. `save` stores the step's record together with an audit entry."""

    def __init__(self, connection: Connection, record: StepProgress, save: Callable[[Entry], None]) -> None:
        super().__init__(connection)
        self._record = record
        self._save = save
        # For each call of `write_all`, the (path, name) of each write that the server accepted.
        self._accepted: list[set[tuple[str, str]]] = []
        self._guarded: _Guarded | None = None
        # Seconds spent waiting for the journal since the present writes were asked for.
        self._waited = 0.0

    @contextmanager
    def on_fresh_guards(self, stop_if_asked: Callable[[], None], *, irreversible: bool) -> Iterator[None]:
        """Within the block, send a destructive write only if its guards are recent, or else raise Changed.

        A write is pinned to its own object, but its guards also read others, such as a PVC's PV and pods. The
        save before it may wait for a lock for any length of time. `stop_if_asked` is called after the dry
        run. With `irreversible`, every write counts as destructive, as a scale-down's patch must.
        """
        self._guarded = _Guarded(stop_if_asked, irreversible)
        try:
            yield
        finally:
            self._guarded = None

    def patch(self, live: Live[Object], changes: Manifest) -> None:
        self.write_all([Write.patch(live, changes)])

    def delete(self, live: Live[Object], **options: Any) -> None:
        self.write_all([Write.delete(live, **options)])

    def evict(self, live: Live[Object]) -> None:
        self.write_all([Write.evict(live)])

    def create(self, manifest: Manifest) -> None:
        self.write_all([Write.create(manifest)])

    def announce(self, event: Manifest) -> None:
        """Create an Event. It changes nothing, so it is the one write that has no dry run."""
        write = Write.create(event)
        entry = Entry("call", f"{write.method} {write.path} needs no dry run", write.target, _call_of(write))
        _raise_worst(self._send_wave([_Answer(write, entry, None)]))

    def try_all(self, writes: Sequence[Write]) -> None:
        """Dry-run the writes, and raise if any is refused."""
        _raise_worst(self._dry_run(writes))

    def write_all(self, writes: Sequence[Write]) -> None:
        """Send writes that do not depend on one another, several at a time.

        If any dry run is refused, nothing is sent. A write whose object has changed is skipped, and Changed
        is raised once the others are done.
        """
        recent, self._waited = self._accepted[-MOST_REPEATS:], 0.0
        for write in writes if len(recent) == MOST_REPEATS else ():
            if all((write.path, write.target.name) in each for each in recent):
                raise Blocked(
                    "Something, such as a webhook or an operator, keeps undoing the change to "
                    f"{write.target}."
                )
        tried = self._dry_run(writes)
        _raise_worst([each for each in tried if not each.lost_a_race])
        ready, answers = [each for each in tried if each.error is None], list[_Answer]()
        for start in range(0, len(ready), WAVE):
            answers += self._send_wave(ready[start : start + WAVE])
            if any(each.error and not each.lost_a_race for each in answers):
                break
        if accepted := {(each.write.path, each.write.target.name) for each in answers if each.error is None}:
            self._accepted.append(accepted)
        _raise_worst([*answers, *tried])

    def write_each(self, writes: Sequence[Write]) -> dict[Ref, bytes | ClusterError | Changed]:
        """Send, as one wave, each write whose dry run passes. Return each reply or error, by target.

        A refused dry run is not journalled, since it changes nothing and would be logged again at every try.
        """
        tried, self._waited = at_once(self._try, writes), 0.0
        ready = [each for each in tried if each.error is None]
        return {
            each.write.target: Changed(str(each.error)) if each.lost_a_race else each.error or each.reply
            for each in (*tried, *(self._send_wave(ready) if ready else ()))
        }

    def _send_wave(self, tried: Sequence[_Answer]) -> Sequence[_Answer]:
        guarded = self._guarded
        if guarded and (guarded.irreversible or any(each.write.destroys for each in tried)):
            with self._waiting():
                guarded.stop_if_asked()
        else:
            guarded = None
        wrote_before, self._record.wrote = self._record.wrote, True
        self._save_all(
            msgspec.structs.replace(entry, action="writing", summary=f"{entry.summary}. Sending it for real")
            for entry in (each.entry for each in tried)
        )
        limit = min(GUARDS_SERVE_SECONDS * 2**self._record.unsent, GUARDS_SERVE_AT_MOST_SECONDS)
        if guarded and self._waited > limit:
            self._record.wrote = wrote_before
            self._record.unsent += 1
            why = f"The database took {self._waited:.1f} s, so the safety checks are made again first."
            self._save_all(
                Entry("unsent", f"{write.method} {write.path} was not sent. {why}", write.target)
                for write in (each.write for each in tried)
            )
            raise Changed(why)
        answers = at_once(self._send, tried)
        if any(each.error is None for each in answers):
            self._record.accepted = True
        elif all(each.error and 400 <= each.error.status < 500 for each in answers):
            # All were refused outright, so nothing was written. After any other failure, something may have
            # been.
            self._record.wrote = wrote_before
        self._save_all(each.entry for each in answers)
        return answers

    def _dry_run(self, writes: Sequence[Write]) -> Sequence[_Answer]:
        tried = at_once(self._try, writes)
        refused = _worst(tried)
        if refused and self._record.refusal != refused.entry.summary:
            self._record.refusal = refused.entry.summary
            self._save_all([refused.entry])
        return tried

    def _save_all(self, entries: Iterable[Entry]) -> None:
        first, *others = entries
        with self._waiting():
            self._save(msgspec.structs.replace(first, others=tuple(others)))

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        """Count the block's time towards the age of the guards."""
        since = time.monotonic()
        yield
        self._waited += time.monotonic() - since

    def _try(self, write: Write) -> _Answer:
        return self._request(write, msgspec.structs.replace(_call_of(write), dry_run=True))

    def _send(self, tried: _Answer) -> _Answer:
        assert tried.entry.call is not None
        return self._request(tried.write, msgspec.structs.replace(tried.entry.call, dry_run=False))

    def _request(self, write: Write, call: Call) -> _Answer:
        error: ClusterError | None = None
        reply = b""
        try:
            call.status, reply = self.connection.send(
                write.method, write.path, write.body, dry_run=call.dry_run
            )
            if call.status >= 300:
                error = self.connection.rejection(call.status, reply)
        except ClusterError as failure:
            call.status, error = 0, failure
        call.answer = str(error or f"HTTP {call.status}")
        summary = f"{'Dry run of ' * call.dry_run}{write.method} {write.path}: {call.answer}"
        return _Answer(write, Entry("call", summary, write.target, call), error, reply)


def with_owners(owners: list[Manifest], write: Callable[[list[Manifest]], None]) -> None:
    """Call `write` to give an object back its former owner references.

    If that is forbidden, try again without `blockOwnerDeletion`. Under OwnerReferencesPermissionEnforcement,
    that field needs a right to the finalizers of the owner, which may be of any kind. Without the field, the
    only difference is that a foreground deletion of the owner does not wait for this object.
    """
    try:
        write(owners)
    except Rejected as error:
        unblocking = [{k: v for k, v in owner.items() if k != "blockOwnerDeletion"} for owner in owners]
        if error.status != 403 or unblocking == owners:
            raise
        write(unblocking)


def _call_of(write: Write) -> Call:
    return Call(write.method, write.path, redacted(write.body), False, 0, "", redacted(write.before))


def _worst(answers: Iterable[_Answer]) -> _Answer | None:
    """Return the most serious failure, or None: a refusal, else a temporary failure, else a conflict."""
    failures = [(each.lost_a_race, each.error.passing, each) for each in answers if each.error]
    return min(failures, key=lambda each: each[:2])[2] if failures else None


def _raise_worst(answers: Iterable[_Answer]) -> None:
    if (worst := _worst(answers)) and worst.error:
        raise Changed(str(worst.error)) if worst.lost_a_race else worst.error
