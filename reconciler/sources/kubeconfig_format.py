"""The parts of a kubeconfig that Fleetkeeper understands. Parsing one runs nothing and reads nothing."""

from typing import Any

import msgspec

from reconciler.model.decode import without_nulls
from reconciler.sources.errors import BadCredentials
from reconciler.sources.exec_plugin import Plugin
from reconciler.sources.yaml_values import BadYaml, yaml_documents


class _Section(msgspec.Struct, frozen=True, rename="kebab", omit_defaults=True):
    def __repr__(self) -> str:
        # Hide the fields, which may be credentials. Tracebacks and error trackers print local variables.
        return f"<{type(self).__name__}>"


class Extension(_Section, frozen=True):
    name: str = ""
    extension: Any = None


class Cluster(_Section, frozen=True):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class AuthProvider(_Section, frozen=True):
    name: str = ""
    config: dict[str, Any] = {}


class User(_Section, frozen=True):
    token: str | int = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    exec: Plugin | None = None
    auth_provider: AuthProvider | None = None
    act_as: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class Context(_Section, frozen=True):
    cluster: str | int = ""
    user: str | int = ""
    namespace: str | int = ""


class Entry(_Section, frozen=True):
    """One row of `clusters`, `users` or `contexts`."""

    name: str | int = ""
    cluster: Cluster = Cluster()
    user: User = User()
    context: Context = Context()


class Kubeconfig(_Section, frozen=True):
    current_context: str | int = ""
    clusters: tuple[Entry, ...] = ()
    users: tuple[Entry, ...] = ()
    contexts: tuple[Entry, ...] = ()


def written(context: str, cluster: Cluster, user: User) -> str:
    """Return the text of a kubeconfig that has this one context."""
    config = Kubeconfig(
        current_context=context,
        clusters=(Entry(context, cluster=cluster),),
        users=(Entry(context, user=user),),
        contexts=(Entry(context, context=Context(context, context)),),
    )
    return msgspec.json.encode(config).decode()


def parse(text: bytes, name: str) -> Kubeconfig:
    try:
        documents = [document for document in yaml_documents(text) if document is not None]
        if len(documents) > 1:
            raise BadCredentials(f"{name} contains several documents. Give one kubeconfig.")
        return msgspec.convert(without_nulls(documents[0]) if documents else {}, Kubeconfig)
    except BadYaml as error:
        raise BadCredentials(f"{name} is not valid YAML: {error}.") from None
    except msgspec.ValidationError as error:
        raise BadCredentials(f"{name} is not a kubeconfig: {error}.") from None
