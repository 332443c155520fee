"""A stand-in for the connection to an API server, which lists and watches manifests held in memory."""

from collections import defaultdict
from datetime import timedelta

import msgspec

from reconciler.model import kinds
from reconciler.model.meta import group_of

_KINDS = {(kind.group, kind.name): kind for kind in kinds.KNOWN}


class MemoryCluster:
    """Serves Kubernetes' own kinds and Kruise's CloneSets. Its watches answer at once."""

    server = "https://stand-in.invalid"

    def __init__(self):
        self.bytes_read, self.clock_skew = 0, timedelta()
        # By plural, and then by UID.
        self.manifests, self._encoded = defaultdict(dict), defaultdict(dict)
        self._events, self._version = defaultdict(list), 1

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def put(self, manifest, event="MODIFIED"):
        """Create or replace the object with this UID."""
        self._version += 1
        plural, uid = _plural(manifest), manifest["metadata"]["uid"]
        manifest["metadata"]["resourceVersion"] = str(self._version)
        self.manifests[plural][uid] = manifest
        self._encoded[plural][uid] = encoded = msgspec.Raw(msgspec.json.encode(manifest))
        self._events[plural].append((self._version, event, encoded))
        return manifest

    def delete(self, manifest):
        self.put(manifest, "DELETED")
        for table in (self.manifests, self._encoded):
            del table[_plural(manifest)][manifest["metadata"]["uid"]]

    def get(self, path, **_):
        if path == "/apis":
            versions = {"apps": "v1", "apps.kruise.io": "v1alpha1"}
            reply = {"groups": [{"name": g, "versions": [{"version": v}]} for g, v in versions.items()]}
        elif path == "/apis/apps.kruise.io/v1alpha1":
            reply = {"resources": [{"name": "clonesets", "kind": "CloneSet", "namespaced": True}]}
        elif path == "/api/v1/namespaces/kube-system":
            reply = {"metadata": {"uid": "stand-in"}}
        else:
            *_, scope, namespace, plural = path.split("/")
            items = [
                self._encoded[plural][uid]
                for uid, each in self.manifests[plural].items()
                if scope != "namespaces" or each["metadata"]["namespace"] == namespace
            ]
            reply = {"metadata": {"resourceVersion": str(self._version)}, "items": items}
        return msgspec.json.encode(reply)

    def get_page(self, path, query, meanwhile):
        return self.get(path)

    def stream(self, path, **query):
        yield b""
        events, since = self._events[path.rpartition("/")[2]], int(query["resourceVersion"])
        first = len(events)
        while first and events[first - 1][0] > since:
            first -= 1
        yield from (msgspec.json.encode({"type": event, "object": item}) for _, event, item in events[first:])


def _plural(manifest):
    return _KINDS[group_of(manifest["apiVersion"]), manifest["kind"]].plural
