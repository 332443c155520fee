"""Several findings at once: tick them, read their plans on one page, and approve those together."""

from collections import Counter
from collections.abc import Sequence

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.text import Truncator
from django.views.decorators.http import require_POST, require_safe

from fleet.models import Finding, Plan, QuarantinedVolume
from fleet.services.approvals import dated, decisions, gate, snoozes
from fleet.services.core import access
from fleet.services.core.errors import Refused, ServiceError
from fleet.services.plans import drafts, proposals
from fleet.services.plans.batch import Outcome, Subject
from fleet.web.common import id_runs, listing
from fleet.web.common.forms import checked
from fleet.web.common.request import Request
from fleet.web.findings import SNOOZE, DismissForm, visible
from fleet.web.plans import DateForm, RejectForm
from fleet.web.plans import visible as visible_plans
from reconciler.model.phrases import count, when
from reconciler.planner.catalog import traits_of
from reconciler.planner.wording import irreversible

REFUSALS_SHOWN = 5


@require_POST
def act_on_findings(request: Request) -> HttpResponse:
    chosen = listing.picked(request.POST, "finding", visible(request))
    if not chosen:
        raise Refused("page-outdated", "Those findings are gone. Reload the page.")
    if request.POST.get("do") in ("snooze", "dismiss"):
        return _quiet(request, chosen, dismiss=request.POST["do"] == "dismiss")
    fixes, outcomes = _choose_remedies(chosen)
    return to_review(request, outcomes + proposals.propose_many(request.user, fixes, queued=False))


def to_review(request: Request, outcomes: Sequence[Outcome]) -> HttpResponse:
    proposed = [outcome.plan for outcome in outcomes if outcome.plan]
    if not proposed:
        raise Refused("all-refused", *_refusals(outcomes))
    for reason in _refusals(outcomes):
        messages.warning(request, f"No plan for {reason}")
    return redirect(_review_url(request, proposed))


@require_POST
def choose_plans(request: Request) -> HttpResponse:
    """Send the ticked plans to their review. A GET of a thousand ticks would be too long for a URL."""
    if chosen := listing.picked(request.POST, "plan", visible_plans(request).light()):
        return redirect(_review_url(request, chosen))
    raise Refused("page-outdated", "Those plans are gone. Reload the page.")


def _under_review(request: Request) -> list[Plan]:
    rows = visible_plans(request).light().select_related("finding")
    if "plans" not in request.GET:
        return listing.picked(request.GET, "plan", rows)
    ids = dict.fromkeys(id_runs.read(request.session, request.GET["plans"]))
    return listing.among(rows, [pk for pk in ids if str(pk) != request.GET.get("without")])


@require_safe
def review_plans(request: Request) -> HttpResponse:
    chosen = _under_review(request)
    proposed = [plan for plan in chosen if plan.state == Plan.State.PROPOSED]
    contents = dict(Plan.objects.filter(pk__in=[plan.pk for plan in proposed]).values_list("pk", "content"))
    for plan in proposed:
        plan.content = contents[plan.pk]
        if plan.finding:
            plan.finding.cluster = plan.cluster
    obstacles = dict(zip(proposed, gate.obstacles_in_turn(request.user, proposed), strict=True))
    rows = [
        (plan, obstacles[plan], irreversible(plan.detail)) if plan in obstacles else (plan, [], [])
        for plan in chosen
    ]
    ready = {plan for plan in proposed if not obstacles[plan] and not plan.outdated}
    user = request.user
    context = {
        "rows": rows,
        "runs": id_runs.write(request.session, (plan.pk for plan in chosen)),
        "ready": ready,
        "to_queue": [p for p in proposed if p.shown_state == "preview" and p.requested_by_id == user.pk],
        "to_reject": [
            p for p in proposed if access.can(user, decisions.role_to_stop(user, p), p.cluster, p.namespace)
        ],
        "date_form": DateForm() if all(map(dated.may_be_dated, ready)) else None,
        "states": Counter(plan.shown_state for plan in chosen).most_common(),
        "quarantined_bytes": sum(plan.quarantined_bytes for plan in ready),
        "freed_bytes": sum(plan.freed_bytes for plan in ready),
        "seconds": 0 if all(plan.finished for plan in chosen) else max(3, len(chosen) // 50),
    }
    return render(request, "plans/review.html", context)


@require_POST
def approve_plans(request: Request) -> HttpResponse:
    rows = visible_plans(request)
    ticked = listing.picked(request.POST, "approve", rows)
    posted = request.POST
    approvals = [(p, posted.get(f"digest-{p.pk}", ""), posted.get(f"confirm-{p.pk}", "")) for p in ticked]
    if posted.get("do") != "schedule" and not posted.get("due_at"):
        return _report(request, decisions.approve_many(request.user, approvals), "approved")
    due_at = checked(DateForm(posted))["due_at"]
    outcomes = dated.schedule_many(request.user, [each[:2] for each in approvals], due_at)
    return _report(request, outcomes, "scheduled", f" for {when(due_at)}. Nothing changes until then")


@require_POST
def queue_plans(request: Request) -> HttpResponse:
    outcomes = []
    for plan in listing.picked(request.POST, "chosen", visible_plans(request).light()):
        try:
            outcomes.append(Outcome(plan, drafts.queue(request.user, plan)))
        except ServiceError as error:
            outcomes.append(Outcome(plan, refusal=error))
    return _report(request, outcomes, "proposed")


@require_POST
def reject_plans(request: Request) -> HttpResponse:
    chosen = listing.picked(request.POST, "chosen", visible_plans(request).light())
    reason = checked(RejectForm(request.POST))["reason"]
    return _report(request, decisions.reject_many(request.user, chosen, reason), "rejected")


def _report(request: Request, outcomes: Sequence[Outcome], done: str, detail: str = "") -> HttpResponse:
    passed = sum(not outcome.reasons for outcome in outcomes)
    if not passed:
        raise Refused("all-refused", f"No plan was {done}.", *_refusals(outcomes))
    messages.success(request, f"{done.capitalize()} {count(passed, 'plan')}{detail}.")
    for reason in _refusals(outcomes):
        messages.warning(request, f"Not {done}: {reason}")
    if "plan" not in request.POST:
        return redirect("plan", outcomes[0].subject.pk)
    return redirect(
        _review_url(request, listing.picked(request.POST, "plan", visible_plans(request).light()))
    )


def _choose_remedies(chosen: list[Finding]) -> tuple[list[tuple[Finding, str]], list[Outcome]]:
    """Return each finding's first remedy that is fit for a batch, and a refusal for each that has none.

    A remedy that destroys data, or needs a person to vouch for something, must be decided on its own.
    """
    fixes, passed_over = [], []
    for finding in chosen:
        offered = finding.detail.remedies
        safe = [
            remedy
            for remedy in offered
            if not remedy.destroys_data and not traits_of(finding.rule, remedy.name).attestation
        ]
        if safe:
            fixes.append((finding, safe[0].name))
        elif offered:
            title = traits_of(finding.rule, offered[0].name).title
            reason = f"The remedy “{title}” cannot be part of a batch. Open the finding to decide on it."
            passed_over.append(Outcome(finding, refusal=Refused("needs-own-decision", reason)))
        else:
            passed_over.append(
                Outcome(
                    finding,
                    refusal=Refused(
                        "remedy-not-offered", "No remedy is offered.", *finding.detail.withheld[:1]
                    ),
                )
            )
    return fixes, passed_over


def _quiet(request: Request, chosen: list[Finding], *, dismiss: bool) -> HttpResponse:
    reason = checked(DismissForm(request.POST))["reason"]
    refused = []
    for finding in chosen:
        try:
            if dismiss:
                snoozes.dismiss(request.user, finding, reason)
            else:
                snoozes.snooze(request.user, finding, timezone.now() + SNOOZE, reason)
        except ServiceError as error:
            refused.append(Outcome(finding, refusal=error))
    if len(refused) == len(chosen):
        raise Refused("all-refused", *_refusals(refused))
    done = count(len(chosen) - len(refused), "finding")
    messages.success(request, f"Dismissed {done}." if dismiss else f"Snoozed {done} for {SNOOZE.days} days.")
    for text in _refusals(refused):
        messages.warning(request, f"Left as it was: {text}")
    return redirect(f"{reverse('finding-list')}?{request.GET.urlencode()}")


def _refusals(outcomes: Sequence[Outcome]) -> list[str]:
    refused = [outcome for outcome in outcomes if outcome.reasons]
    texts = [
        Truncator(f"{_title(outcome.subject)}: {' '.join(outcome.reasons)}").chars(600)
        for outcome in refused[:REFUSALS_SHOWN]
    ]
    return [*texts, f"{len(refused) - len(texts)} more."] if len(refused) > len(texts) else texts


def _title(subject: Subject) -> str:
    if isinstance(subject, QuarantinedVolume):
        return f"the PV of {subject.namespace}/{subject.claim_name}"
    return str(subject.ref)


def _review_url(request: Request, chosen: Sequence[Plan]) -> str:
    return reverse(
        "plan-review", query={"plans": id_runs.write(request.session, (plan.pk for plan in chosen))}
    )
