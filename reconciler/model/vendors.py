"""Guesses from its name which storage system a CSI driver or an API group belongs to."""

import re
from functools import lru_cache

# Words that occur in many unrelated names. Clouds are among them, as they have operators for more than disks.
_COMMON = frozenset(
    {
        *("com", "org", "net", "dev", "k8s", "csi", "kubernetes", "driver", "storage", "disk", "file"),
        *("block", "local", "volume", "cluster", "node", "plugin", "example", "cloud", "nfs", "openshift"),
        *("aws", "azure", "gke", "google", "alibabacloud", "openstack", "vmware", "oracle", "oraclecloud"),
    }
)


@lru_cache(maxsize=4096)
def vendors_of(name: str, kind: str = "") -> frozenset[str]:
    """Return the distinctive words in a driver's name, or in an API group and the first word of a kind.

    `rook-ceph.rbd.csi.ceph.com` and `ceph.rook.io` share two such words. `linstor.csi.linbit.com` shares one
    with the kind LinstorCluster.
    """
    words = (*re.split(r"[.-]", name), *re.findall(r"^[A-Z][a-z]+", kind))
    return frozenset(word.lower() for word in words if len(word) > 2) - _COMMON
