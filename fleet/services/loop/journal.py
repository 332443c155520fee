"""A worker's lease on a plan, and the journal that it keeps under that lease (safety rule 10)."""

from collections.abc import Collection
from datetime import timedelta

import msgspec
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from fleet.models import Plan, StepRecord
from fleet.services.approvals import gate
from fleet.services.core import audit, rows
from fleet.services.core.leases import Lease, Terms
from reconciler.executor.progress import Entry, Progress, Stop

# Short, so that a killed worker's plan is soon taken up. A thread renews it through long reads.
LEASE = Terms(seconds=15, renew_seconds=3)

_encode = msgspec.json.Encoder().encode


class Journal:
    def __init__(self, plan: Plan, lease: Lease) -> None:
        self.plan = plan
        self.plan_id = str(plan.pk)
        self.lease = lease
        self._outline = (b"", 0)
        self._records = {
            index: text.encode() for index, text in plan.step_records.values_list("index", "record")
        }

    @classmethod
    def claim(cls, plan_id: int) -> "Journal | None":
        """Take the plan's lease and return its journal, or None if another worker has it.

        The turn counts as broken until it is handed back, since a killed worker reports nothing.
        """
        turn = {"wake_at": timezone.now(), "broken_turns": F("broken_turns") + 1}
        lease = Lease.claim(Plan.objects.active(), plan_id, LEASE, **turn)
        return cls(Plan.objects.select_related("cluster").get(pk=plan_id), lease) if lease else None

    def hand_back(self, wait_seconds: float, **fields: object) -> None:
        self.lease.release(wake_at=timezone.now() + timedelta(seconds=wait_seconds), **fields)

    def save(
        self, progress: Progress, entry: Entry | None = None, steps: Collection[int] | None = None
    ) -> None:
        """Writes only what differs from the last save. Given `steps`, it looks at no others."""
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
        if entry and entry.action == "step-ended":
            fields["broken_turns"] = 1
        with transaction.atomic():
            self.lease.hold(**fields)
            new_rows = [
                StepRecord(plan=self.plan, index=i, record=new.decode()) for i, new in changed.items()
            ]
            rows.upsert(StepRecord, new_rows, ["plan", "index"], ["record"])
            # The plan's end is recorded together with its change of state.
            if entry and entry.action != "ended":
                audit.record_many(
                    audit.entry(
                        None,
                        f"plan.{each.action}",
                        each.summary,
                        cluster=self.plan.cluster,
                        namespace=self.plan.namespace,
                        target=str(each.target),
                        plan_id=self.plan.pk,
                        data={"call": each.call} if each.call else None,
                    )
                    for each in entry.all
                )
        self._outline = (encoded, count)
        self._records |= changed

    def stop_requested(self) -> Stop | None:
        plan = Plan.objects.light().select_related("cluster").get(pk=self.plan.pk)
        found = gate.why_not(plan, gate.Stage.RUNNING)
        return Stop(str(found.reasons[0])) if found else None
