"""Runs the stand-ins on one thread, which sleeps until the cluster changes."""

import threading
import traceback

from tests.lab.api import ApiError
from tests.lab.standins.cloneset import CloneSetStandIn
from tests.lab.standins.kubelet import KubeletStandIn
from tests.lab.standins.mirror import Mirror
from tests.lab.standins.provisioner import ProvisionerStandIn
from tests.lab.waiting import eventually

KINDS = ["Namespace", "Node", "StorageClass", "PersistentVolume", "PersistentVolumeClaim", "Pod"]


class StandIns:
    def __init__(self, api, *, clonesets, kubelet=True, provisioner=ProvisionerStandIn):
        self._mirror = Mirror(api, [*KINDS, "CloneSet"] if clonesets else KINDS)
        self.provisioner = provisioner(api, self._mirror)
        self._all = [self.provisioner]
        if kubelet:
            self._all.append(KubeletStandIn(api, self._mirror))
        if clonesets:
            self._all.append(CloneSetStandIn(api, self._mirror))
        self._passing = threading.Lock()
        self._failure = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._mirror.start()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._mirror.stopped.set()
        self._mirror.changed.set()
        self._thread.join()

    def notice(self, manifest, *, gone=False):
        """From now on, no stand-in acts on an older version of this object."""
        with self._passing:
            if manifest["kind"] in self._mirror.kinds:
                self._mirror.put(manifest, gone=gone)

    def settle(self):
        def idle():
            changed = self._mirror.changed
            with self._passing:
                # Asked first to save the lists, and again because a watch may deliver during them.
                return not changed.is_set() and self._mirror.is_current() and not changed.is_set()

        eventually(idle)
        self.raise_failure()

    def raise_failure(self):
        """A fault in a stand-in fails the test during which it happened."""
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _run(self):
        # The short wait gathers a burst of changes into one pass; the long one serves Leases and back-offs.
        while not self._mirror.stopped.wait(0.05):
            self._mirror.changed.wait(1)
            with self._passing:
                self._mirror.changed.clear()
                for stand_in in self._all:
                    try:
                        stand_in.run()
                    except Exception as error:
                        traceback.print_exc()
                        if not (isinstance(error, ApiError) and error.status >= 429):  # a busy server
                            self._failure = error
