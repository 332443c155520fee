"""One node: a kubelet and containerd in namespaces of their own, on the lab's bridge."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from tests.lab import manifests
from tests.lab.credentials import write_kubeconfig
from tests.lab.nodes.machine import API_ADDRESS, BRIDGE, CNI_PLUGINS, GATEWAY, ip
from tests.lab.processes import Child
from tests.lab.tools import tool

# Where Kubernetes' own host-path provisioner makes its PVs. It has no setting for that.
SHARED_DISKS = Path("/tmp/hostpath_pv")
LOCAL_DISKS = "/mnt/disks"
# The kubelet renews its Lease four times in this period.
LEASE_SECONDS = 16
JOIN_CGROUPS = 'for group in /sys/fs/cgroup/*; do echo $$ > "$group/cgroup.procs"; done; exec "$@"'


class Node:
    """Its pods have addresses in 10.88.<number>.0/24, which the tests and all other pods can reach."""

    def __init__(self, lab, number):
        self._lab = lab
        self.name = f"node-{number}"
        self.subnet = f"10.88.{number}"
        self.address = f"{self.subnet}.1"
        self.folder = lab.folder / self.name
        self.disks = self.folder / "disks"
        self.disks.mkdir(parents=True)
        server = f"https://{API_ADDRESS}"
        self.kubeconfig = write_kubeconfig(self.folder / "kubeconfig", server, lab.authority, lab.token)
        # Each is called with the node whenever it is powered on, to start a program such as a CSI driver.
        self.daemons = []
        self._running = contextlib.ExitStack()
        self._holder = self._kubelet = None
        self._write_settings()

    def power_on(self, *images):
        """Start whatever of the node is not running, with these archives of images loaded."""
        if not self._holder:
            self._boot()
            containerd = self.start("containerd", f"--config={self.folder}/containerd.toml")
            containerd.wait_until(lambda: self.run("ctr", "version"))
            for daemon in self.daemons:
                daemon(self)
        for archive in images:
            self.load_image(archive)
        if not self._kubelet:
            self._kubelet = self.start(
                tool("kubelet"),
                f"--config={self.folder}/kubelet.json",
                f"--kubeconfig={self.kubeconfig}",
                f"--node-ip={self.address}",
                "--housekeeping-interval=60s",
            )
        return self._kubelet

    def stop_kubelet(self):
        """Kill the kubelet. The containers go on running, and can still write to their PVs."""
        self._kubelet.stop()
        self._kubelet = None

    def power_off(self):
        """Kill every process of the node. Its disks and images stay."""
        self._running.close()
        self._holder = self._kubelet = None

    def load_image(self, archive):
        self.run("ctr", "--namespace=k8s.io", "images", "import", archive)

    def run(self, *command):
        """Run a command on the node to its end, and return its output."""
        done = subprocess.run([*self._entry(), *command], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, *command, **env):
        """Start a program that lasts until the node is powered off. It logs to the node's folder."""
        log = self.folder / f"{Path(command[0]).name}.log"
        child = Child([*self._entry(), *command], log, env={"PATH": os.environ["PATH"]} | env)
        return self._running.enter_context(child)

    def _entry(self):
        shared = ("--net", "--mount", "--uts", "--ipc", "--cgroup")
        processes = f"--pid=/proc/{self._holder}/ns/pid_for_children"
        return ["nsenter", f"--target={self._holder}", *shared, processes, "sh", "-c", JOIN_CGROUPS, "sh"]

    def _boot(self):
        booted = self.folder / "booted"
        booted.write_text("")
        command = [Path(__file__).with_name("boot.sh"), self.name, self.folder, self._lab.disks, SHARED_DISKS]
        machine = Child(command, self.folder / "boot.log")
        self._running.callback(machine.stop, signal.SIGTERM)
        self._holder = machine.wait_until(lambda: booted.read_text().strip())
        # The kernel may take a while to remove the cable of an earlier boot, so each has a new name.
        cable = f"veth{self._holder}"
        ip(
            f"link add {cable} type veth peer name eth0 netns {self._holder}",
            f"link set {cable} master {BRIDGE} up",
        )
        ip(
            "link set lo up",
            f"link add cni0 address 02:00:00:00:01:{self.subnet.split('.')[-1]:0>2} type bridge",
            "link set eth0 master cni0 up",
            f"address add {self.address}/16 dev cni0",
            "link set cni0 up",
            f"route add default via {GATEWAY}",
            under=self._entry(),
        )

    def _write_settings(self):
        addresses = {
            "subnet": "10.88.0.0/16",
            "rangeStart": f"{self.subnet}.2",
            "rangeEnd": f"{self.subnet}.254",
            "gateway": GATEWAY,
        }
        ipam = {
            "type": "host-local",
            "ranges": [[addresses]],
            "routes": [{"dst": "0.0.0.0/0", "gw": GATEWAY}],
        }
        network = {"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "ipam": ipam}]}
        (self.folder / "cni").mkdir()
        (self.folder / "cni/lab.conflist").write_text(json.dumps(network))
        (self.folder / "containerd.toml").write_text(
            f"""
            version = 2
            root = "{self.folder}/containerd"
            plugins."io.containerd.internal.v1.opt".path = "{self.folder}/opt"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{manifests.IMAGE}"
            restrict_oom_score_adj = true
            disable_apparmor = true
            disable_hugetlb_controller = true
            cni = {{ bin_dir = "{CNI_PLUGINS}", conf_dir = "{self.folder}/cni" }}
            """
        )
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "nodeLeaseDurationSeconds": LEASE_SECONDS,
            "nodeStatusUpdateFrequency": "4s",
            "volumePluginDir": f"{self.folder}/flex",
            "resolvConf": "",
            # The node shares the machine's memory and disk, so it neither guards nor divides them.
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "evictionHard": {"memory.available": "0%"},
            "imageGCHighThresholdPercent": 100,
            "failSwapOn": False,
            "makeIPTablesUtilChains": False,
            "oomScoreAdj": 0,
        }
        (self.folder / "kubelet.json").write_text(json.dumps(kubelet))
