"""`fleetkeeper cluster protect` and `unprotect`."""

import sys
from datetime import datetime
from typing import Annotated, Any

import msgspec
import typer

from fleet.cli.server import django_loaded
from fleet.cli.terminal import fail, note, say
from reconciler.model.phrases import count, listed, when
from reconciler.model.quantity import format_bytes

Namespaces = Annotated[list[str], typer.Argument(help="Whole names, or globs in quotes such as 'shop-*'.")]
Classes = Annotated[
    list[str] | None, typer.Option("--storage-class", help="Only PVCs of this storage class. Repeatable.")
]
Selector = Annotated[str, typer.Option("--selector", "-l", help="Only PVCs with these labels.")]


def protect(
    name: str,
    namespaces: Namespaces,
    storage_class: Classes = None,
    selector: Selector = "",
    quarantine_seconds: Annotated[
        int | None,
        typer.Option(
            help="How long to keep a PV after its PVC is deleted. By default, as the cluster's policy says."
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Save it without asking.")] = False,
) -> None:
    """Keep the PVs of these namespaces on Retain, so that deleting a PVC leaves its data in quarantine.

    The command first shows which PVs match, and asks before it saves anything.
    """
    with django_loaded():
        from fleet.services.admin import clusters, scopes
        from fleet.services.reports import protection

        cluster = clusters.named(name)
        conditions = {"namespaces": namespaces, "storage_classes": storage_class or [], "selector": selector}
        scope = scopes.checked(conditions | {"quarantine_seconds": quarantine_seconds})
        if cluster.last_read_at:
            print_matches(msgspec.to_builtins(protection.matches(cluster, scope)))
        else:
            say(f"{name} has not been read yet, so what the scope matches is not known.")
        if not yes and not (
            sys.stdin.isatty() and typer.confirm("Set Retain on these PVs, and on later ones?")
        ):
            fail("Nothing was saved. To save it without being asked, add --yes.")
        scopes.save(None, cluster, scope)
        say(f"Saved the scope {scope}.")
        if not cluster.allow_writes:
            note(f"No PV is protected until writes are allowed in {name}.")


def unprotect(
    name: str, namespaces: Namespaces, storage_class: Classes = None, selector: Selector = ""
) -> None:
    """Stop protecting these namespaces. Give the same namespaces and options as to `protect`.

    Their PVs stay on Retain, and are reported by the rule retained-volume.
    """
    with django_loaded():
        from fleet.services.admin import clusters, scopes

        conditions = {"namespaces": namespaces, "storage_classes": storage_class or [], "selector": selector}
        scopes.remove(None, clusters.named(name), scope := scopes.checked(conditions))
        say(f"Removed the scope {scope}. Its PVs stay on Retain.")


def print_matches(found: dict[str, Any]) -> None:
    """Print what a scope matches, from a dict in the shape that `protection/matches/` returns."""
    from humanize import precisedelta

    def size(amount: dict[str, Any]) -> str:
        return f"{count(amount['volumes'], 'PV')} with {format_bytes(amount['bytes'])}"

    kept, time = found["protected"], precisedelta(found["quarantine_seconds"])
    largest = f": {listed(list(found['largest'])[:3])}{' and more' * (kept['volumes'] > 3)}"
    say(f"The scope matches {size(kept)}{largest if kept['volumes'] else ''}.")
    read_at = when(msgspec.convert(found["read_at"], datetime | None))
    say(f"That is as of the read at {read_at}. A PV that was made since is not counted.")
    if kept["unpriced_bytes"] < kept["bytes"]:
        cost = found["quarantine_cost"]
        say(f"If all their PVCs were deleted, keeping the PVs for {time} would cost {cost:,.2f}.")
    if kept["unpriced_bytes"]:
        say(f"The policy has no price for {format_bytes(kept['unpriced_bytes'])} of it.")
    if nodes := [f"{format_bytes(each['bytes'])} on {node}" for node, each in found["local_nodes"].items()]:
        say(f"Local PVs that are kept fill their nodes: {listed(nodes)}.")
    for reason, amount in found["left_out"].items():
        say(f"Left out as {reason}: {size(amount)}.")
