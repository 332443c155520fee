"""Finds one object's history in the audit log."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from fleet import search_index
from fleet.models import AuditEntry, AuditMention


def of_object(entries: QuerySet[AuditEntry], given: str) -> QuerySet[AuditEntry]:
    """Return the entries about the object named NAMESPACE/NAME, or NAME in any namespace or none.

    For a plan that touched the object, this includes the proposal, the decisions, the end and the steps on
    this object, but not the steps on other objects.
    """
    namespace, _, name = given.rpartition("/")
    everything = AuditEntry.objects.order_by()
    mentions = _mentions(given)
    # A target reads `Kind NAMESPACE/NAME` or `Kind NAME`. Ignore case, as only that comparison has an index.
    targeted = Q(target__iendswith=f" {given}")
    if not namespace:
        targeted |= Q(target__iendswith=f"/{name}", target__contains=" ")
    same_step = mentions.filter(plan_id=OuterRef("plan_id"), via=OuterRef("target"))
    ids = mentions.values("entry_id").union(
        search_index.narrowed(everything, [name]).filter(targeted).values("pk"),
        everything.filter(Exists(same_step), plan_id__in=mentions.values("plan_id")).values("pk"),
    )
    return entries.filter(pk__in=ids)


def is_mentioned(entries: QuerySet[AuditEntry], given: str) -> bool:
    """Return whether any of these entries mentions the object, going by the index of mentions alone."""
    return entries.filter(pk__in=_mentions(given).values("entry_id")).exists()


def _mentions(given: str) -> QuerySet[AuditMention]:
    namespace, _, name = given.rpartition("/")
    mentions = AuditMention.objects.filter(name=name)
    return mentions.filter(namespace=namespace) if namespace else mentions
