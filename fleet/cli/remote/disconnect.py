"""`fleetkeeper disconnect`, which undoes `connect`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fleet.cli import source
from fleet.cli.options import Context, Kubeconfig
from fleet.cli.plan_report import PlanText, agreed, print_plan
from fleet.cli.remote import options
from fleet.cli.terminal import fail, say
from reconciler.sources.errors import ClusterError

if TYPE_CHECKING:
    from reconciler.executor.access import Change


def disconnect(
    name: Annotated[str, typer.Argument(help="The cluster's name on the server.")],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    moved: options.Moved = False,
    yes: options.Yes = False,
    dry_run: options.DryRun = False,
) -> None:
    """Remove a cluster from the server, and delete the objects that `connect` made in it."""
    from fleet.cli.remote import connecting, guarding
    from fleet.cli.remote.api import Server
    from reconciler.executor import access
    from reconciler.sources import live

    try:
        with Server.find() as server, source.connect(kubeconfig, context) as connection:
            path, me = server.cluster_path(name), server.get("me/")
            connecting.require_fleet_admin(me)
            registration = connecting.registration_of(me, name)
            # After an interrupted run, or a removal in the dashboard, only the objects in the cluster are
            # left.
            rows = list(server.rows("clusters/"))
            registered = next((row for row in rows if row["name"] == name), None)
            account = connecting.account_of(registered)
            if registered and not account:
                fail(f"`connect` did not give {name} its credentials. Remove it in its settings instead.")
            identity = live.cluster_identity(connection)
            if registered:
                connecting.check_same_cluster(registered, connection, identity)
            account = account or access.account_for(connection, name, registration)
            removals = access.removals(connection, account, registration, guarding.installed(connection))
            connecting.check_not_a_copy(me, name, removals, moved=moved)
            sharers: list[str] = []
            guards = [each for each in removals if _is_guard(each) and each.made_for]
            if guards and any(each.verb == "delete" for each in removals):
                # A cluster has one of each admission policy, so they go with its last registration.
                twins = [row["name"] for row in rows if row["identity"] == identity and row is not registered]
                sharers = twins or access.other_registrations(connection, registration)
                verb: Literal["keep", "delete"] = "keep" if sharers else "delete"
                removals = [each._replace(verb=verb) if each in guards else each for each in removals]
            summary = f"Disconnect {name} in context {connection.context} ({connection.server})."
            plan = _described(summary, name if registered else "", removals, sharers)
            if not plan.steps:
                fail(f"The server has no cluster {name}, and context {connection.context} has nothing of it.")
            print_plan(plan)
            if dry_run:
                return
            agreed("Disconnect it?", yes=yes)
            if registered:
                # Do this first: the server refuses while a plan runs, and that plan still needs its rights.
                server.delete(path)
            access.revoke(connection, removals)
    except ClusterError as error:
        fail(str(error))
    if any(each.verb == "keep" and each.made_for and not _is_guard(each) for each in removals):
        fail(
            f"The server no longer has {name}, but the account {account} keeps its rights, as it was made "
            "for another server. If no server uses it, delete the objects above with kubectl.",
            code=1,
        )
    say(f"Disconnected {name}.")


def _is_guard(change: "Change") -> bool:
    from reconciler.model.admission import GROUP

    return bool(change.wanted["apiVersion"].startswith(GROUP))


def _described(summary: str, registered_as: str, removals: list["Change"], sharers: list[str]) -> PlanText:
    from reconciler.executor.access import NAMESPACE

    steps, notes, lost = [], [], []
    if registered_as:
        steps.append(f"Remove {registered_as} from the server.")
        lost.append(
            "The server forgets the cluster's findings, plans, protection scopes and roles. The audit log "
            "is kept."
        )
    for each in removals:
        if each.verb == "delete":
            steps.append(f"Delete {each.title}.")
        elif sharers and _is_guard(each):
            notes.append(f"{each.title} stays, as the cluster is also connected as {', '.join(sharers)}.")
        elif each.made_for:
            notes.append(f"{each.title} stays, as it was made for {each.made_for}.")
        else:
            notes.append(f"{each.title} stays, as `connect` did not make it.")
    notes.append(f"Namespace {NAMESPACE} stays, as deleting it would delete anything else in it.")
    effects = ["No PV or PVC changes. PVs on Retain stay so, but the server protects no later ones."]
    verbs = {each.verb for each in removals if _is_guard(each)}
    if "delete" in verbs:
        effects.append("Without the admission policies, nothing refuses the deletion of a PV in quarantine.")
        effects.append("Any server that reaches this cluster without `connect` loses the policies too.")
    if "keep" in verbs:
        effects.append("The admission policies that stay go on acting, until you delete them with kubectl.")
    return PlanText(summary, steps, effects, notes, (), lost)
