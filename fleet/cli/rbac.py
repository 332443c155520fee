"""`fleetkeeper rbac`: the least ClusterRole that works."""

from typing import Annotated

import typer

from fleet.cli import options, source


def rbac(
    writes: Annotated[bool, typer.Option("--writes", help="Add what applying approved plans needs.")] = False,
    name: Annotated[str, typer.Option(metavar="NAME", help="The role's name.")] = "fleetkeeper",
    policy_file: options.PolicyFile = None,
) -> None:
    """Print the least ClusterRole that Fleetkeeper needs, for `kubectl apply -f -`."""
    import yaml

    from reconciler.sources.permissions import cluster_role

    role = cluster_role(source.load_policy(policy_file), writes, name)
    typer.echo(yaml.safe_dump(role, sort_keys=False, default_flow_style=None, width=100), nl=False)
