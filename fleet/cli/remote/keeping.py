"""What `protect`, `guard`, `quarantine` and `restore` do when they are given --cluster."""

import msgspec
import typer

from fleet.cli.direct import listing
from fleet.cli.plan_report import agreed
from fleet.cli.protect import print_matches
from fleet.cli.remote import deciding, lookup, protection, reads
from fleet.cli.remote.api import ApiError, Server, as_list
from fleet.cli.remote.options import Format
from fleet.cli.terminal import fail, note, print_json, print_manifests, prose_aside, say
from reconciler.model.policy import Scope
from reconciler.planner.requests.restore.named import Asked


def protect(name: str, wanted: Scope, answers: deciding.Answers, output: Format) -> None:
    """Show what a scope matches, ask, and save it. Exit 1 unless its PVs are then seen to be protected."""
    scope, as_json = msgspec.to_builtins(wanted), output is Format.JSON
    with Server.find() as server:
        cluster, path = server.cluster(name), f"{server.cluster_path(name)}protection/"
        with prose_aside(as_json):
            matches = server.post(f"{path}matches/", {"scope": scope})
            print_matches(matches)
        if answers.dry_run:
            if as_json:
                print_json(matches)
            return
        if not cluster["allow_writes"]:
            fail(
                f"{name} is read-only, so nothing was saved. Run `fleetkeeper connect {name} --allow-writes`."
            )
        with prose_aside(as_json):
            agreed(f"Set Retain on these PVs of {name}, and on later ones?", yes=answers.yes)
            # Do not save an existing scope again, which would reset its quarantine time to the policy's.
            if wanted.quarantine_seconds is not None or not protection.is_saved(cluster, scope):
                server.post(f"{path}scopes/", {"scope": scope})
            protected = protection.wait_until_protected(server, reads.fresh(server, name), scope)
        if as_json:
            print_json(server.get(path))
    raise typer.Exit(0 if protected else deciding.NOT_SUCCEEDED)


def guard(name: str, *, as_json: bool) -> None:
    """Print the admission policies for a cluster's scopes, of those that the server has seen it support."""
    with Server.find() as server:
        if not server.cluster(name)["policy"]["protect"]:
            fail(f"{name} has no scope. Add one with `fleetkeeper protect NAMESPACE --cluster {name}`.")
        path = f"{server.cluster_path(name)}protection/admission/"
        if not (reply := server.get(path))["checked_at"]:
            fail(f"The server has not yet seen what {name} supports. Try again after its next read.")
    for each in reply["policies"]:
        if each["caveat"]:
            note(f"Warning: {each['caveat']}")
    if not reply["manifests"]:
        fail(f"There is no admission policy that {name} is known to support.")
    print_manifests(reply["manifests"], as_json=as_json)


def quarantine(name: str, namespace: str, output: Format) -> None:
    with Server.find() as server:
        incomplete = lookup.warn_of_unread(server, name)
        rows = server.rows("quarantine/", cluster=name, namespace=namespace)
    if output is Format.JSON:
        print_json(as_list(rows))
    elif incomplete and not rows:
        say("Nothing is in quarantine in what could be read.")
    else:
        volumes = msgspec.convert(rows, list[listing.Row])
        listing.print_volumes(volumes, as_json=False, place=f" --cluster {name}")


def restore(name: str, asked: Asked, answers: deciding.Answers, output: Format) -> None:
    with Server.find() as server:
        server.cluster(name)
        try:
            reply = server.post(f"{server.cluster_path(name)}restore/", asked._asdict() | {"preview": True})
        except ApiError as error:
            if set(error.codes) != {"nothing-to-do"}:
                raise
            with deciding.reporting([], output):
                say(str(error))
            return
        for sentence in reply["left_out"]:
            note(f"Warning: The plan leaves out {sentence}")
        deciding.carry_out(server, [reply["plan"]], answers, output)
    if reply["left_out"] and not answers.dry_run:
        fail(f"Not everything was restored. {' '.join(reply['left_out'])}", deciding.NOT_SUCCEEDED)
