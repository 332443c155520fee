"""Carries out many Retain steps at once, reading their objects in bulk and sending their writes in parallel.

Each step keeps its own guard, record and audit entries. A step that is not completed here is then run alone
in the usual way, which is also how it reports that it must wait or stop.
"""

import contextlib
from collections.abc import Callable, Collection, Iterable
from datetime import datetime

from msgspec.structs import replace

from reconciler.executor.client import Client
from reconciler.executor.handlers.volumes import RetainVolume
from reconciler.executor.progress import Entry, StepProgress
from reconciler.executor.reader import Live
from reconciler.executor.signals import Blocked, Changed
from reconciler.model.storage import Claim, Volume
from reconciler.sources.errors import ClusterError

# For fewer steps than this, the lists would cost more than they save.
FEWEST_TOGETHER = 20

# Saves progress, given an audit entry and the indexes of the steps whose records have changed.
Save = Callable[[Entry, Collection[int]], None]


def retain_together(handlers: dict[int, RetainVolume], save: Save, now: Callable[[], datetime]) -> None:
    """Carry out the Retain steps in `handlers`, keyed by step index. Their PVCs must share a namespace."""
    indexes = {handler.step.target: index for index, handler in handlers.items()}
    wrote_before = {index: handler.record.wrote for index, handler in handlers.items()}

    def save_writes(entry: Entry) -> None:
        for each in entry.all:
            index, call = indexes[each.target], each.call
            record = handlers[index].record
            if each.action == "writing":
                record.state, record.wrote = "running", True
                record.started_at = record.moved_at = now()
            elif call and not call.dry_run:
                record.accepted |= 200 <= call.status < 300
                # After any failure but a refusal, the write may still have happened.
                record.wrote = wrote_before[index] if 400 <= call.status < 500 else True
        save(entry, [indexes[each.target] for each in entry.all])

    client = Client(next(iter(handlers.values())).client.connection, StepProgress(), save_writes)
    with contextlib.suppress(Changed, ClusterError):
        claims = client.each_named((handler.step.claim for handler in handlers.values()), Claim)
        writes = []
        for handler, volume in _with_volumes(client, handlers.values()):
            claim = claims.get(handler.step.claim.name)
            if claim and claim.object.uid == handler.step.claim.uid and not handler.ending(volume.object):
                with contextlib.suppress(Blocked):
                    writes.append(handler.write_for(claim, volume))
        with contextlib.suppress(Changed):
            client.write_all(writes)
        ended = []
        for handler, volume in _with_volumes(client, handlers.values()):
            if note := handler.ending(volume.object):
                record = handler.record
                record.state, record.note, record.finished_at, record.moved_at = "done", note, now(), None
                ended.append(Entry("step-ended", f"{handler.step.describe()} {note}", handler.step.target))
        if ended:
            save(replace(ended[0], others=tuple(ended[1:])), [indexes[each.target] for each in ended])


def _with_volumes(
    client: Client, handlers: Collection[RetainVolume]
) -> Iterable[tuple[RetainVolume, Live[Volume]]]:
    volumes = client.each_named((handler.step.target for handler in handlers), Volume)
    for handler in handlers:
        if (live := volumes.get(handler.step.target.name)) and live.object.uid == handler.step.target.uid:
            yield handler, live
