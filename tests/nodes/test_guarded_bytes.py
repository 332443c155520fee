"""With the admission policies and no Fleetkeeper running, no PVC takes its disk with it, however brief."""

import json

import pytest

from tests.fleet.cli.running import run
from tests.lab import admission, manifests
from tests.lab.objects import name_of
from tests.lab.waiting import eventually
from tests.nodes import steps
from tests.reconciler.executor.states import in_quarantine

BRIEF = 20


@pytest.fixture
def there(lab, namespace):
    flags = ("--kubeconfig", lab.kubeconfig)
    admission.install(lab, run("guard", namespace, *flags).stdout, namespace)
    return flags


def live_for_no_time(lab, namespace, name, storage_class):
    """Delete a PVC as soon as a watch shows its PV, and return that PV."""
    node = {"volume.kubernetes.io/selected-node": "node-1"} if storage_class == "local" else {}
    claim = lab.create(manifests.claim(namespace, name, storage_class=storage_class, annotations=node))
    path, only = lab.path("PersistentVolume"), f"metadata.name=pvc-{claim['metadata']['uid']}"
    events = lab.open("GET", path, stream=True, watch="true", fieldSelector=only, timeoutSeconds=90)
    volume = json.loads(events.readline())["object"]
    lab.delete(claim)
    events.close()
    return volume


@pytest.mark.parametrize("storage_class", ["network", "local"])
def test_no_disk_goes_with_a_pvc_that_lives_zero_seconds(lab, namespace, there, storage_class):
    volumes = [live_for_no_time(lab, namespace, f"brief-{n}", storage_class) for n in range(BRIEF)]

    # Outside the scope the same provisioner destroys a disk, and by then has had its turn at the others.
    with lab.scratch_namespace() as elsewhere:
        lost = live_for_no_time(lab, elsewhere, "brief", storage_class)
        lab.wait_gone(lost)
        assert not lab.disk_of(lost).exists()
        eventually(lambda: all(in_quarantine(lab, each) for each in volumes))
        assert all(lab.disk_of(each).is_dir() for each in volumes)


@pytest.mark.parametrize("storage_class", ["network", "local"])
def test_bytes_that_no_fleetkeeper_saw_are_restored_and_later_purged(
    request, lab, namespace, there, storage_class
):
    def user():
        return lab.create(manifests.pod(namespace, "shop", claims=["orders"]))

    def delete_it_all():
        lab.kubectl("-n", namespace, "delete", "pod/shop", "pvc/orders")
        eventually(lambda: in_quarantine(lab, volume))
        with pytest.raises(AssertionError, match="Fleetkeeper keeps PV"):
            lab.kubectl("delete", "pv", name_of(volume))

    lab.create(manifests.claim(namespace, "orders", storage_class=storage_class))
    lab.write(writer := user(), "order 1")
    volume = lab.volume_in(writer)
    delete_it_all()

    reader = user()
    restored = run("restore", "pvc/orders", "-n", namespace, "--yes", *there)
    assert restored.exit_code == 0, restored.output
    assert lab.read(reader) == "order 1"

    delete_it_all()
    api = request.getfixturevalue("api")
    steps.apply(api, api.post(f"quarantine/{steps.in_quarantine(api, volume)['id']}/purge/", {}))
    assert not lab.disk_of(volume).exists()
