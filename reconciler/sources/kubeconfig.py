"""Connects to a cluster with a kubeconfig file, a pasted kubeconfig, or the pod's service account.

The official client's kubeconfig loaders are not used. They run commands and read files for whoever wrote the
kubeconfig, with no time limit, and copy keys to temporary files that remain if the process is killed.
"""

import base64
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from kubernetes.client import Configuration
from kubernetes.config.incluster_config import ConfigException, InClusterConfigLoader
from urllib3.util import parse_url

from reconciler.sources.connection import Connection
from reconciler.sources.credentials import Credential, CredentialSource, Fixed, read_text, token_file
from reconciler.sources.errors import BadCredentials
from reconciler.sources.exec_plugin import plugin_source
from reconciler.sources.kubeconfig_format import Cluster, Entry, Kubeconfig, User, parse, written
from reconciler.sources.transport import Endpoint, tls_context

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
MAX_INLINE_BYTES = 1024**2

_ON_THE_SERVER = (
    "run `fleetkeeper connect NAME` where the kubeconfig works, "
    "or put the file on the server and run `fleetkeeper cluster add NAME --kubeconfig FILE`"
)

# Each kubeconfig with the directory that its relative paths start from.
_Files = list[tuple[Kubeconfig, Path]]


@dataclass(frozen=True)
class _Choice:
    context: str
    namespace: str
    cluster: Cluster
    cluster_directory: Path
    user: User
    user_directory: Path


def from_file(
    path: str | Path | None = None, context: str | None = None, *, interactive: bool = False
) -> Connection:
    """Return a connection from a kubeconfig on this machine.

    `path` may list several files, as KUBECONFIG does. `interactive` lets an exec plugin use the terminal.
    """
    return _connect(_choose(_load(path), context), interactive)


def from_inline(text: str, context: str | None = None) -> Connection:
    """Return a connection from a kubeconfig that was pasted into a page or sent to the API.

    Its author must not be able to run commands or read files on this machine, so such fields are refused.
    """
    encoded = text.encode(errors="replace")
    if len(encoded) > MAX_INLINE_BYTES:
        raise BadCredentials(
            "The kubeconfig is over 1 MiB. Keep one context: `kubectl config view --minify --flatten`."
        )
    config = parse(encoded, "The kubeconfig")
    _refuse_all_but_inline(config)
    choice = _choose([(config, Path())], context)
    connection = _connect(choice, interactive=False)
    if not connection.endpoint.private:
        raise BadCredentials("The server's address must start with https://.")
    if key_pair := _key_pair(choice):
        tls_context(connection.endpoint, key_pair)
    return connection


def with_token(text: str, context: str, token: str) -> str:
    """Return one context of an inline kubeconfig as a kubeconfig of its own, with another token."""
    choice = _choose([(parse(text.encode(errors="replace"), "The kubeconfig"), Path())], context)
    user = msgspec.structs.replace(choice.user, token=token, client_certificate_data="", client_key_data="")
    return written(choice.context, choice.cluster, user)


def in_cluster() -> Connection:
    token, authority = SERVICE_ACCOUNT / "token", SERVICE_ACCOUNT / "ca.crt"
    found = Configuration()
    try:
        InClusterConfigLoader(token, authority).load_and_set(found)
    except (ConfigException, OSError) as error:
        raise BadCredentials(f"This is not a pod with a service account: {error} Use a kubeconfig.") from None
    endpoint = Endpoint(found.host, read_text(authority, "service account's authority"))
    # Use our own token source, since the loader would not read the token again after the server refuses it.
    return Connection(endpoint, token_file(token), context="in-cluster")


def paths(path: str | Path | None = None) -> list[Path]:
    """Return the files that kubectl would read: those named, else KUBECONFIG's, else ~/.kube/config."""
    names = str(path or os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    return [Path(name).expanduser().absolute() for name in names if name]


def context_names(path: str | Path | None = None) -> list[str]:
    return _context_names(_load(path))


def servers_by_context(path: str | Path | None = None) -> dict[str, str]:
    files = _load(path)
    return {name: _choose(files, name).cluster.server for name in _context_names(files)}


def current_context(path: str | Path | None = None) -> str:
    return _choose(_load(path), None).context


def _load(path: str | Path | None) -> _Files:
    named = paths(path)
    files = []
    for file in named:
        try:
            files.append((parse(file.read_bytes(), str(file)), file.parent))
        except FileNotFoundError:
            continue
        except OSError as error:
            raise BadCredentials(f"Cannot read the kubeconfig {file}: {error.strerror}.") from None
    if not files:
        raise BadCredentials(
            f"There is no kubeconfig at {', '.join(map(str, named))}. Name one with --kubeconfig."
        )
    return files


def _context_names(files: _Files) -> list[str]:
    return list(dict.fromkeys(str(entry.name) for config, _ in files for entry in config.contexts))


def _choose(files: _Files, wanted: str | None) -> _Choice:
    """Return the context with its cluster and user. As in kubectl, the first file to define one wins."""

    def find(section: str, name: str | int) -> tuple[Entry, Path]:
        for config, directory in files:
            for entry in getattr(config, f"{section}s"):
                if str(entry.name) == str(name):
                    return entry, directory
        choices = f" It has: {', '.join(names[:20])}." if section == "context" else ""
        raise BadCredentials(f'The kubeconfig has no {section} "{name}".{choices}')

    names = _context_names(files)
    if not names:
        raise BadCredentials("The kubeconfig has no contexts. `kubectl config view --minify` shows one.")
    name = wanted or next((str(config.current_context) for config, _ in files if config.current_context), "")
    if not name and len(names) > 1:
        raise BadCredentials(f"The kubeconfig has no current context. Name one of: {', '.join(names[:20])}.")
    name = name or names[0]
    context = find("context", name)[0].context
    cluster, cluster_directory = find("cluster", context.cluster)
    user, user_directory = find("user", context.user) if context.user else (Entry(), Path())
    return _Choice(
        name, str(context.namespace), cluster.cluster, cluster_directory, user.user, user_directory
    )


def _refuse_all_but_inline(config: Kubeconfig) -> None:
    """Raise BadCredentials if the kubeconfig runs a command or names a file.

    Unused entries are checked too, since the text is stored and another context may be chosen later.
    """
    for entry in (*config.users, *config.clusters):
        for field, value in (("exec", entry.user.exec), ("auth-provider", entry.user.auth_provider)):
            if value is not None:
                raise BadCredentials(
                    f"`{field}` is refused in an uploaded kubeconfig, as it would run on the server. "
                    f"Use a service account's `token`, {_ON_THE_SERVER}."
                )
        for field, inline, path in (
            ("tokenFile", "token", entry.user.token_file),
            ("client-certificate", "client-certificate-data", entry.user.client_certificate),
            ("client-key", "client-key-data", entry.user.client_key),
            ("certificate-authority", "certificate-authority-data", entry.cluster.certificate_authority),
        ):
            if path:
                raise BadCredentials(
                    f"`{field}` is refused in an uploaded kubeconfig, as it names a file on the server. "
                    f"Use `{inline}` (`kubectl config view --minify --flatten` inlines certificates), "
                    f"{_ON_THE_SERVER}."
                )


def _connect(choice: _Choice, interactive: bool) -> Connection:
    cluster = choice.cluster
    authority = _pem(
        "certificate-authority",
        cluster.certificate_authority_data,
        cluster.certificate_authority,
        choice.cluster_directory,
    )
    endpoint = Endpoint(
        server=_address(cluster.server),
        authority=authority,
        verify=not cluster.insecure_skip_tls_verify,
        server_name=cluster.tls_server_name,
        proxy=cluster.proxy_url,
        compress=not cluster.disable_compression,
    )
    if authority:
        tls_context(endpoint, "")
    if not re.fullmatch(r"([\w-]{1,63}(\.|$))*|[\da-fA-F:]+", endpoint.server_name, re.ASCII):
        raise BadCredentials("`tls-server-name` is not a host name.")
    if endpoint.proxy and not _is_address(endpoint.proxy, "http", "https", "socks5"):
        raise BadCredentials("`proxy-url` must be an address such as http://host:3128.")
    credentials = _credentials(choice, endpoint, interactive)
    return Connection(
        endpoint,
        credentials,
        context=choice.context,
        namespace=choice.namespace,
        headers=_impersonation(choice.user),
    )


def _is_address(text: str, *schemes: str) -> bool:
    try:
        url = parse_url(text)
        return url.scheme in schemes and bool((url.host or "").encode("idna")) and text.isprintable()
    except ValueError:
        return False


def _address(server: str) -> str:
    server = server.strip() if "://" in server else f"https://{server.strip()}"
    # Refuse `@`, since a password in the address would be shown wherever the address is.
    if not _is_address(server, "http", "https") or any(mark in server for mark in "@?#"):
        raise BadCredentials("The cluster's `server` must be an address such as https://host:6443.")
    return parse_url(server).url.rstrip("/")


def _pem(field: str, data: str, path: str, directory: Path) -> str:
    if not data:
        return read_text(directory / path, field) if path else ""
    try:
        return base64.b64decode("".join(data.split()), validate=True).decode()
    except ValueError:
        raise BadCredentials(
            f"`{field}-data` is not PEM in base64. `kubectl config view` hides it unless given --flatten."
        ) from None


def _key_pair(choice: _Choice) -> str:
    user, directory = choice.user, choice.user_directory
    certificate = _pem("client-certificate", user.client_certificate_data, user.client_certificate, directory)
    key = _pem("client-key", user.client_key_data, user.client_key, directory)
    return f"{certificate}\n{key}" if certificate or key else ""


def _credentials(choice: _Choice, endpoint: Endpoint, interactive: bool) -> CredentialSource:
    user, key_pair = choice.user, _key_pair(choice)
    token = str(user.token).strip()
    if token == "REDACTED":
        raise BadCredentials("The token is REDACTED. `kubectl config view` hides it unless given --flatten.")
    if user.token_file:
        return token_file(choice.user_directory / user.token_file, key_pair)
    if user.exec and not token:
        cluster = _cluster_for_plugin(choice.cluster, endpoint)
        return plugin_source(user.exec, choice.user_directory, cluster, key_pair, interactive=interactive)
    if user.auth_provider and not token:
        # Use the ID token as it is. Renewing it would spend the refresh token that kubectl keeps in this
        # file.
        token = str(user.auth_provider.config.get("id-token", ""))
        if not token:
            raise BadCredentials("This `auth-provider` has no `id-token`. Use its `exec` plugin instead.")
    if user.username and not token and not key_pair:
        raise BadCredentials("Kubernetes no longer takes a username and password. Use a token.")
    return Fixed(Credential(token, key_pair))


def _cluster_for_plugin(cluster: Cluster, endpoint: Endpoint) -> dict[str, Any]:
    extensions = {extension.name: extension.extension for extension in cluster.extensions}
    fields = {
        "server": endpoint.server,
        "tls-server-name": endpoint.server_name,
        "insecure-skip-tls-verify": not endpoint.verify,
        "certificate-authority-data": base64.b64encode(endpoint.authority.encode()).decode(),
        "proxy-url": endpoint.proxy,
        "config": extensions.get("client.authentication.k8s.io/exec"),
    }
    return {name: value for name, value in fields.items() if value}


def _impersonation(user: User) -> list[tuple[str, str]]:
    """Return the impersonation headers for the kubeconfig's `as` fields.

    Ignoring those fields would act with more rights than the kubeconfig's author meant to give.
    """
    headers = [
        ("Impersonate-User", user.act_as),
        ("Impersonate-Uid", user.as_uid),
        *(("Impersonate-Group", group) for group in user.as_groups),
        *(
            (f"Impersonate-Extra-{quote(key, safe='')}", value)
            for key, values in user.as_user_extra.items()
            for value in values
        ),
    ]
    if not all(value.isascii() and value.isprintable() for _, value in headers):
        raise BadCredentials("The names in `as` and `as-groups` must be printable ASCII.")
    return [(name, value) for name, value in headers if value]
