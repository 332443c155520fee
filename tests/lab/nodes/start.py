"""Start a control plane with all of Kubernetes' controllers, and real nodes beside it."""

import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor

from tests.lab.control_plane import controller_manager, scheduler, start_api_server
from tests.lab.crds import definitions
from tests.lab.neighbours.kruise import kruise_definitions, start_kruise
from tests.lab.neighbours.programs import supplied
from tests.lab.nodes.cluster import NodeLab
from tests.lab.nodes.images import write_busybox_images
from tests.lab.nodes.machine import API_ADDRESS, GATEWAY, check_machine, private_network
from tests.lab.nodes.node import SHARED_DISKS, Node
from tests.lab.nodes.storage import DirectoryStandIn, add_storage_classes, start_csi_driver
from tests.lab.standins.runner import StandIns

CSI_PROGRAMS = ("hostpathplugin", "csi-node-driver-registrar", "csi-provisioner")
API_SERVER_FLAGS = (
    # Every interface is one of the lab's private network.
    "--bind-address=0.0.0.0",
    f"--advertise-address={GATEWAY}",
    "--kubelet-preferred-address-types=InternalIP",
    "--allow-privileged",
    # A real cluster waits 300 seconds before it evicts the pods of a silent node.
    "--default-unreachable-toleration-seconds=3",
)


@contextlib.contextmanager
def start_node_lab(real=None, *, nodes=2):
    """Yield a NodeLab with the nodes `node-1`..., and with the Kruise and the CSI driver in `real`.

    Until it ends, the calling thread and all that it starts are in the lab's network, and reach nothing else.
    """
    check_machine()
    for program in CSI_PROGRAMS if real else ():
        supplied(real, program)
    with (
        private_network() as outside,
        start_api_server(NodeLab, 443, *API_SERVER_FLAGS, addresses=[API_ADDRESS]) as lab,
        contextlib.ExitStack() as stack,
    ):
        lab.outside = ("nsenter", f"--net={outside}")
        lab.define(*(kruise_definitions(real) if real else definitions("v1alpha1")))
        add_storage_classes(lab, csi=bool(real))
        SHARED_DISKS.mkdir(exist_ok=True)
        stack.enter_context(_all_controllers(lab))
        stack.enter_context(scheduler(lab))
        for number in range(1, nodes + 1):
            node = Node(lab, number)
            lab.nodes[node.name] = node
            stack.callback(node.power_off)
            if real:
                node.daemons.append(functools.partial(start_csi_driver, real))
        images = write_busybox_images(lab.folder / "busybox.tar")
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: node.power_on(images), lab.nodes.values()))
        stand_ins = StandIns(lab, clonesets=not real, kubelet=False, provisioner=DirectoryStandIn)
        lab.stand_ins = stack.enter_context(stand_ins)
        if real:
            stack.enter_context(start_kruise(lab, real))
        for name in lab.nodes:
            lab.revive_node(name)
        yield lab


def _all_controllers(lab):
    own_disks = f'mount --bind "$0" {SHARED_DISKS} && exec "$@"'
    return controller_manager(
        lab,
        ["*"],
        "--enable-hostpath-provisioner",
        f"--service-account-private-key-file={lab.folder}/tls.key",
        f"--root-ca-file={lab.authority}",
        "--node-monitor-period=1s",
        "--node-monitor-grace-period=20s",
        under=["unshare", "--mount", "sh", "-c", own_disks, lab.disks],
    )
