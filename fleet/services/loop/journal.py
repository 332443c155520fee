"""Saves a running plan's progress, as long as this worker has the plan's lease (safety rule 10)."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from fleet.models import AuditEntry, Plan, StepRecord
from fleet.services.approvals import gate
from fleet.services.approvals.checks import Batch
from fleet.services.core import audit, leases, rows
from fleet.services.core.leases import Lease, Terms
from fleet.services.plans import lifecycle
from reconciler.executor import lockstep
from reconciler.executor.context import only_retained
from reconciler.executor.progress import Entry, Progress, Stop

# The lease is short, so that another worker soon resumes a killed worker's plan. A thread renews it during
# long reads.
LEASE = Terms(seconds=15, renew_seconds=3)

_encode = msgspec.json.Encoder().encode


class _Save(NamedTuple):
    """What one call of `Journal.save` has to write."""

    lease: Lease
    fields: dict[str, object]
    records: list[StepRecord]
    entries: list[AuditEntry]


class Journal:
    def __init__(self, plan: Plan, lease: Lease, *, in_batch: bool) -> None:
        self.plan = plan
        self.plan_id = str(plan.pk)
        self.lease = lease
        self.in_batch = in_batch
        self._outline = (b"", 0)
        self._records = {each.index: each.record.encode() for each in plan.step_records.all()}
        self._progress = plan.progress if in_batch else Progress()

    @classmethod
    def claim(cls, *plan_ids: int) -> list["Journal"]:
        """Take the plans' leases and return their journals. A plan that another worker has is left out.

        The turn is counted as broken from the start, because a killed worker cannot report anything. A turn
        that ends normally resets the count.
        """
        turn = {"wake_at": timezone.now(), "broken_turns": F("broken_turns") + 1}
        held = Lease.claim_each(Plan.objects.active(), plan_ids, LEASE, **turn)
        plans = Plan.objects.prefetch_related("cluster", "step_records").in_bulk([each.pk for each in held])
        return [cls(plans[each.pk], each, in_batch=len(held) > 1) for each in held if each.pk in plans]

    def hand_back(self, wait_seconds: float, **fields: object) -> None:
        """Release the lease, and have the plan resumed after this many seconds."""
        self.lease.release(wake_at=timezone.now() + timedelta(seconds=wait_seconds), **fields)

    def save(
        self, progress: Progress, entry: Entry | None = None, steps: Collection[int] | None = None
    ) -> None:
        """Save the progress, and audit the entry if there is one. The plans of a batch share a transaction.

        Only what changed since the last save is written. If `steps` is given, only those steps are compared.
        """
        count = len(progress.steps)
        records = {i: _encode(progress.steps[i]) for i in (range(count) if steps is None else steps)}
        changed = {index: new for index, new in records.items() if new != self._records.get(index, b"{}")}
        encoded = _encode(msgspec.structs.replace(progress, steps=[]))
        fields: dict[str, object] = {}
        if (encoded, count) != self._outline:
            fields["saved_progress"] = rows.plain(encoded) | {"steps": [{}] * count}
            fields["message"] = audit.storable(progress.message)
        if any(progress.steps[index].wrote for index in changed):
            fields["wrote"] = True
        elif entry and entry.action in ("unsent", "call"):
            # A write that was not sent, or was refused, must not exempt the plan from its first checks.
            fields["wrote"] = any(step.wrote for step in progress.steps)
        if entry and entry.action == "step-ended":
            fields["broken_turns"] = 1
        new_rows = [StepRecord(plan=self.plan, index=i, record=new.decode()) for i, new in changed.items()]
        # `lifecycle.finish` audits the plan's end, together with its change of state.
        entries = [self._audited(each) for each in entry.all] if entry and entry.action != "ended" else []
        save = _Save(self.lease, fields, new_rows, entries)
        lockstep.shared("save", _save_each, save, uses_journal=True)
        self._outline, self._progress = (encoded, count), progress
        self._records |= changed

    def _audited(self, entry: Entry) -> AuditEntry:
        return audit.entry(
            None,
            f"plan.{entry.action}",
            entry.summary,
            cluster=self.plan.cluster,
            namespace=self.plan.namespace,
            target=str(entry.target),
            plan_id=self.plan.pk,
            data={"call": entry.call} if entry.call else None,
        )

    def stop_requested(self) -> Stop | None:
        return lockstep.shared("stop", Journal._stops, self, uses_journal=True)

    @staticmethod
    def _stops(journals: list["Journal"]) -> list[Stop | Exception | None]:
        plans, batch = Plan.objects.light().with_grounds([each.plan.pk for each in journals]), Batch()
        return lockstep.separately(lambda each: each._stop(plans.get(each.plan.pk), batch), journals)

    def _stop(self, plan: Plan | None, batch: Batch) -> Stop | None:
        if plan is None:
            return Stop("The plan has been removed with its cluster.")
        plan.content, plan.detail = self.plan.content, self.plan.detail
        found = gate.why_not(plan, gate.Stage.RUNNING, batch=batch)
        # A batch's turn is longer than one plan's, so the checks of its start are made again in the middle.
        if not found and self.in_batch and self._is_between_retain_and_delete():
            plan.saved_progress = rows.plain(_encode(self._progress))
            found = gate.why_not(plan, gate.Stage.RETAINING, batch=batch)
        return Stop(str(found.reasons[0]), stale=found.ends_as == Plan.State.STALE) if found else None

    def _is_between_retain_and_delete(self) -> bool:
        return bool(self._progress.steps) and only_retained(self.plan.detail, self._progress)


def _save_each(saves: list[_Save]) -> Sequence[Exception | None]:
    """Write the saves, and return the error of each, such as LeaseLost, or None.

    If their shared transaction fails, each is tried alone, so that one plan's fault costs no other its save.
    """
    if len(saves) > 1:
        # A transaction that locks several plans takes the gate's lock first, so that no two can deadlock.
        with suppress(Exception):
            with lifecycle.gate_lock():
                _write(saves)
            return [None] * len(saves)
    return lockstep.separately(_save_alone, saves)


def _save_alone(save: _Save) -> None:
    # A transaction that was rolled back may have given them ids, which SQLite hands out again.
    for row in save.records:
        row.pk = None
    with transaction.atomic():
        _write([save])


def _write(saves: Sequence[_Save]) -> None:
    alike: dict[bytes, list[_Save]] = defaultdict(list)
    for save in saves:
        alike[_encode(save.fields)].append(save)
    for group in alike.values():
        leases.hold_all([each.lease for each in group], **group[0].fields)
    rows.upsert(StepRecord, [row for each in saves for row in each.records], ["plan", "index"], ["record"])
    audit.record_many(entry for each in saves for entry in each.entries)
