"""The lab's own promises, on which the other tests' verdicts rest."""

import pytest

from tests.lab import manifests
from tests.lab.nodes.machine import UnfitMachine, check_machine
from tests.lab.waiting import eventually


def test_a_machine_that_lacks_a_program_is_told_which_package_to_install():
    with pytest.raises(UnfitMachine, match="apt-get install its-package"):
        check_machine({"no-such-program": "its-package", "sh": "dash"})


@pytest.mark.parametrize(("storage_class", "next_node"), [("network", "node-2"), ("local", "node-1")])
def test_bytes_outlive_their_pod_and_go_with_their_pvc(lab, namespace, storage_class, next_node):
    def pod_on(node):
        return lab.create(
            manifests.pod(namespace, "user", claims=["data"], nodeSelector={manifests.HOSTNAME: node})
        )

    claim = lab.create(manifests.claim(namespace, "data", storage_class=storage_class))
    writer = pod_on("node-1")
    assert lab.read(writer) == ""
    lab.write(writer, "orders")
    lab.delete(writer)
    lab.wait_gone(writer)

    reader = pod_on(next_node)
    assert lab.read(reader) == "orders"
    disk = lab.disk_of(lab.volume_of(lab.refresh(claim)))
    assert (disk / "content").read_text() == "orders"

    lab.delete(reader)
    lab.delete(claim)
    eventually(lambda: not disk.exists())
