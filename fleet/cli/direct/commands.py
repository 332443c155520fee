"""The options of `protect`, `quarantine` and `restore`. Each loads the engine only when it runs."""

from typing import Annotated

import typer

from fleet.cli import naming, options, source
from fleet.cli.protect import Classes, Namespaces, Selector
from fleet.cli.remote.options import DryRun, Format, Yes
from fleet.cli.terminal import fail


def protect(
    namespaces: Namespaces,
    storage_class: Classes = None,
    selector: Selector = "",
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    yes: Yes = False,
    dry_run: DryRun = False,
) -> None:
    """Set the PVs of these namespaces to Retain, so that deleting a PVC leaves its data in quarantine.

    It acts once, on the PVs that exist now.
    """
    from fleet.cli.direct import protecting, session

    scope = protecting.scope_of(namespaces, storage_class or [], selector)
    with session.connected(kubeconfig, context) as connection:
        protecting.protect(connection, scope, yes=yes, dry_run=dry_run)


def quarantine(
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", metavar="NAME", help="Only this namespace's.")
    ] = "",
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", hidden=True)] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: Annotated[Format, typer.Option("--output", "-o")] = Format.TABLE,
) -> None:
    """List the PVs that lost their PVCs and were kept, by the deletion that released them."""
    from fleet.cli.direct import listing, session

    namespace = "" if all_namespaces else namespace
    source.check_namespace(namespace)
    with session.connected(kubeconfig, context) as connection:
        volumes = listing.read_volumes(connection, namespace)
    listing.print_volumes(volumes, as_json=output == Format.JSON)


def restore(
    target: Annotated[
        str,
        typer.Argument(
            metavar="[KIND/NAME]",
            help="A workload, an operator's resource, a PVC or a PV.",
            show_default="the whole namespace",
        ),
    ] = "",
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", metavar="NAME", help="Where the PVCs were.")
    ] = "",
    deletion: Annotated[
        str,
        typer.Option(
            metavar="PV", help="Restore the deletion that released this PV.", show_default="the latest"
        ),
    ] = "",
    claim_name: Annotated[str, typer.Option("--as", metavar="NAME", help="Another name for one PVC.")] = "",
    to_namespace: Annotated[str, typer.Option(metavar="NAME", help="Make the PVCs in this namespace.")] = "",
    allow_mixture: Annotated[
        bool, typer.Option("--allow-mixture", help="Let a pod also mount a PVC that has no earlier PV.")
    ] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    policy_file: options.PolicyFile = None,
    yes: Yes = False,
    dry_run: DryRun = False,
) -> None:
    """Put an application, or a whole namespace, back on its PVs from quarantine.

    Pods that came back on empty PVCs are restarted, and those PVCs' PVs go into quarantine. If it is
    interrupted, run it again.
    """
    from fleet.cli.direct import restoring, session

    named = naming.parse(target, namespace) if target else None
    if named and named.is_kind("Namespace"):
        namespace, named = named.name, None
    namespace = named.namespace if named else namespace
    if not namespace:
        fail("Name the namespace that the PVCs were in, with --namespace.")
    source.check_namespace(namespace)
    source.check_namespace(to_namespace)
    asked = restoring.Asked(namespace, named, deletion, claim_name, to_namespace, allow_mixture)
    policy = source.load_policy(policy_file)
    with session.connected(kubeconfig, context) as connection:
        restoring.restore(connection, policy, asked, yes=yes, dry_run=dry_run)
