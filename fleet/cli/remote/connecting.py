"""Connecting one cluster: what it would take, and doing it.

The person's credentials go to the cluster alone. The server gets a kubeconfig that is built here from the
cluster's address, its authority and a token of the new service account.
"""

import base64
from dataclasses import dataclass, field
from datetime import timedelta

import humanize

from fleet.cli.plan_report import PlanText
from fleet.cli.remote import protection, reads
from fleet.cli.remote.api import ApiError, Row, Server
from fleet.cli.terminal import note, say
from reconciler.executor import access, tokens
from reconciler.executor.manifests import Manifest
from reconciler.model.phrases import count, listed
from reconciler.model.policy import Policy
from reconciler.sources import kubeconfig, kubeconfig_format
from reconciler.sources.connection import Connection
from reconciler.sources.credentials import Credential
from reconciler.sources.discovery import Discovery
from reconciler.sources.errors import ClusterError
from reconciler.sources.lifetimes import Account, lifetime_of
from reconciler.sources.survey import custom_kinds_served

TOKEN_LIFE = timedelta(days=7)
# From Friday evening to Monday morning, for a token that was about to be renewed.
WEEKEND = timedelta(days=3)


@dataclass(frozen=True)
class Choices:
    """The command's options. None and empty leave a registered cluster as it is."""

    allow_writes: bool | None = None
    protect: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    token_life: timedelta | None = None
    api_server: str = ""
    # PEM.
    authority: str = ""
    proxy_url: str = ""

    @property
    def give_route(self) -> bool:
        return bool(self.api_server or self.authority or self.proxy_url)


def registration_of(server: Server | None, name: str) -> str:
    """Return the address of the cluster's page, which marks the objects that are made for it."""
    return f"{server.address}/clusters/{name}/" if server else ""


def account_of(registered: Row | None) -> Account | None:
    """Return the account that the server uses for a cluster, if it is one of those that `connect` gives."""
    namespace, _, name = (registered["credentials_account"] if registered else "").partition("/")
    return Account(namespace, name) if namespace == access.NAMESPACE else None


def check_same_cluster(registered: Row, connection: Connection, identity: str) -> None:
    """Raise unless the registration is known to be of the cluster that the kubeconfig leads to."""
    if registered["identity"]:
        same = registered["identity"] == identity
    elif account := account_of(registered):
        # The server has never reached it. Its account shows where `connect` was run before.
        same = registered["server"] == connection.server or bool(access.removals(connection, account))
    else:
        same = registered["server"] == connection.server
    if not same:
        raise ClusterError(
            f"The server's cluster {registered['name']} is not the one that context {connection.context} "
            "leads to. Check --context and the name. If the cluster was built again, first forget its "
            "identity in its settings."
        )


class Setup:
    """Reads what is there when it is made. Nothing is written before `apply`."""

    def __init__(
        self,
        server: Server | None,
        name: str,
        connection: Connection,
        identity: str,
        registered: Row | None,
        choices: Choices,
    ) -> None:
        self.name, self.connection, self.registered, self.choices = name, connection, registered, choices
        self.identity = identity
        if registered:
            check_same_cluster(registered, connection, self.identity)
        self.registration = registration_of(server, name)
        self.account = account_of(registered) or access.account_for(connection, name, self.registration)
        self.writes = choices.allow_writes
        if self.writes is None:
            self.writes = bool(registered and registered["allow_writes"])
        self.manifests = self._manifests()
        self._needs_token = self._has_new_token = False

    def plan(self) -> PlanText:
        """Return what `apply` would do. Raises ClusterError if the cluster or the server would refuse it."""
        changes = [each for each in access.changes(self.connection, self.manifests) if each.verb != "keep"]
        steps = [self._described(change) for change in changes]
        created = {change.wanted["kind"] for change in changes if change.verb == "create"}
        self._needs_token = (
            "ServiceAccount" in created
            or account_of(self.registered) != self.account
            or bool(self.choices.give_route or self.choices.token_life)
        )
        if self._needs_token:
            kubeconfig.from_inline(self._kubeconfig(token="")).close()
        token = f"a token of {self.account}, which it renews by itself"
        if not self.registered:
            steps.append(f"Register {self.name} with the server, and give it {token}.")
        elif self._needs_token or self.registered["health"] == "failing":
            steps.append(f"Give the server {token}, in place of the credentials that it has for {self.name}.")
        settings, warnings = self._settings(), []
        if "allow_writes" in settings:
            steps.append("Let approved plans change the cluster." if self.writes else "Make it read-only.")
            if not self.writes and self.registered and self.registered["policy"]["protect"]:
                warnings.append("In a read-only cluster, new PVs are no longer protected.")
        if "labels" in settings:
            steps.append(f"Label it {', '.join(f'{k}={v}' for k, v in self.choices.labels.items())}.")
        if self._lacks_scope:
            steps.append(f"Keep every PV of {' and '.join(self.choices.protect)} on Retain, now and later.")
        if not self.connection.endpoint.verify and not self.choices.authority and self._needs_token:
            warnings.append(
                "Your kubeconfig does not check the cluster's certificate, so the server will not either. "
                "Give --certificate-authority to have it checked."
            )
        where = f"context {self.connection.context} ({self.connection.server})"
        summary = f"Connect {where} as {self.name}." if steps else f"{self.name} is up to date in {where}."
        return PlanText(summary, steps, (), (), warnings)

    def apply(self, server: Server) -> None:
        """Make the objects, and then tell the server. Each part is safe to run again."""
        path = server.cluster_path(self.name)
        access.grant(self.connection, self.manifests, self.registration)
        if not self.registered:
            text = self._kubeconfig(self._new_token())
            server.post("clusters/", {"name": self.name, "kubeconfig": text, **self._settings()})
        elif self._needs_token:
            self._replace_credentials(server)
        elif settings := self._settings():
            server.patch(path, settings)
        if self._lacks_scope:
            server.post(f"{path}protection/scopes/", {"scope": {"namespaces": self.choices.protect}})

    def confirm(self, server: Server) -> bool:
        """Wait for a read, say how it went, and return whether the cluster is as was asked."""
        cluster = reads.fresh(server, self.name)
        if cluster["health"] == "failing" and not self._has_new_token:
            self._replace_credentials(server)
        if cluster["health"] != "ok":
            # An API server takes a moment to enforce a new role.
            cluster = reads.fresh(server, self.name)
        if cluster["health"] == "failing":
            note(f"Error: {self.name} is registered, but the server cannot read it. {cluster['error']}")
            note("If the server reaches it by another way, run this again with --api-server or --proxy-url.")
            return False
        mode = "with writes allowed" if cluster["allow_writes"] else "read-only"
        say((f"{self.name} is connected, {mode}: ", "green"), self.registration)
        for warning in filter(None, (*cluster["problems"], cluster["credentials_warning"])):
            note(f"Warning: {warning}")
        scope = {"namespaces": self.choices.protect}
        return not self.choices.protect or protection.seen_through(server, self.name, scope)

    @property
    def _lacks_scope(self) -> bool:
        return bool(self.choices.protect) and not protection.is_saved(self.registered, self.choices.protect)

    def _settings(self) -> Row:
        """Return the settings that differ from the server's."""
        now = self.registered or {"allow_writes": False, "labels": {}}
        wanted = {"allow_writes": self.writes, "labels": now["labels"] | self.choices.labels}
        return {name: value for name, value in wanted.items() if value != now[name]}

    def _manifests(self) -> list[Manifest]:
        discovery = Discovery(self.connection)
        served, silent = custom_kinds_served(discovery, discovery.groups)
        if not discovery.groups:
            raise ClusterError("The cluster did not say which kinds it serves. Try again.")
        if silent:
            note(f"Warning: {listed(silent)} did not answer in {self.name}. Run this again once it does.")
        named = self.registered["policy"]["custom_kinds"] if self.registered else ()
        # A group that is silent for a moment keeps the rights that it has.
        kept = access.kinds_listed(self.connection, self.account, silent) if silent else ()
        policy = Policy(custom_kinds=(*named, *kept, *(each.kind.key for each in served)))
        return access.manifests(self.account, policy, writes=bool(self.writes))

    def _described(self, change: access.Change) -> str:
        if change.verb == "update":
            old, new = access.rights(change.live), access.rights(change.wanted)
            parts = [
                f"{word} {count(len(rights), 'right')} ({listed(sorted(f'{r[0]} {r[2]}' for r in rights))})"
                for word, rights in (("add", new - old), ("remove", old - new))
                if rights
            ]
            return f"Update {change.title}: {' and '.join(parts)}."
        writing = " and to apply approved plans" if self.writes else ""
        purpose = {
            "ClusterRole": f", to read the cluster{writing}, with no access to Secrets",
            "Role": ", to request tokens for that account alone",
        }
        return f"Create {change.title}{purpose.get(change.wanted['kind'], '')}."

    def _replace_credentials(self, server: Server) -> None:
        """The server tries new credentials before it stores them, so a refusal leaves it with the old."""
        path, token = server.cluster_path(self.name), self._new_token()
        # With the credentials, as a new address for a cluster that was never reached turns writes off.
        settings = self._settings() | {"allow_writes": self.writes}
        if account_of(self.registered) and not self.choices.give_route:
            try:
                # This keeps a route that an earlier run gave, such as a proxy.
                server.patch(path, {"token": token, **settings})
                return
            except ApiError as error:
                if error.status != 409:
                    raise
        server.patch(path, {"kubeconfig": self._kubeconfig(token), **settings})

    def _new_token(self) -> str:
        asked = self.choices.token_life or TOKEN_LIFE
        token = tokens.request_token(self.connection, self.account, asked)
        self._has_new_token = True
        ends, issued, _ = lifetime_of(Credential(token))
        if ends and issued and ends - issued < min(asked, WEEKEND):
            note(
                f"Warning: {self.name} limits tokens to {humanize.precisedelta(ends - issued)}. "
                "If the server is down for about that long, run this command again."
            )
        return token

    def _kubeconfig(self, token: str) -> str:
        """The person's own proxy is left out: it may have their password, or exist only on this machine."""
        endpoint, choices = self.connection.endpoint, self.choices
        cluster = kubeconfig_format.Cluster(
            server=choices.api_server or endpoint.server,
            certificate_authority_data=base64.b64encode(
                (choices.authority or endpoint.authority).encode()
            ).decode(),
            insecure_skip_tls_verify=not (endpoint.verify or choices.authority),
            tls_server_name="" if choices.api_server else endpoint.server_name,
            proxy_url=choices.proxy_url,
        )
        return kubeconfig_format.written(self.name, cluster, kubeconfig_format.User(token=token))
