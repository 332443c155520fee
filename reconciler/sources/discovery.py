"""Finds which kinds a cluster serves, and in which version. A kind is absent only if the cluster says so."""

from dataclasses import dataclass
from typing import TypeVar

import msgspec

from reconciler.model.decode import MALFORMED
from reconciler.model.kinds import BUILT_IN_GROUPS, Kind
from reconciler.model.meta import Wire
from reconciler.sources.connection import Connection
from reconciler.sources.errors import BadReply, ClusterError, NotKubernetes, ends_the_read

T = TypeVar("T")


@dataclass(frozen=True)
class Served:
    # For a custom kind, the name and scope are filled in from the cluster's answer.
    kind: Kind
    api_version: str


class _Version(Wire, frozen=True):
    version: str


class _Group(Wire, frozen=True):
    name: str
    versions: tuple[_Version, ...] | None = None
    preferred_version: _Version | None = None


class _Groups(Wire, frozen=True):
    groups: tuple[_Group, ...]


class _Resource(Wire, frozen=True):
    name: str
    kind: str
    namespaced: bool
    verbs: tuple[str, ...] | None = None


class _Resources(Wire, frozen=True):
    resources: tuple[_Resource, ...]


class Discovery:
    """API discovery for a single read, so that it cannot go stale.

    Creating it raises ClusterError if the cluster cannot be reached at all.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._resources: dict[str, _Resources | ClusterError] = {}
        self._groups: dict[str, _Group] = {}
        self._failure: ClusterError | None = None
        try:
            self._groups = {group.name: group for group in self._get("/apis", _Groups).groups}
        except ClusterError as error:
            if ends_the_read(error) or error.status in (0, 404) or 300 <= error.status < 400:
                raise
            self._failure = error
        else:
            if "apps" not in self._groups:
                self._failure = BadReply("its list of API groups is incomplete")

    def find(self, kind: Kind) -> Served | None:
        """Return how the cluster serves the kind, or None if it does not.

        Raise ClusterError if that cannot be determined.
        """
        offered = self._versions(kind.group)
        understood = [version for version in kind.versions or offered if version in offered]
        if kind.group in BUILT_IN_GROUPS and kind.versions:
            return Served(kind, _api_version(kind, (understood or kind.versions)[0]))
        if self._failure:
            raise _failed("discovery", self._failure)
        if kind.group in self._groups and not offered:
            raise BadReply(f"discovery of {kind.group} is stale: it lists no version")
        # A group's kinds need not all be in the same versions: Kruise's are not.
        for version in dict.fromkeys((*understood, *offered)):
            api_version = _api_version(kind, version)
            resource = next((r for r in self._resources_in(api_version) if r.name == kind.plural), None)
            if resource is None:
                continue
            if version not in understood:
                raise BadReply(f"it is served as {version}, and only {', '.join(kind.versions)} can be read")
            if not kind.versions:
                kind = msgspec.structs.replace(kind, name=resource.kind, namespaced=resource.namespaced)
            return Served(kind, api_version)
        return None

    @property
    def groups(self) -> list[str]:
        return list(self._groups)

    def listable(self, group: str) -> list[Served]:
        """Return the group's listable kinds, each in the best version that has it. May raise ClusterError."""
        found: dict[str, Served] = {}
        for version in self._versions(group):
            api_version = f"{group}/{version}"
            for resource in self._resources_in(api_version):
                if "/" not in resource.name and "list" in (resource.verbs or ()):
                    kind = Kind(group, resource.kind, resource.name, (), resource.namespaced)
                    found.setdefault(resource.name, Served(kind, api_version))
        return list(found.values())

    def _versions(self, name: str) -> list[str]:
        group = self._groups.get(name)
        if group is None:
            return []
        versions = (group.preferred_version, *(group.versions or ()))
        return list(dict.fromkeys(entry.version for entry in versions if entry and entry.version))

    def _resources_in(self, api_version: str) -> tuple[_Resource, ...]:
        if api_version not in self._resources:
            try:
                self._resources[api_version] = self._get(f"/apis/{api_version}", _Resources)
            except ClusterError as error:
                known = _failed(f"discovery of {api_version}", error)
                self._resources[api_version] = known
                raise (known if error.status and not ends_the_read(error) else error) from None
        found = self._resources[api_version]
        if isinstance(found, ClusterError):
            raise found
        if not found.resources:
            # An empty list is what the API server shows for an aggregated API whose own server has not
            # answered.
            raise BadReply(f"discovery of {api_version} is stale: it lists no resource")
        return found.resources

    def _get(self, path: str, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self._connection.get(path), type=shape)
        except MALFORMED:
            raise NotKubernetes(self._connection.server + path) from None


def _failed(what: str, cause: ClusterError) -> BadReply:
    error = BadReply(f"{what} failed: {cause}")
    error.passing = cause.passing
    return error


def _api_version(kind: Kind, version: str) -> str:
    return f"{kind.group}/{version}" if kind.group else version
