"""What every neighbour needs: its files from the supplied folder, its CRDs, and its processes."""

import contextlib
import os
import socket
import tempfile
from pathlib import Path

import yaml

from tests.lab.objects import name_of
from tests.lab.processes import Child, free_port
from tests.lab.tools import tool


def supplied(folder, name):
    """Return the path of a program or a checkout in the folder that the caller supplied."""
    if not (folder / name).exists():
        raise FileNotFoundError(f"{folder} lacks {name}. CONTRIBUTING.md lists what it must hold.")
    return folder / name


def loopback_address():
    return f"127.0.0.1:{free_port()}"


def accepts_connections(address):
    """Return True if something listens at a loopback address, and otherwise raise OSError."""
    host, port = address.split(":")
    with socket.create_connection((host, int(port))):
        return True


def manifests_in(text):
    """Return the documents of a YAML text, without the empty status that generated files have."""
    documents = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    return [{key: value for key, value in each.items() if key != "status"} for each in documents]


def definitions_in(directory):
    """Return the CRDs among the YAML files of a directory."""
    found = [each for path in sorted(directory.glob("*.yaml")) for each in manifests_in(path.read_text())]
    return [each for each in found if each["kind"] == "CustomResourceDefinition"]


def install_definitions(lab, definitions):
    """Create the CRDs that the lab lacks, and teach its client their kinds."""
    present = set(map(name_of, lab.list("CustomResourceDefinition")))
    lab.define(*(each for each in definitions if name_of(each) not in present))
    for spec in (each["spec"] for each in definitions):
        [version] = [each["name"] for each in spec["versions"] if each["storage"]]
        resource = (f"{spec['group']}/{version}", spec["names"]["plural"], spec["scope"] == "Namespaced")
        lab.resources.setdefault(spec["names"]["kind"], resource)


class Programs(contextlib.ExitStack):
    """The processes of one neighbour. Each logs to `<lab.folder>/<name>.log`, and all stop together."""

    def __init__(self, lab, folder):
        super().__init__()
        self._lab, self._folder = lab, folder
        # It is their HOME, their TMPDIR, and first on their PATH.
        # Its name is short, because the path of a Unix socket may have only 107 bytes.
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="fk-")))

    def run(self, program, *flags, log=None, **env):
        """Start a supplied program. It gets none of this process's proxies or cloud credentials."""
        usual = {
            "PATH": os.pathsep.join([str(self.home), str(tool("helm").parent), os.environ["PATH"]]),
            "HOME": self.home,
            "TMPDIR": self.home,
            "KUBECONFIG": self._lab.kubeconfig,
        }
        child = Child(
            [supplied(self._folder, program), *flags],
            self._lab.folder / f"{log or program}.log",
            env={key: str(value) for key, value in (usual | env).items()},
            cwd=self.home,
        )
        return self.enter_context(child)
