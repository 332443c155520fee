"""`fleetkeeper restore`: choose the PVs, show the plan, ask, and run it."""

from datetime import UTC, datetime
from typing import NamedTuple

import typer
from msgspec import UNSET

from fleet.cli.direct import session
from fleet.cli.naming import Named
from fleet.cli.plan_report import PlanText, agreed, print_plan, print_section
from fleet.cli.terminal import fail, note, say
from reconciler.executor.run import read_for
from reconciler.model import kinds
from reconciler.model.phrases import count, listed
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Restore
from reconciler.planner.requests.restore.applications import Applications
from reconciler.planner.requests.restore.choice import Subject, choose, is_restored
from reconciler.planner.requests.restore.plan import applications_in, narrow, request_for
from reconciler.sources.connection import Connection

NOT_ALL_RESTORED = 1
# An application that is still coming up makes a plan stale, which has then changed no PVC.
MOST_PLANS = 3


class Asked(NamedTuple):
    namespace: str
    named: Named | None
    deletion: str
    claim_name: str
    to_namespace: str
    allow_mixture: bool


def restore(connection: Connection, policy: Policy, asked: Asked, *, yes: bool, dry_run: bool) -> None:
    for _ in range(MOST_PLANS):
        if (chosen := _choose(connection, policy, asked)) is None:
            return
        snapshot = read_for(connection, policy, chosen)
        request, refused = narrow(snapshot, policy, chosen)
        left_out = _refusals(snapshot, refused)
        if request is None:
            fail(" ".join(left_out))
        plan = make_plan(snapshot, policy, snapshot.cluster_time(datetime.now(UTC)), request)
        print_plan(PlanText.of(plan))
        print_section("Left out", left_out, "red")
        if dry_run:
            return
        agreed(f"Restore in {connection.context or connection.server}?", yes=yes)
        progress = session.carry_out(connection, policy, plan)
        if progress.state == "succeeded":
            say(("Restored. ", "bold green"), " ".join([progress.message, *progress.left]).strip())
            if not left_out:
                return
            fail(f"Not everything was restored. {' '.join(left_out)}", NOT_ALL_RESTORED)
        note(" ".join([f"The restore ended {progress.state}.", progress.message, *progress.left]))
        if progress.state != "stale":
            break
    raise typer.Exit(NOT_ALL_RESTORED)


def _choose(connection: Connection, policy: Policy, asked: Asked) -> Restore | None:
    """Return the request for what was asked, or None if that has been restored already."""
    users = (*kinds.WORKLOADS, kinds.CUSTOM)
    snapshot = session.read(connection, policy, asked.namespace, (kinds.CLAIM, kinds.POD), also=users)
    applications = applications_in(snapshot, asked.namespace)
    subject = _subject(snapshot, asked)
    volumes = [each.volume.ref for each in choose(applications, subject, asked.deletion)]
    if not volumes:
        _explain_nothing(applications, subject, str(asked.named or f"namespace {asked.namespace}"))
        return None
    options = Restore(
        volumes[0],
        asked.claim_name,
        replace=True,
        namespace=asked.to_namespace or UNSET,
        allow_mixture=asked.allow_mixture or UNSET,
    )
    return request_for(volumes, options)


def _subject(snapshot: Snapshot, asked: Asked) -> Subject:
    if asked.named is None:
        return Subject()
    known = (
        *(kind.name for kind in kinds.KNOWN),
        *(e.ref.kind for e in snapshot.objects_in(asked.namespace)),
    )
    return Subject(next(filter(asked.named.is_kind, known), asked.named.kind), asked.named.name)


def _explain_nothing(applications: Applications, subject: Subject, title: str) -> None:
    kept = sum(len(each.volumes) for each in applications.deletions)
    others = f" `fleetkeeper quarantine -n {applications.namespace}` lists {count(kept, 'other PV')}." * bool(
        kept
    )
    if not is_restored(applications, subject):
        fail(f"No PV in quarantine is known to be earlier data of {title}.{others}")
    say(f"Nothing is left to restore for {title}.{others}")


def _refusals(snapshot: Snapshot, refused: dict[str, Refusal]) -> list[str]:
    """Return each refusal once, with the PVCs that it is about."""
    names: dict[Refusal, list[str]] = {}
    for name, refusal in refused.items():
        saved = volume.retention if (volume := snapshot.volumes.get(name)) else None
        names.setdefault(refusal, []).append(saved.former_claim.name if saved else name)
    return [
        f"{listed(claims)}: {refusal}" + " That is --allow-mixture." * (refusal.codes[-1] == "would-mix")
        for refusal, claims in names.items()
    ]
