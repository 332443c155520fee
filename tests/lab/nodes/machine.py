"""What real nodes need of this machine, and the private network that keeps them apart from it."""

import contextlib
import ctypes
import os
import shutil
import subprocess
from pathlib import Path

CNI_PLUGINS = Path("/usr/lib/cni")
PACKAGES = {
    "containerd": "containerd",
    "runc": "runc",
    CNI_PLUGINS / "bridge": "containernetworking-plugins",
    "busybox": "busybox-static",
    "ip": "iproute2",
    "nsenter": "util-linux",
}
BRIDGE = "br0"
GATEWAY = "10.88.0.1"
# The address of the `kubernetes` Service. The API server listens on it, so pods need no kube-proxy.
API_ADDRESS = "10.96.0.1"
CLONE_NEWNET = 0x40000000


class UnfitMachine(Exception):
    pass


def check_machine(packages=PACKAGES):
    """Raise UnfitMachine, naming everything that this machine lacks. `packages` maps programs to theirs."""
    lacks = []
    if missing := [package for program, package in packages.items() if not shutil.which(program)]:
        lacks.append(f"these Debian packages: apt-get install {' '.join(missing)}")
    if os.geteuid() != 0:
        lacks.append("root")
    elif shutil.which("unshare") and _fails("unshare", "--net", "--mount", "--pid", "--fork", "true"):
        lacks.append("the right to make namespaces, which a container has only if it is privileged")
    if not os.access("/sys/fs/cgroup/memory/cgroup.procs", os.F_OK):
        lacks.append("cgroup v1: boot with systemd.unified_cgroup_hierarchy=0")
    if lacks:
        raise UnfitMachine("\n- ".join(["Real nodes cannot run on this machine. They need:", *lacks]))


@contextlib.contextmanager
def private_network():
    """Move this thread, and all that it starts, into a new network with no way out. Yield the old one."""
    with Path("/proc/thread-self/ns/net").open() as outside:
        _call_libc("unshare", CLONE_NEWNET)
        try:
            ip(
                "link set lo up",
                f"link add {BRIDGE} address 02:00:00:00:00:01 type bridge",
                f"address add {GATEWAY}/16 dev {BRIDGE}",
                f"address add {API_ADDRESS}/32 dev {BRIDGE}",
                f"link set {BRIDGE} up",
            )
            yield Path(f"/proc/{os.getpid()}/fd/{outside.fileno()}")
        finally:
            _call_libc("setns", outside.fileno(), CLONE_NEWNET)


def ip(*commands, under=()):
    subprocess.run([*under, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _fails(*command):
    return subprocess.run(command, capture_output=True, check=False).returncode != 0


def _call_libc(function, *arguments):
    # Python has os.unshare and os.setns only from 3.12.
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
