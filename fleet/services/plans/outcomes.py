"""Records what a successful plan achieved. Only the effects that were seen in the cluster count.

For example, a plan purges a 20 GiB PV and ends while the PV still exists. The plan has then freed 0 bytes. If
a read within the next day shows that the PV has gone, `catch_up` adds the 20 GiB.
"""

import msgspec
from django.utils import timezone

from fleet.models import Cluster, Plan
from fleet.services.core import audit, rows
from fleet.services.inventory import ledger
from fleet.services.plans import lifecycle, sizes
from fleet.services.plans.unblocking import WATCHED_FOR, still_down
from reconciler.executor.outcome import describe_unseen, unseen_in
from reconciler.executor.progress import Progress
from reconciler.model.meta import Ref
from reconciler.model.snapshot import Snapshot
from reconciler.planner.plan import Change
from reconciler.planner.wording import describe_effects
from reconciler.steps import DropVolume


def credit(plan: Plan, progress: Progress) -> None:
    """Record what the plan freed, and set its totals. The caller saves it in the same transaction."""
    unseen, effects = {effect.object for effect in progress.unseen}, plan.detail.effects
    ledger.plan_succeeded(plan, unseen | _spared(plan, progress))
    plan.quarantined_bytes = sizes.bytes_of(effects, Change.VOLUME_QUARANTINED, but=unseen)


def awaited(plan: Plan) -> bool:
    """Return whether a later read may still add to the plan's totals."""
    if plan.state != Plan.State.SUCCEEDED or plan.finished_at is None:
        return False
    return timezone.now() - plan.finished_at < WATCHED_FOR and bool(plan.progress.unseen or still_down(plan))


def catch_up(cluster: Cluster, snapshot: Snapshot) -> None:
    """Credit recently finished plans with the predicted effects that this read shows for the first time."""
    recent = Plan.objects.filter(
        cluster=cluster,
        identity=cluster.identity,
        state=Plan.State.SUCCEEDED,
        finished_at__gt=timezone.now() - WATCHED_FOR,
        saved_progress__unseen__0__isnull=False,
    )
    for plan in recent:
        progress = plan.progress
        spared, still = _spared(plan, progress), set(unseen_in(snapshot, progress.unseen))
        seen = [each for each in progress.unseen if each not in still and each.object not in spared]
        if not seen:
            continue
        progress.unseen = sorted(set(progress.unseen).difference(seen))
        plan.saved_progress["unseen"] = rows.plain(msgspec.json.encode(progress.unseen))
        plan.message = audit.storable(describe_unseen(plan.detail, progress.unseen)) or plan.summary
        more = f" And {len(seen) - 5:,} more." if len(seen) > 5 else ""
        with lifecycle.gate_lock():
            # The ledger counts each PV once, so this credits only the new ones.
            freed_before = plan.freed_bytes
            credit(plan, progress)
            plan.freed_bytes += freed_before
            totals = ["freed_bytes", "quarantined_bytes"]
            plan.save(update_fields=["saved_progress", "message", *totals])
            text = f"Seen after the plan ended: {' '.join(describe_effects(plan.detail, seen[:5]))}{more}"
            lifecycle.record(None, plan, "observed", text, effects=seen)


def _spared(plan: Plan, progress: Progress) -> set[Ref]:
    """Return the PVs that the plan was allowed to destroy and did not."""
    records = zip(plan.detail.steps, progress.steps, strict=False)
    idle = (step for step, record in records if record.state == "done" and not record.wrote)
    return {step.target for step in idle if isinstance(step, DropVolume)}
