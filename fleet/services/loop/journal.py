"""Saves a running plan's progress, as long as this worker has the plan's lease (safety rule 10)."""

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

# The lease is short, so that another worker soon resumes a killed worker's plan. A thread renews it during
# long reads.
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
        """Take the plan's lease and return its journal, or None if another worker has the lease.

        The turn is counted as broken from the start, because a killed worker cannot report anything. A turn
        that ends normally resets the count.
        """
        turn = {"wake_at": timezone.now(), "broken_turns": F("broken_turns") + 1}
        lease = Lease.claim(Plan.objects.active(), plan_id, LEASE, **turn)
        return cls(Plan.objects.select_related("cluster").get(pk=plan_id), lease) if lease else None

    def hand_back(self, wait_seconds: float, **fields: object) -> None:
        """Release the lease, and have the plan resumed after this many seconds."""
        self.lease.release(wake_at=timezone.now() + timedelta(seconds=wait_seconds), **fields)

    def save(
        self, progress: Progress, entry: Entry | None = None, steps: Collection[int] | None = None
    ) -> None:
        """Save the progress, and audit the entry if there is one.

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
        if entry and entry.action == "step-ended":
            fields["broken_turns"] = 1
        with transaction.atomic():
            self.lease.hold(**fields)
            new_rows = [
                StepRecord(plan=self.plan, index=i, record=new.decode()) for i, new in changed.items()
            ]
            rows.upsert(StepRecord, new_rows, ["plan", "index"], ["record"])
            # `lifecycle.finish` audits the plan's end, together with its change of state.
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
