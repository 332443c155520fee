"""Plans and applies the setup of one cluster for `connect`.

The person's credentials are sent only to the cluster. The server gets a kubeconfig that is built here from
the cluster's address, its CA and a token of the new service account.
"""

import base64
import re
from dataclasses import dataclass, field
from datetime import timedelta

import humanize
import msgspec

from fleet.cli.plan_report import PlanText
from fleet.cli.remote import access_text, guarding, protection, reads
from fleet.cli.remote.api import ApiError, Row, Server
from fleet.cli.terminal import fail, note, say
from reconciler.executor import access, tokens
from reconciler.executor.manifests import Manifest
from reconciler.model.phrases import listed
from reconciler.model.policy import Policy
from reconciler.sources import kubeconfig, kubeconfig_format
from reconciler.sources.connection import Connection
from reconciler.sources.credentials import Credential
from reconciler.sources.discovery import Discovery
from reconciler.sources.errors import ClusterError
from reconciler.sources.lifetimes import Account, lifetime_of
from reconciler.sources.survey import custom_kinds_served

TOKEN_LIFE = timedelta(days=7)
# Warn if a token lasts less than this, as the server could then lose access by being down from Friday evening
# to Monday morning.
WEEKEND = timedelta(days=3)


@dataclass(frozen=True)
class Choices:
    """The command's options. An option that is None or empty leaves that setting unchanged."""

    allow_writes: bool | None = None
    protect: list[str] = field(default_factory=list)
    guard: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    token_life: timedelta | None = None
    api_server: str = ""
    # PEM.
    authority: str = ""
    proxy_url: str = ""
    moved: bool = False

    @property
    def give_route(self) -> bool:
        return bool(self.api_server or self.authority or self.proxy_url)


def require_fleet_admin(me: Row) -> None:
    """Exit before anything is made in a cluster that the server would then refuse to register."""
    if not me["fleet_admin"]:
        fail(f"This needs an admin of the fleet, and {me['username']} is not one. Log in as an admin.")
    if me["token_read_only"]:
        fail("This token is read-only. Log in with one that may write.")


def registration_of(me: Row | None, name: str) -> str:
    """Return the text that marks objects as made for this server and cluster, given the server's `me/`.

    The text has no address in it, because two servers can share one, such as 127.0.0.1, and a server's
    address can change.
    """
    return f"{name} of installation {me['installation']}" if me else ""


def check_not_a_copy(me: Row, name: str, changes: list[access.Change], *, moved: bool) -> None:
    """Raise if the server's address has changed, unless the person gave --moved.

    A server that was restored from a backup has the original's ID and account. The address is the only hint
    that the original may still be using that account.
    """
    former = access.former_address(changes, registration_of(me, name), me["server_url"])
    if former and not moved:
        raise ClusterError(
            f"This account was made for the server at {former}, and this server is at {me['server_url']}. "
            "If the server has moved, add --moved. If this one is a copy, give it a FLEETKEEPER_INSTALLATION "
            "of its own, so that it leaves the original's account alone."
        )


def account_of(registered: Row | None) -> Account | None:
    """Return the account that the server uses for a cluster, if it is one of those that `connect` gives."""
    namespace, _, name = (registered["credentials_account"] if registered else "").partition("/")
    return Account(namespace, name) if namespace == access.NAMESPACE else None


def check_same_cluster(registered: Row, connection: Connection, identity: str) -> None:
    """Raise unless the registration is known to be of the cluster that the kubeconfig leads to."""
    pinned = registered["identity"]
    same = pinned == identity if pinned else registered["server"] == connection.server
    if not same:
        raise ClusterError(
            f"The server's cluster {registered['name']} is not the one that context {connection.context} "
            "leads to. Check --context and the name. If the cluster was rebuilt, first forget its identity "
            "in its settings."
        )


class Setup:
    """The setup of one cluster. Only `apply` writes anything, and it does what `plan` listed."""

    def __init__(
        self,
        name: str,
        me: Row | None,
        connection: Connection,
        identity: str,
        registered: Row | None,
        choices: Choices,
    ) -> None:
        self.name, self.registration, self.connection = name, registration_of(me, name), connection
        self.identity, self.registered, self.choices = identity, registered, choices
        if registered:
            check_same_cluster(registered, connection, identity)
        self.account = access.account_for(connection, name, self.registration)
        allowed_now = bool(registered and registered["allow_writes"])
        self.writes = allowed_now if choices.allow_writes is None else choices.allow_writes
        self.manifests = self._manifests()
        self._scope = {"namespaces": choices.protect}
        self._me = me or {}
        self._needs_token = self._takes_rights = False
        self._guards = guarding.Offer(connection, self.registration) if choices.guard else None

    def manifests_for_git(self) -> list[Manifest]:
        policies = self._guards.printed(self._protection(self.registered)) if self._guards else []
        return [*self.manifests, *policies]

    def plan(self) -> PlanText:
        """Return what `apply` would do. Raises ClusterError if the cluster or the server would refuse it."""
        changes = access.changes(self.connection, self._objects, self.registration)
        check_not_a_copy(self._me, self.name, changes, moved=self.choices.moved)
        steps, notes = [*access_text.steps(changes)], access_text.adopted(changes)
        warnings, former = [*access_text.warnings(changes)], account_of(self.registered)
        self._needs_token = (
            former != self.account
            or any(each.verb == "create" and each.wanted["kind"] == "ServiceAccount" for each in changes)
            or bool(self.registered and self.registered["health"] == "failing")
            or bool(self.registered and self.registered["credentials_warning"])
            or bool(self.choices.give_route or self.choices.token_life)
        )
        if self._needs_token:
            steps.append(self._token_step())
            if self._unverified and not self._keeps_address:
                warnings.append(
                    "Your kubeconfig does not check the cluster's certificate, so the server will not "
                    "either. Give --certificate-authority to have it checked."
                )
        if former and former != self.account:
            notes.append(f"The server's present account, {former}, was made for another server, and stays.")
        settings = self._settings()
        ends_writes = settings.get("allow_writes") is False
        self._takes_rights = ends_writes or any(each.takes_rights for each in changes)
        if self._takes_rights and self.registered:
            first = (
                "Stop the approved plans, and wait for them" if ends_writes else "Wait for the approved plans"
            )
            steps.insert(0, f"{first} to end, since they need the present rights.")
        if "allow_writes" in settings:
            steps.append("Let approved plans change the cluster." if self.writes else "Make it read-only.")
            if not self.writes and self.registered and self.registered["policy"]["protect"]:
                warnings.append("In a read-only cluster, new PVs are no longer protected.")
        if "labels" in settings:
            steps.append(f"Label it {', '.join(f'{k}={v}' for k, v in self.choices.labels.items())}.")
        if self._lacks_scope:
            steps.append(f"Keep every PV of {' and '.join(self.choices.protect)} on Retain, now and later.")
        if self._guards:
            offer = self._guards.plan(self._protection(self.registered))
            steps += offer.steps
            notes += offer.notes
            warnings += offer.warnings
        where = f"context {self.connection.context} ({self.connection.server})"
        summary = f"Connect {where} as {self.name}." if steps else f"{self.name} is up to date in {where}."
        return PlanText(summary, steps, (), notes if steps else (), warnings)

    def apply(self, server: Server) -> None:
        """Apply the setup. Rights are granted before the server uses them, and revoked after it stops."""
        path, settings = server.cluster_path(self.name), self._settings()
        if self.registered:
            ends_writes = settings.get("allow_writes") is False
            # Do not wait if writes are being turned off, as that person does not want queued purges to run
            # first.
            if self._takes_rights and not ends_writes:
                reads.wait_for_plans(server, self.name)
            now = server.cluster(self.name)
            if any(now[field] != self.registered[field] for field in ("identity", "allow_writes", "labels")):
                raise ApiError("Someone has changed the cluster's settings since the plan was shown.")
            if ends_writes:
                server.patch(path, {"allow_writes": False})
                # That stops each plan, which still needs its rights to roll back.
                reads.wait_for_plans(server, self.name)
        access.grant(self.connection, self._objects, self.registration)
        if not self.registered:
            # Send the identity, so that the server refuses any other cluster that it finds at this address.
            known = {"name": self.name, "identity": self.identity}
            server.post("clusters/", known | self._credentials() | settings)
        elif self._needs_token:
            # The server tests new credentials before storing them, so it keeps the old ones if these fail.
            server.patch(path, self._credentials() | settings)
        elif settings:
            server.patch(path, settings)
        if self._lacks_scope:
            server.post(f"{path}protection/scopes/", {"scope": self._scope})
        if self._guards:
            # A new cluster may have got more scopes, or excluded namespaces, from the fleet's defaults.
            self._guards.apply(self._protection(server.cluster(self.name)))

    def confirm(self, server: Server) -> bool:
        """Wait for a read, say how it went, and return whether the cluster is as was asked."""
        cluster = reads.fresh(server, self.name)
        if cluster["health"] != "ok":
            # An API server takes a moment to enforce a new role.
            cluster = reads.fresh(server, self.name)
        if cluster["health"] == "failing":
            note(f"Error: {self.name} is registered, but the server cannot read it. {cluster['error']}")
            note(
                "Run this again, with --api-server or --proxy-url if the server needs another way to reach "
                "the cluster."
            )
            return False
        mode = "with writes allowed" if cluster["allow_writes"] else "read-only"
        say((f"{self.name} is connected, {mode}: ", "green"), f"{server.address}/clusters/{self.name}/")
        for warning in filter(None, (*cluster["problems"], cluster["credentials_warning"])):
            note(f"Warning: {warning}")
        return not self.choices.protect or protection.wait_until_protected(server, cluster, self._scope)

    @property
    def _objects(self) -> list[Manifest]:
        return access.with_server_address(self.manifests, self._me["server_url"])

    @property
    def _keeps_address(self) -> bool:
        """Whether the server keeps the address, CA and proxy that an earlier run gave it."""
        pinned = bool(self.registered and self.registered["identity"])
        return pinned and account_of(self.registered) is not None and not self.choices.give_route

    @property
    def _token_life(self) -> timedelta:
        stored = self.registered["credentials_life_seconds"] if self.registered else None
        earlier = timedelta(seconds=stored) if stored and account_of(self.registered) else None
        return self.choices.token_life or earlier or TOKEN_LIFE

    @property
    def _unverified(self) -> bool:
        return not (self.connection.endpoint.verify or self.choices.authority)

    @property
    def _lacks_scope(self) -> bool:
        return bool(self.choices.protect) and not protection.is_saved(self.registered, self._scope)

    def _protection(self, registered: Row | None) -> Policy:
        """Return the cluster's scopes, with the one that is to be saved, and its excluded namespaces."""
        saved = registered["policy"] if registered else {"protect": [], "excluded_namespaces": []}
        scopes = [*saved["protect"], *[self._scope] * bool(self.choices.protect)]
        return msgspec.convert(
            {"protect": scopes, "excluded_namespaces": saved["excluded_namespaces"]}, Policy
        )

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
        # An API group that is briefly unavailable keeps the rights that it already has.
        kept = access.kinds_listed(self.connection, self.account, silent) if silent else ()
        policy = Policy(custom_kinds=(*named, *kept, *(each.kind.key for each in served)))
        return access.manifests(self.account, policy, writes=bool(self.writes))

    def _token_step(self) -> str:
        token = f"a token of {self.account} for {humanize.precisedelta(self._token_life)}, which it renews"
        if self._keeps_address:
            return f"Give the server {token}. The cluster's address stays, unless you give --api-server."
        with kubeconfig.from_inline(self._kubeconfig(token="")) as checked:
            way = f"The server will reach the cluster at {checked.server}" + ", through the proxy" * bool(
                self.choices.proxy_url
            )
        if self.registered:
            return f"Give the server {token}, in place of its credentials for {self.name}. {way}."
        return f"Register {self.name} with the server, and give it {token}. {way}."

    def _credentials(self) -> Row:
        token = self._new_token()
        return {"token": token} if self._keeps_address else {"kubeconfig": self._kubeconfig(token)}

    def _new_token(self) -> str:
        asked = self._token_life
        token = tokens.request_token(self.connection, self.account, asked)
        ends, issued, _ = lifetime_of(Credential(token))
        if ends and issued and ends - issued < min(asked, WEEKEND):
            note(
                f"Warning: {self.name} limits tokens to {humanize.precisedelta(ends - issued)}. "
                "If the server is down for about that long, run this command again."
            )
        return token

    def _kubeconfig(self, token: str) -> str:
        """Return the server's kubeconfig.

        The person's own proxy is left out, as its URL may contain their password or work only on this
        machine.
        """
        endpoint, choices = self.connection.endpoint, self.choices
        cluster = kubeconfig_format.Cluster(
            server=choices.api_server or endpoint.server,
            certificate_authority_data=_certificates_in(choices.authority or endpoint.authority),
            insecure_skip_tls_verify=self._unverified,
            tls_server_name="" if choices.api_server else endpoint.server_name,
            proxy_url=choices.proxy_url,
        )
        return kubeconfig_format.written(self.name, cluster, kubeconfig_format.User(token=token))


def _certificates_in(pem: str) -> str:
    """Return the certificates of a PEM file in base64, without any private key that is beside them."""
    found = re.findall(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", pem)
    if pem and not found:
        raise ClusterError("The certificate authority's file contains no PEM certificate.")
    return base64.b64encode("".join(f"{each}\n" for each in found).encode()).decode()
