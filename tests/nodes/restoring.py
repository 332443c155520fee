"""Applications on real nodes, judged by what their containers read."""

import subprocess

from tests.fleet.cli.running import FLEETKEEPER
from tests.lab.nodes.images import IDLE
from tests.lab.objects import is_deleted, name_of, phase_of
from tests.lab.product import add_cluster, start_product
from tests.lab.starts import Starts
from tests.lab.waiting import eventually
from tests.reconciler.executor.restoring import Application

# As a container starts, it notes on each of its volumes which of them all have data: "data empty", say.
NOTE_START = (
    'saw=$(for d in /data/*; do [ -e "$d/content" ] && echo data || echo empty; done); '
    'for d in /data/*; do echo $saw >> "$d/starts"; done; '
)


def fleetkeeper(lab, *words):
    """Run the command with a kubeconfig alone, and return what it printed."""
    done = subprocess.run(
        [FLEETKEEPER, *words, f"--kubeconfig={lab.kubeconfig}"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def by_command(lab, namespace):
    fleetkeeper(lab, "restore", "-n", namespace, "--yes")


def by_approval(lab, namespace):
    """Select all that a server lists in quarantine, and approve the one plan that it makes of that."""
    with start_product() as product:
        api = product.admin
        add_cluster(api, "lab", lab.kubeconfig, interval_seconds=15)
        rows = eventually(lambda: api.rows("quarantine/", namespace=namespace), 240, interval=1)
        selected = {"volumes": [each["id"] for each in rows], "replace": True}
        results = api.post("quarantine/bulk-restore/", selected)["results"]
        assert [each["reasons"] for each in results if not each["plan"]] == []
        [plan] = {each["plan"]["id"]: each["plan"] for each in results}.values()
        ended = api.wait_for_end(api.approve(plan), timeout=400)
    assert ended["state"] == "succeeded", ended["message"]


class ApplicationWithBytes(Application):
    """Its containers hold files, and note what they found whenever they start."""

    def __init__(self, lab, namespace, manifests):
        super().__init__(lab, namespace, manifests)
        self._workloads = [each for each in manifests if "template" in each["spec"]]
        for each in self._workloads:
            each["spec"]["template"]["spec"]["containers"][0]["command"] = [*IDLE[:-1], NOTE_START + IDLE[-1]]

    def fill_and_protect(self):
        for pod, volume, claim in self._mounts():
            self.lab.write(pod, f"bytes of {claim}", volume)
        self.earlier = self.volumes()
        fleetkeeper(self.lab, "protect", self.namespace, "--yes")

    def contents(self):
        return {claim: self.lab.read(pod, volume) for pod, volume, claim in self._mounts()}

    def delete_namespace(self):
        doomed = self.lab.get("Namespace", "", self.namespace)
        self.lab.delete(doomed)
        eventually(
            lambda: {phase_of(self._volume(name)) for name in self.earlier.values()} == {"Released"}, 400
        )
        self.lab.wait_gone(doomed)

    def see_it_run_empty(self):
        assert set(self.contents().values()) == {""}
        self._starts = Starts(self.lab, self.namespace)

    def come_back_empty(self):
        self.apply()
        self.fill_and_protect()
        self.delete_namespace()
        self.lab.add_namespace(self.namespace)
        self.apply()
        self.see_it_run_empty()

    def see_it_whole(self):
        """Check that each pod reads its own earlier bytes, and that none ever started on a mixture."""
        assert self.contents() == {claim: f"bytes of {claim}" for claim in self.earlier}
        assert self._starts.mixtures(set(self.earlier.values())) == []
        # A mixture has an earlier PV in it, so a container that started on one has said so there.
        for name in self.earlier.values():
            noted = (self.lab.disk_of(self._volume(name)) / "starts").read_text().splitlines()
            first, *later = (set(line.split()) for line in noted)
            assert (first, later[:1]) == ({"empty"}, [{"data"}]), noted
            assert all(each == {"data"} for each in later), noted

    def _volume(self, name):
        return self.lab.get("PersistentVolume", "", name)

    def _mounts(self):
        """Return each pod, once they are all there, with each of its volumes and that one's PVC."""

        def all_there():
            pods = [pod for pod in self.lab.list("Pod", self.namespace) if not is_deleted(pod)]
            return len(pods) == sum(each["spec"]["replicas"] for each in self._workloads) and pods

        return [
            (pod, volume["name"], volume["persistentVolumeClaim"]["claimName"])
            for pod in sorted(eventually(all_there, 240), key=name_of)
            for volume in pod["spec"]["volumes"]
            if "persistentVolumeClaim" in volume
        ]
