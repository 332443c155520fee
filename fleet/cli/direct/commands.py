"""The options of `protect`, `guard`, `quarantine` and `restore`. Each loads the engine only when it runs."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from fleet.cli import naming, options, source
from fleet.cli.protect import Classes, Namespaces, Selector
from fleet.cli.remote.options import DryRun, Format, Output, Propose, Yes
from fleet.cli.terminal import fail

Cluster = Annotated[
    str | None,
    typer.Option(
        "--cluster",
        metavar="NAME",
        help="Act on this cluster through the server, with its roles, approval checks and audit log.",
        rich_help_panel="Source",
    ),
]


def protect(
    namespaces: Namespaces,
    storage_class: Classes = None,
    selector: Selector = "",
    quarantine_seconds: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="With --cluster, how long to keep a PV after its PVC is deleted. By default, as the "
            "cluster's policy says.",
        ),
    ] = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    cluster: Cluster = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    output: Output = Format.TABLE,
) -> None:
    """Set the PVs of these namespaces to Retain, so that deleting a PVC leaves its data in quarantine.

    This acts once, on the PVs that exist now. With --cluster, the server also protects later ones.
    """
    from fleet.cli.direct import protecting, session

    scope = protecting.scope_of(namespaces, storage_class or [], selector)
    server_only = {"--quarantine-seconds": quarantine_seconds is not None, "-o json": output is Format.JSON}
    if cluster := _server_cluster(cluster, (kubeconfig, context), server_only):
        from fleet.cli.remote import deciding, keeping

        scope = msgspec.structs.replace(scope, quarantine_seconds=quarantine_seconds)
        keeping.protect(cluster, scope, deciding.Answers(yes, dry_run), output)
        return
    with session.connected(kubeconfig, context) as connection:
        protecting.protect(connection, scope, yes=yes, dry_run=dry_run)


def guard(
    namespaces: Annotated[
        list[str] | None, typer.Argument(help="Whole names, or globs in quotes such as 'shop-*'.")
    ] = None,
    storage_class: Classes = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    cluster: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Print the policies for the namespaces that the server protects in this cluster.",
            rich_help_panel="Source",
        ),
    ] = None,
    policy_file: options.PolicyFile = None,
    output: Annotated[Format, typer.Option("--output", "-o", show_default="YAML")] = Format.TABLE,
) -> None:
    """Print the admission policies that the cluster supports, for `kubectl apply -f -`.

    The policies set each new PV of these namespaces to Retain as it is created, and refuse the accidental
    deletion of a retained PV.
    """
    from fleet.cli.direct import guarding, protecting, session

    as_json = output is Format.JSON
    if cluster := _server_cluster(cluster, (kubeconfig, context, policy_file), {}):
        from fleet.cli.remote import keeping

        if namespaces or storage_class:
            fail("--cluster takes the scopes from the server. To add one, use `fleetkeeper protect`.")
        keeping.guard(cluster, as_json=as_json)
        return
    policy = source.load_policy(policy_file)
    if not namespaces and (storage_class or not policy.protect):
        fail("Name the namespaces to protect, as in `fleetkeeper guard shop`.")
    if namespaces:
        scope = protecting.scope_of(namespaces, storage_class or [], "")
        policy = msgspec.structs.replace(policy, protect=(*policy.protect, scope))
    with session.connected(kubeconfig, context) as connection:
        guarding.guard(connection, policy, as_json=as_json)


def quarantine(
    namespace: Annotated[
        str,
        typer.Option(
            "--namespace", "-n", metavar="NAME", help="List only the PVs whose PVCs were in this namespace."
        ),
    ] = "",
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", hidden=True)] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    cluster: Cluster = None,
    output: Annotated[Format, typer.Option("--output", "-o")] = Format.TABLE,
) -> None:
    """List the PVs that were kept when their PVCs were deleted, grouped by deletion."""
    from fleet.cli.direct import listing, session

    namespace = "" if all_namespaces else namespace
    source.check_namespace(namespace)
    if cluster := _server_cluster(cluster, (kubeconfig, context), {}):
        from fleet.cli.remote import keeping

        keeping.quarantine(cluster, namespace, output)
        return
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
        str, typer.Option("--namespace", "-n", metavar="NAME", help="The namespace that the PVCs were in.")
    ] = "",
    deletion: Annotated[
        str,
        typer.Option(
            metavar="PV", help="Restore the deletion that released this PV.", show_default="the latest"
        ),
    ] = "",
    claim_name: Annotated[
        str, typer.Option("--as", metavar="NAME", help="A new name for the PVC, when restoring a single one.")
    ] = "",
    to_namespace: Annotated[
        str, typer.Option(metavar="NAME", help="Create the PVCs in this namespace instead.")
    ] = "",
    allow_mixture: Annotated[
        bool,
        typer.Option(
            "--allow-mixture",
            help="Restore even if a pod also mounts a PVC that has no earlier PV to restore.",
        ),
    ] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    cluster: Cluster = None,
    policy_file: options.PolicyFile = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    propose: Propose = False,
    output: Output = Format.TABLE,
) -> None:
    """Restore the PVCs of an application, or of a whole namespace, from quarantine.

    Pods that came back on new, empty PVCs are restarted, and the new PVCs' PVs go into quarantine. If the
    command is interrupted, run it again.
    """
    from fleet.cli.direct import restoring, session
    from reconciler.planner.requests.restore.named import Asked

    named = naming.parse(target, namespace) if target else None
    if named and named.is_kind("Namespace"):
        namespace, named = named.name, None
    namespace = named.namespace if named else namespace
    if not namespace:
        fail("Name the namespace that the PVCs were in, with --namespace.")
    source.check_namespace(namespace)
    source.check_namespace(to_namespace)
    subject = (named.long_kind, named.name) if named else ("", "")
    asked = Asked(namespace, *subject, deletion, claim_name, to_namespace, allow_mixture)
    server_only = {"--propose": propose, "-o json": output is Format.JSON}
    if cluster := _server_cluster(cluster, (kubeconfig, context, policy_file), server_only):
        from fleet.cli.remote import deciding, keeping

        keeping.restore(cluster, asked, deciding.Answers(yes, dry_run, propose), output)
        return
    policy = source.load_policy(policy_file)
    with session.connected(kubeconfig, context) as connection:
        restoring.restore(connection, policy, asked, yes=yes, dry_run=dry_run)


def _server_cluster(
    cluster: str | None, local: tuple[Path | str | None, ...], server_only: dict[str, bool]
) -> str | None:
    """Return the value of --cluster. Exit if options for a kubeconfig and for a server are mixed."""
    if cluster == "":
        # An empty name probably comes from a script's unset variable, and must not fall back to the current
        # context.
        fail("--cluster was given no name.")
    if cluster and any(local):
        fail("--cluster goes through the server, so it takes no --kubeconfig, --context or --policy.")
    if not cluster and (stray := [option for option, given in server_only.items() if given]):
        fail(f"{stray[0]} goes with --cluster.")
    return cluster
