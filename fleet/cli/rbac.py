"""`fleetkeeper rbac`, which prints the minimal ClusterRole."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from fleet.cli import options, source
from fleet.cli.terminal import fail, print_manifests
from reconciler.sources.errors import ClusterError


def rbac(
    writes: Annotated[
        bool, typer.Option("--writes", help="Add the permissions for applying approved plans.")
    ] = False,
    name: Annotated[str, typer.Option(metavar="NAME", help="The role's name.")] = "fleetkeeper",
    policy_file: options.PolicyFile = None,
    crds: Annotated[
        bool, typer.Option("--crds", help="Ask the cluster for its custom kinds, and add them.")
    ] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Print the minimal ClusterRole that Fleetkeeper needs, for `kubectl apply -f -`."""
    from reconciler.sources.permissions import cluster_role

    policy = source.load_policy(policy_file)
    if crds or kubeconfig or context:
        added = (*policy.custom_kinds, *_custom_kinds(kubeconfig, context))
        policy = msgspec.structs.replace(policy, custom_kinds=added)
    print_manifests([cluster_role(policy, writes, name)], as_json=False)


def _custom_kinds(kubeconfig: Path | None, context: str | None) -> list[str]:
    from reconciler.sources.discovery import Discovery
    from reconciler.sources.survey import custom_kinds_served

    try:
        with source.connect(kubeconfig, context) as connection:
            discovery = Discovery(connection)
            served, silent = custom_kinds_served(discovery, discovery.groups)
    except ClusterError as error:
        fail(str(error))
    if not discovery.groups:
        fail("The cluster did not say which kinds it serves. Try again, or with other credentials.")
    if silent:
        typer.echo(f"Left out, as their discovery failed: {', '.join(map(ascii, silent))}.", err=True)
    return [each.kind.key for each in served]
