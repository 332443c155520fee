"""The stand-ins' view of the cluster, kept current by one watch for each kind."""

import contextlib
import json
import threading

import urllib3

from tests.lab.api import ApiError
from tests.lab.objects import HANDS_OFF, annotations_of, name_of, namespace_of, uid_of


def version_of(manifest):
    return int(manifest["metadata"]["resourceVersion"])


@contextlib.contextmanager
def losing_races():
    """Give up on an object that changed, went or is in a closing namespace. The next pass sees why."""
    try:
        yield
    except ApiError as error:
        changed_uid = error.status == 422 and "uid" in str(error).lower()
        if error.status not in (403, 404, 409) and not changed_uid:
            raise


class Mirror:
    def __init__(self, api, kinds):
        self.api = api
        self.kinds = kinds
        self.changed = threading.Event()
        self.stopped = threading.Event()
        self._objects = {kind: {} for kind in kinds}
        self._deleted = set()
        self._touched = set()
        self._lock = threading.Lock()

    def start(self):
        for kind in self.kinds:
            threading.Thread(target=self._follow, args=(kind, self._list(kind)), daemon=True).start()

    def all(self, kind):
        with self._lock:
            return list(self._objects[kind].values())

    def get(self, kind, namespace, name):
        return self._objects[kind].get((namespace, name))

    def may_touch(self, stand_in, manifest, node=None):
        """Whether the object, its namespace and its node all allow this stand-in."""
        scopes = [manifest, node] if node else [manifest]
        if namespace_of(manifest):
            scopes.append(self.get("Namespace", "", namespace_of(manifest)))
        return all(scope and stand_in not in annotations_of(scope).get(HANDS_OFF, "") for scope in scopes)

    def take_touched_namespaces(self):
        with self._lock:
            touched, self._touched = self._touched, set()
        return touched

    def put(self, manifest, *, gone=False):
        kind, key = manifest["kind"], (namespace_of(manifest), name_of(manifest))
        with self._lock:
            known = self._objects[kind].get(key)
            # A write's reply can arrive after the watch has told of later changes.
            if uid_of(manifest) in self._deleted or (known and version_of(known) > version_of(manifest)):
                return
            if gone:
                self._deleted.add(uid_of(manifest))
                self._objects[kind].pop(key, None)
            else:
                self._objects[kind][key] = manifest
            self._touched.add(name_of(manifest) if kind == "Namespace" else namespace_of(manifest))
        self.changed.set()

    def is_current(self):
        def versions(objects):
            return {version_of(each) for each in objects}

        return all(versions(self.api.list(kind)) == versions(self.all(kind)) for kind in self.kinds)

    def _list(self, kind):
        listed = self.api.request("GET", self.api.path(kind))
        for item in listed["items"]:
            self.put({"apiVersion": listed["apiVersion"], "kind": kind} | item)
        names = {(namespace_of(item), name_of(item)) for item in listed["items"]}
        for known in self.all(kind):
            if (namespace_of(known), name_of(known)) not in names and version_of(known) <= version_of(listed):
                self.put(known, gone=True)
        return version_of(listed)

    def _follow(self, kind, version):
        while not self.stopped.is_set():
            try:
                version = self._watch(kind, version or self._list(kind))
            except (ApiError, urllib3.exceptions.HTTPError):
                version = None
                self.stopped.wait(0.5)

    def _watch(self, kind, version):
        query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 100}
        pending = b""
        for chunk in self.api.open("GET", self.api.path(kind), stream=True, **query).stream():
            *lines, pending = (pending + chunk).split(b"\n")
            for event in map(json.loads, lines):
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                self.put(event["object"], gone=event["type"] == "DELETED")
                version = version_of(event["object"])
        return version
