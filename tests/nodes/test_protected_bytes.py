"""Protect, delete, restore and purge, judged by the bytes on the disk."""

import pytest

from tests.lab import manifests
from tests.lab.objects import name_of
from tests.lab.waiting import eventually
from tests.nodes.steps import apply, content_of, in_quarantine


@pytest.mark.parametrize("storage_class", ["network", "local"])
def test_protected_bytes_survive_a_deletion_until_they_are_purged(
    api, product, lab, namespace, storage_class
):
    def user():
        return lab.create(manifests.pod(namespace, "shop", claims=["orders"]))

    def delete_with_its_pvc(pod):
        lab.kubectl("-n", namespace, "delete", f"pod/{name_of(pod)}", "pvc/orders")
        return in_quarantine(api, volume)

    lab.create(manifests.claim(namespace, "orders", storage_class=storage_class))
    lab.write(writer := user(), "order 1")
    volume = lab.volume_in(writer)
    product.cli("cluster", "protect", "lab", namespace, "--yes")
    eventually(lambda: api.get("clusters/lab/protection/")["covers"]["protected"]["volumes"] == 1)

    row = delete_with_its_pvc(writer)
    reader = user()
    apply(api, api.post(f"quarantine/{row['id']}/restore/", {}))
    assert lab.read(reader) == "order 1"

    eventually(lambda: not api.rows("quarantine/"))
    row = delete_with_its_pvc(reader)
    purge = api.post(f"quarantine/{row['id']}/purge/", {})
    assert content_of(lab, volume) == "order 1"
    apply(api, purge)
    # There is no wait here: when a purge says that it has succeeded, the disk must be gone.
    assert not lab.disk_of(volume).exists()
    eventually(lambda: api.get(f"plans/{purge['id']}/")["freed_bytes"] == 2**30)
