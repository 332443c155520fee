"""The PVs that each pod started on, replayed from the API server's own history. No poll can miss one."""

import contextlib
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import urllib3

from tests.lab.api import ApiError
from tests.lab.objects import claims_of, labels_of, name_of, phase_of, uid_of
from tests.lab.standins.mirror import version_of

KINDS = ("Pod", "PersistentVolumeClaim")


class Start(NamedTuple):
    pod: str
    volumes: frozenset
    # The PVs of the pods with the same `app` label that were running at that moment.
    beside: frozenset


class Starts:
    """Follows one namespace from now on."""

    def __init__(self, lab, namespace):
        self._lists = {kind: lab.request("GET", lab.path(kind, namespace)) for kind in KINDS}
        self._histories = [
            _History(lab, lab.path(kind, namespace), version_of(listed))
            for kind, listed in self._lists.items()
        ]
        for history in self._histories:
            history.start()
            weakref.finalize(self, history.unwanted.set)

    def all(self):
        volumes = {name_of(each): each["spec"].get("volumeName") for each in self._lists[KINDS[1]]["items"]}

        def mounted(pod):
            return labels_of(pod).get("app"), frozenset(volumes.get(name) for name in claims_of(pod))

        running = {uid_of(p): mounted(p) for p in self._lists["Pod"]["items"] if phase_of(p) == "Running"}
        starts = []
        # One etcd numbers the changes to both kinds.
        for gone, item in sorted(self._changes(), key=lambda change: version_of(change[1])):
            if item["kind"] != "Pod":
                volumes[name_of(item)] = None if gone else item["spec"].get("volumeName")
            elif gone or phase_of(item) != "Running":
                running.pop(uid_of(item), None)
            elif uid_of(item) not in running:
                app, own = mounted(item)
                beside = frozenset().union(*(used for other, used in running.values() if other == app))
                starts.append(Start(name_of(item), own, beside))
                running[uid_of(item)] = app, own
        return starts

    def mixtures(self, earlier):
        """Return the starts on, or beside a replica on, both some of these PVs and some others."""
        return [s for s in self.all() if (used := s.volumes | s.beside) & earlier and used - earlier]

    def _changes(self):
        with ThreadPoolExecutor() as pool:
            return [change for changes in pool.map(_History.until_now, self._histories) for change in changes]


class _History(threading.Thread):
    """The changes to one kind. The API server forgets them after 75 s, so they are fetched all along."""

    def __init__(self, lab, path, version):
        super().__init__(daemon=True)
        self._lab, self._path, self._version = lab, path, version
        self._changes, self._lock, self.unwanted = [], threading.Lock(), threading.Event()

    def run(self):
        # The lab may end before this is stopped. Any other failure comes again in `until_now`.
        with contextlib.suppress(urllib3.exceptions.HTTPError, ApiError):
            while not self.unwanted.wait(20):
                # A bookmark, which moves the version on where nothing changes, comes 2 s before the end.
                self.until_now(seconds=3)

    def until_now(self, seconds=1):
        with self._lock:
            query = {
                "resourceVersion": self._version,
                "timeoutSeconds": seconds,
                "allowWatchBookmarks": "true",
            }
            watch = self._lab.open("GET", self._path, stream=True, watch="true", **query)
            for event in map(json.loads, watch.read().splitlines()):
                assert event["type"] != "ERROR", event
                self._version = version_of(event["object"])
                if event["type"] != "BOOKMARK":
                    self._changes.append((event["type"] == "DELETED", event["object"]))
            return list(self._changes)
