"""`fleetkeeper cluster`, which manages clusters directly in the server's database."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from fleet.cli import protect, source
from fleet.cli.server import django_loaded
from fleet.cli.terminal import fail, note

if TYPE_CHECKING:
    from fleet.models import Cluster

app = typer.Typer(name="cluster", help="Register, protect, list and remove clusters.")


@app.command()
def add(
    name: Annotated[
        str, typer.Argument(help="The cluster's name. With --all-contexts, a prefix for each name.")
    ] = "",
    kubeconfig: Annotated[
        str | None, typer.Option(metavar="FILE", help="Defaults to KUBECONFIG, then ~/.kube/config.")
    ] = None,
    context: Annotated[str | None, typer.Option(help="Defaults to the current context.")] = None,
    all_contexts: Annotated[
        bool, typer.Option("--all-contexts", help="Register a cluster for each context.")
    ] = False,
    in_cluster: Annotated[bool, typer.Option("--in-cluster", help="Use this pod's service account.")] = False,
    allow_writes: Annotated[
        bool | None,
        typer.Option(
            "--allow-writes/--read-only",
            help="Whether approved plans may run.",
            show_default="read-only, or unchanged with --replace",
        ),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A label for the cluster. Repeatable.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="If the name is taken, replace only its credentials.")
    ] = False,
) -> None:
    """Register a cluster, read-only unless you allow writes.

    The kubeconfig stays where it is and is read at each use, so exec plugins and renewed tokens work.
    """
    if in_cluster and (kubeconfig or context or all_contexts):
        fail("--in-cluster uses no kubeconfig. Leave out --kubeconfig, --context and --all-contexts.")
    if all_contexts and (context or replace):
        fail("--all-contexts cannot be combined with --context or --replace.")
    if not name and not all_contexts:
        fail("Give the cluster a name, as in `fleetkeeper cluster add prod`, or use --all-contexts.")
    with django_loaded(may_create=True):
        from fleet.models import Cluster
        from fleet.services.admin import clusters
        from fleet.services.core import connections, names

        labels = names.parse_labels(label) if label else None
        if all_contexts:
            _add_all(name, kubeconfig, bool(allow_writes), labels)
            return
        new = (
            connections.service_account_credentials()
            if in_cluster
            else connections.file_credentials(kubeconfig, context)
        )
        names.check_cluster_name(name)
        if replace and (cluster := Cluster.objects.filter(name=name).first()):
            # The Helm chart runs this with --in-cluster at each upgrade, which must not fail if the cluster
            # was rebuilt.
            if cluster.identity and not in_cluster:
                _refuse_another_cluster(cluster, new)
            clusters.reconfigure(None, cluster, new, allow_writes=allow_writes, labels=labels)
            typer.echo(f"Updated {_described(cluster)}.")
        else:
            _warn_of_repeat(new, ask=sys.stdin.isatty())
            cluster = clusters.register(None, name, new, allow_writes=bool(allow_writes), labels=labels)
            typer.echo(f"Registered {_described(cluster)}.")


@app.command("list")
def list_clusters() -> None:
    """List the clusters, and how the last read of each went."""
    with django_loaded():
        from fleet.models import Cluster

        for cluster in Cluster.objects.all():
            typer.echo(f"{_described(cluster)}: {cluster.health.label}")


@app.command()
def remove(name: str) -> None:
    """Remove a cluster from Fleetkeeper, with its findings, plans and roles. The cluster is not changed."""
    with django_loaded():
        from fleet.services.admin import clusters

        clusters.remove(None, clusters.named(name))
        typer.echo(f"Removed {name}.")


app.command()(protect.protect)
app.command()(protect.unprotect)


def _add_all(prefix: str, path: str | None, allow_writes: bool, labels: dict[str, str] | None) -> None:
    """Register each context that is not registered yet. A bad context does not stop the others."""
    from fleet.models import Cluster
    from fleet.services.admin import clusters
    from fleet.services.core import connections, names
    from fleet.services.core.errors import ServiceError

    failed = False
    for context, name in names.cluster_names_for(source.every_context(path)).items():
        try:
            new = connections.file_credentials(path, context)
            if known := Cluster.objects.filter(server=new.server, context=context).first():
                typer.echo(f"Already registered: {_described(known)}.")
                continue
            name = f"{prefix}-{name}" if prefix else name
            _warn_of_repeat(new, ask=False)
            cluster = clusters.register(None, name, new, allow_writes=allow_writes, labels=labels)
            typer.echo(f"Registered {_described(cluster)}.")
        except ServiceError as error:
            note(f"Left out the context {context!r}: {error}")
            failed = True
    if failed:
        raise typer.Exit(2)


def _refuse_another_cluster(cluster: "Cluster", new: "Cluster") -> None:
    """Raise if the new credentials lead to a different cluster. Only warn if the cluster is unreachable."""
    from fleet.services.admin import credential_check
    from fleet.services.core.errors import Refused

    try:
        credential_check.check_replacement(cluster, new)
    except Refused as refusal:
        if "cluster-unreachable" not in refusal.codes:
            raise
        note(f"Warning: The new credentials could not be tried. {refusal}")


def _warn_of_repeat(new: "Cluster", *, ask: bool) -> None:
    from fleet.services.core import repeats

    if warning := repeats.warning(new):
        note(warning)
        if ask:
            typer.confirm("Add it a second time?", abort=True, err=True)


def _described(cluster: "Cluster") -> str:
    mode = "writes allowed" if cluster.allow_writes else "read-only"
    return f"{cluster.name} ({cluster.server or cluster.get_source_display()}, {mode})"
