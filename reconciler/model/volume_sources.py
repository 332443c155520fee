"""The fields of a PV that say where its data is. Only these are decoded: others may hold a password."""

from msgspec import field

from reconciler.model.meta import Wire


class Attributes(Wire, frozen=True):
    """Of a CSI volume, or the options of a FlexVolume."""

    server: str = ""
    ip: str = ""
    share: str = ""
    path: str = ""
    volume: str = ""
    source: str = ""
    # The NFS and SMB drivers take either spelling.
    subdir: str = ""
    sub_dir: str = ""
    sub_path: str = ""
    share_name: str = ""
    container_name: str = ""
    storage_account: str = ""
    volume_id: str = ""
    iqn: str = ""
    lun: str | int = ""
    cluster_id: str = field(default="", name="clusterID")
    pool: str = ""
    fs_name: str = ""
    image_name: str = ""
    root_path: str = ""
    subvolume_path: str = ""


class CsiSource(Wire, frozen=True):
    driver: str = ""
    volume_handle: str = ""
    volume_attributes: Attributes = Attributes()


class FlexSource(Wire, frozen=True):
    driver: str = ""
    options: Attributes = Attributes()


class Directory(Wire, frozen=True):
    path: str = ""
    server: str = ""


class Disk(Wire, frozen=True):
    """Each source fills the one field that is its name for a disk."""

    volume_id: str = field(default="", name="volumeID")
    disk_uri: str = field(default="", name="diskURI")
    pd_id: str = field(default="", name="pdID")
    dataset_uuid: str = field(default="", name="datasetUUID")
    dataset_name: str = ""
    pd_name: str = ""
    share_name: str = ""
    volume_path: str = ""
    volume_name: str = ""
    volume: str = ""


class Lun(Wire, frozen=True):
    lun: int = 0
    iqn: str = ""
    target_wwns: tuple[str, ...] = field(default=(), name="targetWWNs")
    wwids: tuple[str, ...] = ()


class RbdImage(Wire, frozen=True):
    image: str = ""
    pool: str = "rbd"


class VolumeSources(Wire, frozen=True):
    """The volume sources that a PV's spec can have. A PV has exactly one."""

    csi: CsiSource | None = None
    flex_volume: FlexSource | None = None
    local: Directory | None = None
    host_path: Directory | None = None
    nfs: Directory | None = None
    cephfs: Directory | None = None
    glusterfs: Directory | None = None
    iscsi: Lun | None = None
    fc: Lun | None = None
    rbd: RbdImage | None = None
    aws_elastic_block_store: Disk | None = None
    azure_disk: Disk | None = None
    azure_file: Disk | None = None
    cinder: Disk | None = None
    flocker: Disk | None = None
    gce_persistent_disk: Disk | None = None
    photon_persistent_disk: Disk | None = None
    portworx_volume: Disk | None = None
    quobyte: Disk | None = None
    scale_io: Disk | None = field(default=None, name="scaleIO")
    storageos: Disk | None = None
    vsphere_volume: Disk | None = None
