"""external-provisioner and the hostpath CSI driver, for a lab with no real kubelet.

Each PV of the class `hostpath` is a directory that they make and remove. Nothing mounts it.
"""

import contextlib

from tests.lab import manifests
from tests.lab.neighbours.programs import Programs

DRIVER = "hostpath.csi.k8s.io"


@contextlib.contextmanager
def start_hostpath(lab, folder):
    """Yield a function that returns the directory behind a PV."""
    with Programs(lab, folder) as programs:
        socket, disks = programs.home / "csi.sock", programs.home / "disks"
        programs.callback(
            lab.delete, lab.create(manifests.storage_class("hostpath") | {"provisioner": DRIVER})
        )
        flags = (
            f"--endpoint=unix://{socket}",
            f"--statedir={disks}",
            "--nodeid=lab",
            "--enable-topology=false",
        )
        programs.run("hostpathplugin", *flags).wait_until(socket.exists)
        programs.run("csi-provisioner", f"--csi-address={socket}", f"--kubeconfig={lab.kubeconfig}")
        yield lambda volume: disks / volume["spec"]["csi"]["volumeHandle"]
