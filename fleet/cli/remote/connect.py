"""`fleetkeeper connect`, which surveys, plans, applies and confirms the setup of one or more clusters."""

import contextlib
import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from fleet.cli import source
from fleet.cli.options import Context, Kubeconfig
from fleet.cli.plan_report import agreed, print_plan
from fleet.cli.remote import logins, options
from fleet.cli.terminal import BAD_INPUT, fail, note, print_json, print_manifests, prose_aside
from reconciler.model.phrases import count
from reconciler.model.policy import Scope
from reconciler.sources.errors import ClusterError

if TYPE_CHECKING:
    from fleet.cli.remote.api import Row, Server
    from fleet.cli.remote.connecting import Choices, Setup

NOT_CONFIRMED = 1
_ROUTE = "If the server reaches the cluster by another way than you do"
_UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1), "d": timedelta(days=1)}


def connect(
    name: Annotated[
        str, typer.Argument(help="The cluster's name. With --all-contexts, a prefix for each name.")
    ] = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    all_contexts: Annotated[
        bool,
        typer.Option("--all-contexts", help="Connect a cluster for each context.", rich_help_panel="Source"),
    ] = False,
    allow_writes: Annotated[
        bool | None,
        typer.Option(
            "--allow-writes/--read-only",
            help="Whether approved plans may run.",
            show_default="read-only, or unchanged if already connected",
        ),
    ] = None,
    protect: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAMESPACE",
            help="Keep this namespace's PVs on Retain. Implies --allow-writes. Takes a glob, and is "
            "repeatable.",
        ),
    ] = None,
    guard: Annotated[
        bool | None,
        typer.Option(
            "--guard/--no-guard",
            help="Install admission policies, which protect each new PV from the moment that it is created.",
            show_default="with --protect",
        ),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A label for the cluster. Repeatable.")
    ] = None,
    token_lifetime: Annotated[
        str,
        typer.Option(
            metavar="TIME",
            help="How long the server's token lasts, such as 12h. The server renews it.",
            show_default="7d",
        ),
    ] = "",
    api_server: Annotated[
        str, typer.Option(metavar="URL", help="The API server's address.", rich_help_panel=_ROUTE)
    ] = "",
    certificate_authority: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The CA that signed the API server's certificate.", rich_help_panel=_ROUTE
        ),
    ] = None,
    proxy_url: Annotated[
        str, typer.Option(metavar="URL", help="An HTTP or SOCKS proxy.", rich_help_panel=_ROUTE)
    ] = "",
    moved: options.Moved = False,
    yes: options.Yes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the manifests and stop.")] = False,
    output: options.Output = options.Format.TABLE,
) -> None:
    """Give the server an account in a cluster, register the cluster, and wait for its first read.

    Your own credentials stay on this machine. Run it again to bring the role up to date.
    """
    from fleet.cli.remote.api import Server, as_list
    from fleet.cli.remote.connecting import Choices, require_fleet_admin
    from fleet.services.core import names
    from fleet.services.core.errors import ServiceError
    from reconciler.sources.credentials import read_text

    if all_contexts and (context or api_server or certificate_authority or dry_run):
        fail(
            "--all-contexts cannot be combined with --context, --api-server, --certificate-authority or "
            "--dry-run."
        )
    if not name and not all_contexts:
        fail("Give the cluster a name, as in `fleetkeeper connect prod`, or use --all-contexts.")
    if protect and allow_writes is False:
        fail("--protect sets Retain on PVs, so it does not go with --read-only.")
    try:
        if name:
            names.check_cluster_name(name)
        if protect:
            msgspec.convert({"namespaces": protect}, Scope)
        choices = Choices(
            allow_writes=True if protect else allow_writes,
            protect=list(dict.fromkeys(protect or ())),
            guard=bool(protect) if guard is None else guard,
            labels=names.parse_labels(label) if label else {},
            token_life=_lifetime(token_lifetime) if token_lifetime else None,
            api_server=api_server,
            authority=read_text(certificate_authority, "authority") if certificate_authority else "",
            proxy_url=proxy_url,
            moved=moved,
        )
    except msgspec.ValidationError:
        fail("--protect takes the name of a namespace, or a glob in quotes such as 'shop-*'.")
    except (ServiceError, ClusterError) as error:
        fail(str(error))
    wanted: dict[str | None, str] = {context: name}
    if all_contexts:
        short = names.cluster_names_for(source.every_context(kubeconfig))
        wanted = {each: "-".join(filter(None, (name, short[each]))) for each in short}

    with contextlib.ExitStack() as stack:
        # A dry run needs no server. But use one if it is configured, since it knows the cluster's account and
        # policy.
        server = stack.enter_context(Server.find()) if logins.configured() or not dry_run else None
        me = server.get("me/") if server else None
        if me and not dry_run:
            require_fleet_admin(me)
        if me:
            _warn_of_other_version(me["server_version"])
        run = _Run(server, stack, several=all_contexts)
        setups = run.survey(me, kubeconfig, wanted, choices)
        if server is None or dry_run:
            if manifests := [each for setup in setups for each in setup.manifests_for_git()]:
                print_manifests(manifests, as_json=output is options.Format.JSON)
        else:
            with prose_aside(output is options.Format.JSON):
                applied = run.carry_out(server, setups, yes)
            if output is options.Format.JSON and applied:
                rows = [server.cluster(setup.name) for setup in applied]
                print_json(as_list(rows) if all_contexts else rows[0])
    raise typer.Exit(run.exit_code)


class _Run:
    """Takes the clusters through each stage together. A failure is reported, and stops only its cluster."""

    def __init__(self, server: "Server | None", stack: contextlib.ExitStack, *, several: bool) -> None:
        self.exit_code = 0
        self._server, self._stack, self._several = server, stack, several

    def survey(
        self, me: "Row | None", kubeconfig: Path | None, wanted: dict[str | None, str], choices: "Choices"
    ) -> list["Setup"]:
        from fleet.cli.remote.connecting import Setup
        from fleet.services.core import names
        from reconciler.sources import live

        known = {row["name"]: row for row in self._server.rows("clusters/")} if self._server else {}
        setups: list[Setup] = []
        for context, name in wanted.items():
            with self._reporting(f"Context {context}" if self._several else ""):
                connection = self._stack.enter_context(source.connect(kubeconfig, context))
                identity = live.cluster_identity(connection)
                others = [each for each, row in known.items() if row["identity"] == identity]
                if twin := next((setup for setup in setups if setup.identity == identity), None):
                    note(f"Left out context {context}, which leads to the same cluster as {twin.name}.")
                    continue
                if others and name not in others:
                    if self._several:
                        name = others[0]
                    else:
                        note(f"Warning: The server already has this cluster as {', '.join(others)}.")
                names.check_cluster_name(name)
                if any(setup.name == name for setup in setups):
                    raise ClusterError(f"Another context is named {name} too. Connect this one by itself.")
                setups.append(Setup(name, me, connection, identity, known.get(name), choices))
        return setups

    def carry_out(self, server: "Server", setups: list["Setup"], yes: bool) -> list["Setup"]:
        """Show the plans, ask, apply them and wait for a read. Return the registered clusters."""
        plans, applied = {}, []
        for setup in setups:
            with self._reporting(setup.name):
                plans[setup] = setup.plan()
                print_plan(plans[setup])
        if changing := sum(bool(plan.steps) for plan in plans.values()):
            agreed(f"Connect {count(changing, 'cluster')} to {server.address}?", yes=yes)
        for setup in plans:
            with self._reporting(
                setup.name, "Run this again to go on, or `fleetkeeper disconnect` to undo it."
            ):
                setup.apply(server)
                applied.append(setup)
        for setup in applied:
            with self._reporting(setup.name):
                if not setup.confirm(server):
                    self.exit_code = self.exit_code or NOT_CONFIRMED
        return applied

    @contextlib.contextmanager
    def _reporting(self, subject: str, advice: str = "") -> Iterator[None]:
        from fleet.cli.remote.api import ApiError
        from fleet.services.core.errors import ServiceError

        try:
            yield
        except (ClusterError, ApiError, ServiceError) as error:
            note(f"Error: {f'{subject}: ' if subject else ''}{error} {advice}".rstrip())
            self.exit_code = BAD_INPUT


def _warn_of_other_version(of_server: str) -> None:
    from importlib.metadata import version

    if (own := version("fleetkeeper")) != of_server:
        note(
            f"Warning: This command is version {own} and the server is {of_server}, so the role may lack "
            f"rights that the server needs. Install {of_server}, and run this again."
        )


def _lifetime(text: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,6})([mhd])", text.strip().lower())
    life = int(match[1]) * _UNITS[match[2]] if match else timedelta()
    if not timedelta(minutes=10) <= life <= timedelta(days=366):
        fail("--token-lifetime takes a time from 10m to 366d, such as 30m, 12h or 7d.")
    return life
