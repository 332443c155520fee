"""Combines the results for a change's objects, or for several clusters, into one verdict and headline."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from reconciler.model import kinds
from reconciler.model.phrases import count, listed
from reconciler.model.quantity import format_bytes
from reconciler.planner.previews.check.shapes import Check, ObjectChange, Verdict
from reconciler.planner.previews.losses import DeletedClaim, destroyed_bytes

# Worst first.
EXIT_CODES: dict[Verdict, int] = {"destroys": 1, "unknown": 2, "safe": 0}


def added_up(found: Iterable[ObjectChange], unchanged: int, notes: Iterable[str]) -> Check:
    order = list(EXIT_CODES)
    changes = sorted(
        (replace(each, summary=each.summary or _describe(each)) for each in found),
        key=lambda each: (order.index(each.verdict), not each.claims, not each.is_notable, each.title),
    )
    verdict = changes[0].verdict if changes else "safe"
    losses = [loss for each in changes if each.kind != kinds.VOLUME.name for loss in each.claims]
    judged = [each for each in changes if not each.accepted]
    costly = list({(each.cluster, loss.claim): loss for each in judged for loss in each.costly}.values())
    return Check(
        verdict=verdict,
        exit_code=EXIT_CODES[verdict],
        summary=_summary(verdict, changes, costly),
        deleted_claims=tuple(sorted({loss.claim for loss in losses if loss.deleted})),
        uncertain_claims=tuple(sorted({loss.claim for loss in losses if loss.uncertain})),
        destroyed_bytes=destroyed_bytes(costly),
        changes=tuple(changes),
        unchanged=unchanged,
        notes=tuple(dict.fromkeys(notes)),
    )


def combined(checks: Mapping[str, Check], notes: Iterable[str] = ()) -> Check:
    """Return one check for those of several clusters, which are given by name."""
    changes = (
        replace(each, cluster=name if len(checks) > 1 else "")
        for name, check in checks.items()
        for each in check.changes
    )
    own = (note for check in checks.values() for note in check.notes)
    return added_up(changes, sum(check.unchanged for check in checks.values()), (*own, *notes))


def _amount(losses: Iterable[DeletedClaim]) -> str:
    every = list(losses)
    return f"{format_bytes(sum(loss.bytes for loss in every))} of data in {count(len(every), 'PVC')}"


def _describe(change: ObjectChange) -> str:
    pods = {
        "removes {}": change.removed_pods,
        "recreates {}": change.recreated_pods,
        "updates {} in place": change.updated_pods,
    }
    parts = [form.format(count(len(names), "pod")) for form, names in pods.items() if names]
    if deleted := [loss for loss in change.claims if loss.deleted]:
        parts.append(f"deletes {count(len(deleted), 'PVC')} ({format_bytes(sum(e.bytes for e in deleted))})")
    elif change.claims:
        parts.append(f"may delete {count(len(change.claims), 'PVC')}")
    opening = {
        "created": "The object is new. ",
        "deleted": "The object is deleted. ",
        "replaced": "The object is deleted and recreated. ",
    }
    stake = f" At stake: {_amount(change.at_stake)}." if change.at_stake else ""
    stake += " The pods start with empty PVCs." * change.starts_empty
    if parts:
        told = " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
        return f"{opening.get(change.action, '')}This {told}.{stake}"
    quiet = "The effect of this change is not known." if change.doubts else "No pod or PVC is deleted."
    return opening.get(change.action, quiet).strip() + stake


def _summary(verdict: Verdict, changes: list[ObjectChange], costly: list[DeletedClaim]) -> str:
    unsure = [each for each in changes if each.doubts and not each.accepted]
    if verdict == "destroys":
        sure = [loss for loss in costly if loss.deleted and loss.data == "destroyed"]
        more = ", and maybe more" if unsure or any(loss.data == "unknown" for loss in costly if sure) else ""
        return f"This change {'destroys' if sure else 'may destroy'} {_amount(sure or costly)}{more}."
    if verdict == "unknown":
        stakes = {(each.cluster, loss.claim): loss for each in unsure for loss in each.at_stake}
        what = _amount(stakes.values()) if stakes else "data"
        return (
            f"Cannot tell whether this change destroys {what}, because of "
            f"{listed((e.title for e in unsure), 2)}."
        )
    accepted = " beyond what its manifests accept" * any(each.costly or each.doubts for each in changes)
    if empty := [each.title for each in changes if each.starts_empty and not each.accepted]:
        return (
            f"This change destroys no data{accepted}, but it leaves pods running on empty PVCs, because of "
            f"{listed(empty, 2)}. See the safer change."
        )
    return f"This change destroys no data{accepted}." if changes else "This change puts no data at stake."
