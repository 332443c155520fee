"""Build the product's image with buildah, on a Debian base that debootstrap makes. No registry is needed.

The base and the layers are kept in .tools/images, so only the first build is slow.
"""

import fcntl
import os
import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

from tests.lab.nodes.machine import check_machine
from tests.lab.tools import CHECKOUT, TOOLS

PACKAGES = {"buildah": "buildah", "/usr/lib/podman/netavark": "netavark", "debootstrap": "debootstrap"}
STORE = TOOLS / "images"
BASE = "localhost/debian:bookworm"
SERVERS = f"""
FROM {BASE}
RUN apt-get update && apt-get install --yes --no-install-recommends postgresql redis-server
"""


class Builder:
    """Each build returns an archive in `folder`, for `Node.load_image`. `outside` is `lab.outside`."""

    def __init__(self, folder, outside=()):
        check_machine(PACKAGES)
        self._folder, self._outside = folder, outside
        STORE.mkdir(exist_ok=True)
        with (STORE / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if BASE not in self._buildah("images", "--format={{.Name}}:{{.Tag}}"):
                self._make_base()

    def product(self, name, commit=None):
        """Build today's Dockerfile from the checkout, or from the source of an earlier commit."""
        source = self.source_at(commit) if commit else CHECKOUT
        docker = CHECKOUT / "docker"
        ignored = f"--ignorefile={docker}/Dockerfile.dockerignore"
        return self._build(name, docker / "Dockerfile", source, ignored, f"--build-arg=BASE={BASE}")

    def servers(self, name):
        """Build an image with the base's own PostgreSQL, which the product's pg_dump matches, and Redis."""
        context = Path(tempfile.mkdtemp(dir=self._folder))
        (context / "Dockerfile").write_text(SERVERS)
        return self._build(name, context / "Dockerfile", context)

    def source_at(self, commit):
        source = self._folder / commit
        if not source.exists():
            self._run("git", "-C", CHECKOUT, "archive", f"--output={source}.tar", commit)
            shutil.unpack_archive(f"{source}.tar", source)
        return source

    def _build(self, name, dockerfile, context, *flags):
        built = Path(tempfile.mkdtemp(dir=self._folder))
        usual = ("--isolation=chroot", "--format=docker", "--layers", "--pull-never")
        self._buildah("build", *usual, *flags, f"--file={dockerfile}", f"--iidfile={built}/id", context)
        self._buildah("push", (built / "id").read_text(), f"docker-archive:{built}/image.tar:{name}")
        return built / "image.tar"

    def _make_base(self):
        container = self._buildah("from", "scratch").strip()
        with tempfile.TemporaryDirectory(dir=STORE) as folder:
            root = Path(folder) / "root"
            self._run("debootstrap", "--variant=minbase", "bookworm", root)
            shutil.rmtree(root / "var/cache/apt/archives")
            # A machine that reaches PyPI through a mirror trusts that mirror's authority.
            shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/machine-authorities.pem")
            self._buildah("add", container, root, "/")
        search_path = "--env=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        index = [f"--env=PIP_INDEX_URL={url}"] if (url := os.environ.get("PIP_INDEX_URL")) else []
        self._buildah("config", search_path, "--env=PIP_CERT=/etc/machine-authorities.pem", *index, container)
        self._buildah("commit", "--rm", container, BASE)

    def _buildah(self, *arguments):
        store = (f"--root={STORE}/layers", f"--runroot={STORE}/run", "--storage-driver=overlay")
        return self._run("buildah", *store, *arguments)

    def _run(self, *command):
        # Both buildah and debootstrap mount things, which a killed run must not leave on the machine.
        command = [*self._outside, "unshare", "--mount", *command]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout
