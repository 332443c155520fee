"""Works out which plans and standing authorities stop when a person loses a role or a route is removed."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import Q

from fleet.models import Notification, Plan, Role, Route, StandingAuthority, StandingPurge, Urgency, User
from fleet.services.core import access
from fleet.services.plans import lifecycle
from reconciler.model.phrases import count, when


class Unconfirmed(Exception):
    """A change was rolled back, because it would stop work and the requester has not confirmed that."""

    def __init__(self, stops: list[str]) -> None:
        self.stops = stops


@contextmanager
def of_person(person: User, *, confirmed: bool) -> Iterator[list[str]]:
    """Wrap a change to a person's roles, and yield a list that then gets a sentence per thing stopped.

    Unless `confirmed`, a change that stops anything is rolled back and raises Unconfirmed. The change is
    really made first, because that shows whether another of their roles still covers the work.
    """
    stops: list[str] = []
    with lifecycle.gate_lock():
        before = _resting_on(person)
        yield stops
        after = _resting_on(person)
        stops += [sentence for key, sentence in before.items() if key not in after]
        if stops and not confirmed:
            raise Unconfirmed(stops)


def of_route(route: Route) -> list[str]:
    """Return a sentence for each thing that removing the route would stop."""
    stops = []
    if not Route.objects.filter(destination=route.destination).exclude(pk=route.pk).exists():
        unsent = Notification.objects.filter(destination=route.destination)
        waiting = Plan.objects.scheduled().filter(pk__in=unsent.values("announces"))
        stops += [
            f"{_dated(plan)} will not run, because its notification has not reached this route."
            for plan in waiting.light().select_related("cluster")
        ]
        if number := unsent.count():
            stops.append(
                f"The route will miss {count(number, 'notification')} that it has not been sent yet."
            )
    if route.urgency <= Urgency.WARNING:
        purges = StandingPurge.objects.filter(voided_at=None).select_related("cluster")
        stops += [
            f"The standing purge of {each} in {each.cluster} is no longer announced here. "
            "It leaves to a person any PV that no other route hears of."
            for each in purges
            if route.cluster_labels.items() <= each.cluster.labels.items()
        ]
    return stops


def _resting_on(person: User) -> dict[tuple[str, int], str]:
    """Return the work that depends on this person's roles, each with what happens if they lose them."""
    person = User.objects.prefetch_related("grants").get(pk=person.pk)
    found = {}
    approved = Plan.objects.unfinished().filter(approved_by=person, standing=None, wrote=False)
    for plan in approved.select_related("cluster").order_by("pk"):
        if all(access.can(person, Role.APPROVER, plan.cluster, each) for each in plan.namespaces):
            found["plan", plan.pk] = f"{_dated(plan)} will not run unless someone else plans it again."
    given = StandingAuthority.objects.filter(Q(approver=person) | Q(confirmed_by=person), voided_at=None)
    for each in given.select_related("cluster").order_by("pk"):
        subject = f"The {each.noun} of {each} in {each.cluster}"
        if each.approver_id == person.pk:
            found["standing", each.pk] = f"{subject} will end permanently."
        elif each.cluster.policy.second_person:
            found["standing", each.pk] = f"{subject} will wait until another admin confirms it."
    return found


def _dated(plan: Plan) -> str:
    date = f", scheduled for {when(plan.due_at)}" if plan.due_at else ""
    return f"Plan {plan.pk} ({plan.name} in {plan.cluster}{date})"
