"""Which PVs lose their data when another is reclaimed, for each way that a source spells its place."""

import msgspec
import pytest

from reconciler.executor.manifests import redacted
from reconciler.model.decode import decode_object
from reconciler.planner.claims.disks import disk_is_understood
from tests import builders as b

AZURE = "/subscriptions/s/resourceGroups/RG/providers/Microsoft.Compute/disks/"
GKE = "pd.csi.storage.gke.io"
EFS, BLOB, PATTERN = "efs.csi.aws.com", "blob.csi.azure.com", "${pvc.metadata.name}"
IQN = "iqn.2001-04.com.example:disk"


def csi(driver, handle, **attributes):
    return {"csi": {"driver": driver, "volumeHandle": handle, "volumeAttributes": attributes}}


def nfs(path, server="nas"):
    return {"nfs": {"server": server, "path": path}}


def nfs_csi(subdir, name):
    return csi("nfs.csi.k8s.io", f"nas#export#{subdir}#{name}#", server="nas", share="/export", subdir=subdir)


def smb(subdir, name):
    return csi("smb.csi.k8s.io", f"nas/share#{subdir}#{name}#", source="//nas/share", subDir=subdir)


def rbd(image, cluster="one"):
    return csi(
        "rook-ceph.rbd.csi.ceph.com", f"{cluster}-{image}", clusterID=cluster, pool="p", imageName=image
    )


def subvolume(name):
    return csi("cephfs.csi.ceph.com", name, clusterID="one", subvolumePath=f"/volumes/csi/{name}/0a1b")


def on_node(path, *nodes, source="local", key=b.HOSTNAME, part="matchExpressions"):
    terms = [{part: [{"key": key, "operator": "In", "values": list(nodes)}]}]
    return {source: {"path": path}} | (
        {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if nodes else {}
    )


def by_name(node):
    return on_node("/d", node, key="metadata.name", part="matchFields")


def volume(name, source):
    return b.manifest("v1", "PersistentVolume", name, namespace="", **source)


def takes(destroyed, other):
    nodes = [b.node(name, labels={b.HOSTNAME: f"host-{name}"}) for name in ("a", "b")]
    snapshot = b.snapshot(nodes, volume("one", destroyed), volume("two", other))
    return [each.name for each in snapshot.others_on_disk(snapshot.volumes["one"])] == ["two"]


# A source, another on the same data, and a near miss.
SAME = {
    "local": (on_node("/d", "a"), on_node("/x/../d/", "a", source="hostPath"), on_node("/d", "b")),
    "any node": (on_node("/d", "a"), on_node("/d", source="hostPath"), on_node("/e", source="hostPath")),
    "one of several nodes": (on_node("/d", "a"), on_node("/d", "b", "a"), on_node("/d", "b", "c")),
    "node by name": (on_node("/d", "host-a"), by_name("a"), by_name("b")),
    "unknown node": (on_node("/d", "host-a"), by_name("gone"), on_node("/e", "host-a")),
    "nfs": (nfs("/export/db"), nfs("/export//db/", "NAS."), nfs("/export/db", "other")),
    "nfs csi": (nfs_csi("db", "one"), nfs_csi("db", "two"), nfs_csi("db-2", "two")),
    "nfs csi's first handles": (
        nfs_csi("db", "one"),
        csi("nfs.csi.k8s.io", "nas/export/db"),
        csi("nfs.csi.k8s.io", "nas/export/web"),
    ),
    "nfs both ways": (nfs_csi("db", "one"), nfs("/export/db"), nfs("/export/web")),
    "nfs static": (
        nfs_csi("db", "one"),
        csi("nfs.csi.k8s.io", "any", server="nas", share="/export/db"),
        csi("nfs.csi.k8s.io", "any", server="nas", share="/export", subDir="web"),
    ),
    "nfs by another driver": (
        nfs("/vol"),
        csi("filestore.csi.storage.gke.io", "x", ip="nas", volume="vol"),
        csi("filestore.csi.storage.gke.io", "x", ip="nas", volume="other"),
    ),
    "smb": (smb("db", "one"), smb("DB", "two"), smb("web", "two")),
    "ebs": (
        {"awsElasticBlockStore": {"volumeID": "aws://us-east-1a/vol-1"}},
        csi("ebs.csi.eks.amazonaws.com", "vol-1"),
        csi("ebs.csi.aws.com", "vol-2"),
    ),
    "efs": (
        csi("efs.csi.aws.com", "fs::ap"),
        csi("efs.csi.aws.com", "fs:/:ap"),
        csi("efs.csi.aws.com", "fs::b"),
    ),
    "efs v3": (csi(EFS, "efs:fs::ap"), csi(EFS, "fs::ap"), csi(EFS, "efs:fs::b")),
    "s3 files": (csi(EFS, "s3files:fs::ap"), csi(EFS, "s3files:fs:/:ap"), csi(EFS, "s3files:fs::b")),
    "azure blob": (csi(BLOB, "rg#a#c#one#ns#"), csi(BLOB, "#A#c#two#ns#"), csi(BLOB, "rg#b#c#two#ns#")),
    "azure blob static": (
        csi(BLOB, "rg#a#c#one#ns#"),
        csi(BLOB, "any", containerName="c"),
        csi(BLOB, "any", containerName="c", storageAccount="b"),
    ),
    "azure blob by pattern": tuple(
        csi(BLOB, f"rg#a#{handle}", containerName=PATTERN) for handle in ("c#one", "c#two", "d#two")
    ),
    "azure file by pattern": tuple(
        csi("file.csi.azure.com", f"rg#a#{handle}", shareName=PATTERN) for handle in ("s##1", "s##2", "t##2")
    ),
    "juicefs": tuple(
        csi("csi.juicefs.com", name, subPath=path) for name, path in (("1", "db"), ("2", "db/"), ("2", "web"))
    ),
    "gce": (
        csi(GKE, "projects/p/zones/a/disks/d"),
        {"gcePersistentDisk": {"pdName": "d"}},
        csi(GKE, "projects/p/zones/b/disks/d"),
    ),
    "azure disk": (
        {"azureDisk": {"diskName": "d", "diskURI": f"{AZURE}d"}},
        csi("disk.csi.azure.com", f"{AZURE}d".lower()),
        csi("disk.csi.azure.com", f"{AZURE}e"),
    ),
    "azure file": (
        csi("file.csi.azure.com", "rg#account#share###ns"),
        {"azureFile": {"shareName": "share", "secretName": "key"}},
        csi("file.csi.azure.com", "rg#other#share###ns"),
    ),
    "azure file static": (
        csi("file.csi.azure.com", "rg#account#share###ns"),
        csi("file.csi.azure.com", "any", shareName="share"),
        csi("file.csi.azure.com", "any", shareName="other"),
    ),
    "cinder": ({"cinder": {"volumeID": "1"}}, csi("cinder.csi.openstack.org", "1"), csi("other.io", "1")),
    "portworx": (
        {"portworxVolume": {"volumeID": "1"}},
        csi("pxd.portworx.com", "1"),
        csi("pxd.portworx.com", "2"),
    ),
    "vsphere": (
        {"vsphereVolume": {"volumePath": "[ds] k/a.vmdk"}},
        csi("csi.vsphere.vmware.com", "[ds] k/a.vmdk"),
        {"vsphereVolume": {"volumePath": "[ds] k/b.vmdk"}},
    ),
    "iscsi": (
        {"iscsi": {"targetPortal": "a", "iqn": IQN, "lun": 0}},
        csi("iscsi.csi.k8s.io", "x", targetPortal="b", iqn=IQN, lun="0"),
        {"iscsi": {"targetPortal": "a", "iqn": IQN, "lun": 1}},
    ),
    "fc": (
        {"fc": {"targetWWNs": ["aa", "bb"], "lun": 2}},
        {"fc": {"targetWWNs": ["BB"], "lun": 2}},
        {"fc": {"targetWWNs": ["aa", "bb"], "lun": 3}},
    ),
    "wwid": ({"fc": {"wwids": ["36"]}}, {"fc": {"wwids": ["36"]}}, {"fc": {"wwids": ["37"]}}),
    "rbd": (rbd("img"), {"rbd": {"pool": "p", "image": "img"}}, rbd("img", "two")),
    "rbd static": (
        rbd("img"),
        csi("rbd.csi.ceph.com", "img", pool="p"),
        csi("rbd.csi.ceph.com", "img", pool="q"),
    ),
    "cephfs": (subvolume("v"), {"cephfs": {"path": "/volumes/csi/v"}}, subvolume("w")),
    "glusterfs": ({"glusterfs": {"path": "v"}}, {"glusterfs": {"path": "/v"}}, {"glusterfs": {"path": "w"}}),
    "flex": tuple({"flexVolume": {"driver": "a/disk", "options": {"volumeId": name}}} for name in "112"),
    "scaleio": tuple({"scaleIO": {"volumeName": name}} for name in "112"),
}


@pytest.mark.parametrize(("one", "same", "apart"), SAME.values(), ids=SAME)
def test_either_takes_the_others_data_and_a_near_miss_does_not(one, same, apart):
    assert (takes(one, same), takes(same, one)) == (True, True)
    assert (takes(one, apart), takes(apart, one)) == (False, False)


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        (nfs("/export"), nfs("/export/shop/db")),
        (nfs("/"), nfs_csi("db", "one")),
        (csi("nfs.csi.k8s.io", "nas/export##", server="nas", share="/export"), nfs_csi("db", "one")),
        (on_node("/d", "a"), on_node("/d/db", "a")),
        ({"cephfs": {"monitors": ["m"]}}, subvolume("v")),
        (csi("efs.csi.aws.com", "fs"), csi("efs.csi.aws.com", "fs::ap")),
    ],
)
def test_a_directory_takes_those_inside_it_and_not_the_root_above(outer, inner):
    assert (takes(outer, inner), takes(inner, outer)) == (True, False)


def test_a_driver_that_gives_every_volume_the_parents_address_is_judged_by_its_handles():
    assert not takes(*(csi("nas.example.com", name, server="nas", path="/export") for name in "ab"))


def test_volumes_stored_without_their_paths_share_nothing():
    assert not takes({"local": {}}, {"local": {}})


def test_no_secret_of_a_driver_is_held_or_logged():
    source = csi("smb.csi.k8s.io", "h", source="//nas/share", password="hunter2")
    flex = {"flexVolume": {"driver": "a/cifs", "options": {"password": "hunter2"}}}
    manifest = volume("pv", source | flex | {"mountOptions": ["ro", "password=hunter2"]})
    for kept in (decode_object(manifest), redacted(manifest)):
        text = msgspec.json.encode(kept)
        assert (b"hunter2" in text, b"//nas/share" in text) == (False, True)


@pytest.mark.parametrize(
    ("source", "understood"),
    [
        (nfs("/export"), True),
        (rbd("img"), True),
        (csi(BLOB, "rg#a#c"), True),
        (csi(EFS, "efs:fs::ap"), False),
        (csi("nas.example.com", "one"), False),
        ({"flexVolume": {"driver": "a/disk"}}, False),
    ],
)
def test_a_disk_is_understood_only_if_its_spec_shows_what_the_driver_deletes(source, understood):
    assert disk_is_understood(decode_object(volume("pv", source))) is understood
