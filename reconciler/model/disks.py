"""Works out where each PV's data is stored, and so which other PVs lose data when one is reclaimed.

Two PVs can point at the same storage, even through different volume sources. So each source is turned into a
`Place`, a path in a common form. For example:

| PV | Source                         | Path                              |
|----|--------------------------------|-----------------------------------|
| a  | nfs: filer, /export/team       | nfs, filer, export, team          |
| b  | nfs: filer, /export/team/logs  | nfs, filer, export, team, logs    |

Reclaiming PV a deletes the data of PV b, which is inside it. Reclaiming b leaves a's own files alone.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import astuple

from reconciler.model.node import HOSTNAME_LABEL, Node
from reconciler.model.storage import Volume, VolumeSpec
from reconciler.model.volume_sources import Attributes, CsiSource

Scope = tuple[str, str]
ANYWHERE: Scope = ("", "")
_NO_ATTRIBUTES = Attributes()
_NODE_NAME_FIELD = "metadata.name"

# The in-tree sources that name a whole disk, each with the CSI driver that replaced it, or else its own name.
_DISK_SOURCES = {
    "aws_elastic_block_store": "ebs.csi.aws.com",
    "azure_disk": "disk.csi.azure.com",
    "azure_file": "file.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
    "gce_persistent_disk": "pd.csi.storage.gke.io",
    "portworx_volume": "pxd.portworx.com",
    "vsphere_volume": "csi.vsphere.vmware.com",
    **{name: name for name in ("flocker", "photon_persistent_disk", "quobyte", "scale_io", "storageos")},
}
_AZURE_FILE, _AZURE_BLOB, _JUICEFS = "file.csi.azure.com", "blob.csi.azure.com", "csi.juicefs.com"
_SUBDIRECTORY_DRIVERS = ("nfs.csi.k8s.io", "smb.csi.k8s.io")
_OLD_NFS_HANDLE = re.compile(r"([^/]+)/(.*)/([^/]+)")
# EFS is not here: two access points can have one root directory, and their handles do not show that.
_UNDERSTOOD_DRIVERS = frozenset(
    {*_DISK_SOURCES.values(), *_SUBDIRECTORY_DRIVERS, "ebs.csi.eks.amazonaws.com", _AZURE_BLOB, _JUICEFS}
)


class Place(NamedTuple):
    """A disk, or a directory in one. The first part of the path says what kind of storage it is."""

    path: tuple[str, ...]
    # A key and a value that locate the path, such as its node. Equal paths count as different storage only if
    # their keys are equal and their values are not.
    scope: Scope = ANYWHERE


def is_understood(spec: VolumeSpec) -> bool:
    """Return whether `places_of` is known to cover everything that reclaiming the PV deletes.

    PVs of other drivers are compared by their handles, although two handles may lead to one directory.
    """
    if spec.csi:
        driver = spec.csi.driver
        return driver in _UNDERSTOOD_DRIVERS or driver.endswith(("rbd.csi.ceph.com", "cephfs.csi.ceph.com"))
    return spec.flex_volume is None


def places_of(spec: VolumeSpec) -> Iterator[Place]:
    if spec.csi:
        yield from _csi_places(spec.csi)
    elif on_node := spec.local or spec.host_path:
        # A snapshot that an earlier release stored has no paths.
        if on_node.path:
            yield from (Place(("node", *_parts(on_node.path)), scope) for scope in _nodes_of(spec))
    elif spec.nfs:
        yield Place(_nfs(spec.nfs.server, spec.nfs.path))
    elif spec.cephfs:
        yield Place(("cephfs", *_parts(spec.cephfs.path)))
    elif spec.glusterfs:
        yield Place(("glusterfs", *_parts(spec.glusterfs.path)))
    elif spec.rbd:
        yield Place(("rbd", spec.rbd.pool, spec.rbd.image))
    elif lun := spec.iscsi or spec.fc:
        # A LUN is the same disk through any portal, so the portal is left out.
        yield from (Place(_lun(target, lun.lun)) for target in (lun.iqn, *lun.target_wwns) if target)
        yield from (Place(("wwid", wwid.lower())) for wwid in lun.wwids)
    elif flex := spec.flex_volume:
        if flex.options.volume_id:
            yield Place(("flex", flex.driver, flex.options.volume_id))
        yield from _attribute_places(flex.options, ANYWHERE)
    else:
        for source, driver in _DISK_SOURCES.items():
            if disk := getattr(spec, source):
                yield from (_disk(driver, name) for name in astuple(disk) if name)


def main_path(spec: VolumeSpec) -> tuple[str, ...]:
    """Return the one path that best says where the data is, for comparing PVs from different snapshots."""
    # Leave out an unknown driver's address, which may be the same for all of its volumes.
    places = [each for each in places_of(spec) if not (spec.csi and each.scope[0] == spec.csi.driver)]
    if not places:
        return ()
    # Take the last place. The first is the CSI handle, and a later one is in the form that other sources use.
    path, (key, value) = places[-1]
    return (value, *path) if key == "account" else path


def address_of(spec: VolumeSpec) -> tuple[str, ...]:
    """Return the path in the attributes of a driver that is not understood, which `main_path` leaves out."""
    own = (each.path for each in places_of(spec) if spec.csi and each.scope[0] == spec.csi.driver)
    return next(own, ())


def location_of(spec: VolumeSpec) -> str:
    """Return the project and zone of a disk whose name is unique only there, or "" if the PV does not say."""
    return next((value for _, (key, value) in places_of(spec) if key == "location"), "")


def is_cluster_local(path: tuple[str, ...]) -> bool:
    """Return whether the path means different data in each cluster: it is on a node, or behind a Service."""
    match path:
        case ("nfs" | "smb", host, *_):
            return host.removesuffix(".cluster.local").endswith(".svc")
    return path[:1] == ("node",)


def _csi_places(csi: CsiSource) -> Iterator[Place]:
    driver, handle, given = csi.driver, csi.volume_handle, csi.volume_attributes
    if handle:
        yield _disk(driver, handle)
    # Rook puts its namespace before the name of each Ceph driver.
    ceph = ("ceph cluster", given.cluster_id) if given.cluster_id else ANYWHERE
    if driver in _SUBDIRECTORY_DRIVERS:
        yield from map(Place, _subdirectories(csi))
    elif driver.endswith("rbd.csi.ceph.com"):
        yield Place(("rbd", given.pool, given.image_name or handle), ceph)
    elif driver.endswith("cephfs.csi.ceph.com"):
        # A subvolume is /volumes/GROUP/NAME, and is mounted one level further down.
        if path := _parts(given.subvolume_path)[:3] or _parts(given.root_path):
            yield Place(("cephfs", *path), ceph)
    elif driver in (_AZURE_FILE, _AZURE_BLOB):
        name = given.share_name if driver == _AZURE_FILE else given.container_name
        # A StorageClass's pattern is copied to each PV as it was written. The handle has the real name.
        if name and "${" not in name:
            account = given.storage_account.lower()
            scope = ("account", account) if account else _disk(driver, handle).scope
            yield Place((driver, name.lower()), scope)
    elif driver == _JUICEFS:
        # The handle is only the PV's name. The file system is named in a Secret, so assume that all such PVs
        # share one.
        if directory := _parts(given.sub_path):
            yield Place(("juicefs", *directory))
    elif given != _NO_ATTRIBUTES:
        # Some drivers give all their volumes the same parent address, so among one driver's PVs the handle
        # decides.
        yield from _attribute_places(given, (driver, handle))


def _disk(driver: str, name: str) -> Place:
    match driver, name.split("/"), name.split("#"):
        case "ebs.csi.aws.com" | "ebs.csi.eks.amazonaws.com", [*_, disk], _:
            return Place(("ebs.csi.aws.com", disk))
        case "pd.csi.storage.gke.io", [*where, disk], _:
            known = where and "UNSPECIFIED" not in where
            return Place((driver, disk), ("location", "/".join(where)) if known else ANYWHERE)
        case "file.csi.azure.com" | "blob.csi.azure.com", _, [_, account, share, *_]:
            return Place((driver, share.lower()), ("account", account.lower()) if account else ANYWHERE)
        case "disk.csi.azure.com" | "file.csi.azure.com", _, _:
            return Place((driver, name.lower()))
        case "efs.csi.aws.com", _, _:
            # From version 3 of the driver, the type of the file system comes first.
            address = name.removeprefix("efs:").removeprefix("s3files:")
            system, directory, access_point, *_ = *address.split(":"), "", ""
            return Place((driver, system, *_parts(access_point), *_parts(directory)))
    return Place((driver, name))


def _subdirectories(csi: CsiSource) -> list[tuple[str, ...]]:
    """Return the paths of an NFS or SMB volume.

    Its driver mounts by the attributes and deletes by the handle.
    """
    given, fields = csi.volume_attributes, [*csi.volume_handle.split("#"), "", ""]
    subdir = given.subdir or given.sub_dir
    if csi.driver == "nfs.csi.k8s.io":
        mounted = _nfs(given.server, given.share, subdir) if given.server else ()
        # The driver's first releases wrote SERVER/SHARE/DIRECTORY, which it still deletes by.
        if csi.volume_handle.count("#") < 2 and (old := _OLD_NFS_HANDLE.fullmatch(csi.volume_handle)):
            fields = list(old.groups())
        deleted = _nfs(*fields[:3]) if fields[2] else ()
    else:
        mounted = ("smb", *_parts(f"{given.source}/{subdir}".lower())) if given.source else ()
        deleted = ("smb", *_parts("/".join(fields[:2]).lower())) if fields[1] else ()
    # If the mounted path is only a parent of the deleted one, such as the share, it is not this volume's.
    return list(filter(None, (deleted, () if deleted[: len(mounted)] == mounted else mounted)))


def _attribute_places(given: Attributes, scope: Scope) -> Iterator[Place]:
    if (server := given.server or given.ip) and (share := given.share or given.path or given.volume):
        yield Place(_nfs(server, share, given.subdir or given.sub_dir), scope)
    if given.iqn and given.lun != "":
        yield Place(_lun(given.iqn, given.lun), scope)


def _nfs(server: str, *directories: str) -> tuple[str, ...]:
    host = server.lower().strip("[]/.").removesuffix(".cluster.local")
    return "nfs", host, *_parts("/".join(directories))


def _lun(target: str, number: int | str) -> tuple[str, ...]:
    return "lun", target.lower(), str(number)


def _parts(path: str) -> tuple[str, ...]:
    return tuple(filter(None, posixpath.normpath("/" + path.replace("\\", "/")).split("/")))


def _nodes_of(spec: VolumeSpec) -> Iterator[Scope]:
    required = spec.node_affinity.required if spec.node_affinity else None
    if required is None or not required.node_selector_terms:
        yield ANYWHERE
        return
    for term in required.node_selector_terms:
        pins = [r for r in (*term.match_expressions, *term.match_fields) if r.operator == "In" and r.values]
        # Any of these requirements would be correct. Prefer one that names a node, which separates more PVs
        # than a zone.
        pins.sort(key=lambda r: (r.key != HOSTNAME_LABEL, not r.key.lower().endswith(("name", "node", "id"))))
        yield from ((pins[0].key, value) for value in pins[0].values) if pins else (ANYWHERE,)


class Disks:
    def __init__(self, volumes: Iterable[Volume], nodes: Iterable[Node]) -> None:
        self._nodes = nodes
        placed = [(volume, place) for volume in volumes for place in places_of(volume.spec)]
        paths = {place.path for _, place in placed}
        # The PVs at or below each path, by path and then by scope, since a thousand nodes may each have
        # /mnt/ssd0.
        self._within: dict[tuple[str, ...], dict[str, dict[str, list[Volume]]]] = defaultdict(dict)
        depths = sorted({len(path) for path in paths})
        for volume, (path, (key, value)) in placed:
            for depth in depths:
                if depth <= len(path) and (above := path[:depth]) in paths:
                    self._within[above].setdefault(key, {}).setdefault(value, []).append(volume)

    def lost_with(self, volume: Volume) -> list[Volume]:
        """Return the other PVs that lose data if this one is reclaimed.

        Those are the PVs on its disk, in its directory or in a subdirectory. A PV in a parent directory keeps
        its own files, and is not included.
        """
        found: dict[str, Volume] = {}
        for path, scope in places_of(volume.spec):
            for key, by_value in self._within.get(path, {}).items():
                values = [scope[1]] if key == scope[0] else by_value
                for value in values:
                    if not self._on_other_nodes(scope, (key, value)):
                        found |= {other.name: other for other in by_value.get(value, ())}
        return [found[name] for name in sorted(found) if name != volume.name]

    def _on_other_nodes(self, one: Scope, other: Scope) -> bool:
        """Return whether two node affinities that use different label keys select no node in common."""
        if one[0] == other[0]:
            return False
        these, those = self._nodes_by_scope.get(one), self._nodes_by_scope.get(other)
        return these is not None and those is not None and these.isdisjoint(those)

    @cached_property
    def _nodes_by_scope(self) -> dict[Scope, set[str]]:
        index: dict[Scope, set[str]] = defaultdict(set)
        for node in self._nodes:
            for scope in (*node.metadata.labels.items(), (_NODE_NAME_FIELD, node.name)):
                index[scope].add(node.name)
        return index
