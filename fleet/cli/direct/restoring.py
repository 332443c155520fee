"""`fleetkeeper restore`, which chooses the PVs, shows the plan, asks, and runs it."""

from datetime import UTC, datetime

import typer

from fleet.cli.direct import session
from fleet.cli.plan_report import PlanText, agreed, print_plan, print_section
from fleet.cli.terminal import fail, note, say
from reconciler.executor.run import read_for
from reconciler.model.policy import Policy
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Restore
from reconciler.planner.requests.restore.named import HELPFUL, NEEDED, Asked, describe_refused, request_named
from reconciler.planner.requests.restore.plan import narrow
from reconciler.sources.connection import Connection

NOT_ALL_RESTORED = 1
# A plan goes stale, without changing any PVC, if the application is still starting. It is then made again.
MOST_PLANS = 3


def restore(connection: Connection, policy: Policy, asked: Asked, *, yes: bool, dry_run: bool) -> None:
    for _ in range(MOST_PLANS):
        if (chosen := _choose(connection, policy, asked)) is None:
            return
        snapshot = read_for(connection, policy, chosen)
        request, refused = narrow(snapshot, policy, chosen)
        left_out = describe_refused(snapshot, refused)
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
    snapshot = session.read(connection, policy, asked.namespace, NEEDED, also=HELPFUL)
    try:
        return request_named(snapshot, asked)
    except Refusal as refusal:
        if refusal.codes[0] != "nothing-to-do":
            raise
        say(str(refusal))
        return None
