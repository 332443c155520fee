"""Runs a kubeconfig's `exec` plugin. The official client's runner has no time limit and hides failures."""

import contextlib
import os
import signal
import subprocess
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from reconciler.sources.credentials import Credential, CredentialSource
from reconciler.sources.errors import BadCredentials

TIMEOUT_SECONDS = 20.0
# A person may have to sign in through a browser.
INTERACTIVE_TIMEOUT_SECONDS = 300.0


class Variable(msgspec.Struct, frozen=True):
    name: str
    value: str = ""


class Plugin(msgspec.Struct, frozen=True, rename="camel"):
    command: str = ""
    api_version: str = "client.authentication.k8s.io/v1"
    args: tuple[str, ...] | None = None
    env: tuple[Variable, ...] | None = None
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class _Status(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Reply(msgspec.Struct):
    status: _Status


# Cached, because a worker reconnects for each read, and a plugin takes a second or calls a cloud API.
_issued: dict[tuple[Plugin, Path, str], Credential] = {}


def plugin_source(
    plugin: Plugin, directory: Path, cluster: dict[str, Any], key_pair: str, *, interactive: bool
) -> CredentialSource:
    key = (plugin, directory, str(cluster))
    interactive = interactive and plugin.interactive_mode != "Never"

    def current(refused: bool) -> Credential:
        credential = _issued.get(key)
        if refused or credential is None or credential.expired:
            credential = _issued[key] = _parse(plugin, _run(plugin, directory, cluster, interactive))
        return credential if credential.key_pair else replace(credential, key_pair=key_pair)

    return current


def _run(plugin: Plugin, directory: Path, cluster: dict[str, Any], interactive: bool) -> bytes:
    spec = {"interactive": interactive} | ({"cluster": cluster} if plugin.provide_cluster_info else {})
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    environment = {
        **os.environ,
        **{variable.name: variable.value for variable in plugin.env or ()},
        "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
    }
    command = str(directory / plugin.command) if os.sep in plugin.command else plugin.command
    name = f"The exec plugin {plugin.command}"
    timeout = INTERACTIVE_TIMEOUT_SECONDS if interactive else TIMEOUT_SECONDS
    try:
        process = subprocess.Popen(
            [command, *(plugin.args or ())],
            env=environment,
            stdin=sys.stdin if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if interactive else subprocess.PIPE,
            # In a process group of its own, the plugin can be killed together with its children.
            start_new_session=not interactive,
        )
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "its arguments are not valid"
        raise BadCredentials(f"{name} could not be started: {cause}. {plugin.install_hint}".strip()) from None

    with process:
        try:
            output, complaint = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise BadCredentials(
                f"{name} gave no answer in {timeout:g} s. Run it by hand to see what it waits for."
            ) from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    (os.kill if interactive else os.killpg)(process.pid, signal.SIGKILL)
    if process.returncode:
        raise BadCredentials(
            f"{name} failed with exit code {process.returncode}{_last_words(plugin, complaint)}"
        )
    return output


def _last_words(plugin: Plugin, complaint: bytes | None) -> str:
    """Return the last line of the plugin's standard error, without anything that may be a credential.

    The result is shown to users and stored.
    """
    lines = (complaint or b"").decode(errors="replace").strip().splitlines()
    if not lines:
        return ". Run it by hand to see why."
    given = [*(variable.value for variable in plugin.env or ()), *(plugin.args or ())]
    secrets = [value.rpartition("=")[2] or value for value in given]
    words = (
        "…" if len(word) > 30 or any(len(secret) >= 8 and secret in word for secret in secrets) else word
        for word in lines[-1].split()
    )
    return ": " + " ".join(words)[:300]


def _parse(plugin: Plugin, output: bytes) -> Credential:
    try:
        status = msgspec.json.decode(output, type=_Reply).status
    except (msgspec.DecodeError, UnicodeDecodeError):
        status = _Status()
    has_pair = status.client_certificate_data and status.client_key_data
    if not status.token and not has_pair:
        raise BadCredentials(
            f"The exec plugin {plugin.command} printed no ExecCredential with a token or a certificate."
        )
    key_pair = f"{status.client_certificate_data}\n{status.client_key_data}" if has_pair else ""
    return Credential(status.token.strip(), key_pair, status.expiration_timestamp)
