"""`fleetkeeper purge`."""

from typing import Annotated

import typer

from fleet.cli import naming
from fleet.cli.remote import options


def purge(
    targets: Annotated[
        list[str],
        typer.Argument(metavar="KIND/NAME...", help="A PV, or its former PVC, such as pvc/scratch."),
    ],
    cluster: options.Cluster = "",
    namespace: options.Namespace = "",
    yes: options.Yes = False,
    confirm: options.Confirm = None,
    dry_run: options.DryRun = False,
    propose: options.Propose = False,
    output: options.Output = options.Format.TABLE,
) -> None:
    """Destroy a PV that is in quarantine, with its data."""
    from fleet.cli.remote import deciding, lookup
    from fleet.cli.remote.api import Server

    objects = [naming.parse(target, namespace) for target in targets]
    with Server.find() as server:
        ids = list(dict.fromkeys(lookup.quarantined(server, each, cluster)["id"] for each in objects))
        reply = server.post("quarantine/bulk-purge/", {"volumes": ids, "preview": True})
        answers = deciding.Answers(yes, dry_run, propose, confirm or ())
        deciding.carry_out(server, deciding.proposed_in(server, reply), answers, output)
