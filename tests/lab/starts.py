"""The PVs that each pod started on, replayed from the API server's own history. No poll can miss one."""

import json
from typing import NamedTuple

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
        self._lab, self._namespace = lab, namespace
        self._lists = {kind: lab.request("GET", lab.path(kind, namespace)) for kind in KINDS}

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
        watches = [
            self._lab.open(
                "GET",
                self._lab.path(kind, self._namespace),
                stream=True,
                watch="true",
                resourceVersion=version_of(listed),
                timeoutSeconds=1,
            )
            for kind, listed in self._lists.items()
        ]
        for event in (json.loads(line) for watch in watches for line in watch.read().splitlines()):
            assert event["type"] != "ERROR", event
            yield event["type"] == "DELETED", event["object"]
