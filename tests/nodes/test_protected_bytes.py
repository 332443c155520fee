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


@pytest.mark.parametrize(("storage_class", "first"), [("network", "pvc"), ("local", "pvc"), ("local", "pv")])
def test_the_bytes_of_a_pv_whose_object_was_deleted_are_restored(
    api, product, lab, namespace, storage_class, first
):
    def user():
        return lab.create(manifests.pod(namespace, "shop", claims=["orders"]))

    lab.create(manifests.claim(namespace, "orders", storage_class=storage_class))
    lab.write(writer := user(), "order 1")
    volume = lab.volume_in(writer)
    product.cli("cluster", "protect", "lab", namespace, "--yes")
    eventually(lambda: api.get("clusters/lab/protection/")["covers"]["protected"]["volumes"] == 1)

    if first == "pv":
        lab.kubectl("delete", "pv", name_of(volume), "--wait=false")
        api.wait_for_finding("deleted-volume", name_of(volume))
    lab.kubectl("-n", namespace, "delete", "pod/shop", "pvc/orders")
    if first == "pvc":
        in_quarantine(api, volume)
        lab.kubectl("delete", "pv", name_of(volume))
    lab.wait_gone(volume)
    eventually(lambda: in_quarantine(api, volume)["object_deleted_at"], interval=0.5)

    reader = user()
    apply(api, api.post(f"quarantine/{in_quarantine(api, volume)['id']}/restore/", {}))
    assert lab.read(reader) == "order 1"
    assert lab.volume_in(reader)["metadata"]["uid"] != volume["metadata"]["uid"]
    eventually(lambda: not api.rows("quarantine/"))
    assert not api.rows("losses/")
