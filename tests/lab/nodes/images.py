"""Images for the nodes, made without a registry."""

import hashlib
import io
import json
import platform
import shutil
import subprocess
import tarfile

from tests.lab import manifests

# Each tag has a digest of its own, as Kruise waits for a new one after an update in place.
TAGS = [manifests.IMAGE.replace(":1", f":{number}") for number in (1, 2, 3)]
IDLE = ["sh", "-c", "trap exit TERM; sleep 1000000 & wait"]
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}


def write_busybox_images(path):
    """Write an archive of the images that tests.lab.manifests names. They hold BusyBox, and idle."""
    busybox = shutil.which("busybox")
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as files:
        files.add(busybox, "bin/busybox")
        for applet in set(applets) - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            files.addfile(link)
    return write_images(path, layer.getvalue(), TAGS, IDLE)


def write_images(path, layer, tags, command):
    """Write an archive for `Node.load_image`, with an image for each tag. `layer` is a tar file's bytes."""
    contents = {"layer.tar": layer}
    listed = []
    for number, tag in enumerate(tags):
        config = {
            "architecture": ARCHITECTURE[platform.machine()],
            "os": "linux",
            "config": {"Env": ["PATH=/bin:/usr/bin", f"IMAGE={tag}"], "Cmd": command},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
        }
        contents[f"{number}.json"] = json.dumps(config).encode()
        listed.append({"Config": f"{number}.json", "RepoTags": [tag], "Layers": ["layer.tar"]})
    contents["manifest.json"] = json.dumps(listed).encode()
    with tarfile.open(path, "w") as archive:
        for name, content in contents.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path
