"""Finds custom resources that seem to control an object or a disk, though no owner reference says so.

Some operators find their PVCs by label, and a PV refers to a storage system's resources by name at most. For
example, a PVC with the label `cnpg.io/cluster: db` probably belongs to the Cluster named db. Such evidence is
weak, so it may be used to warn, and never to predict what will happen.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from reconciler.controllers.bystanders import is_bystander, only_runs_pods
from reconciler.model.deployers import DEPLOYERS
from reconciler.model.keys import CSI_DRIVER, DEFINITION, Key
from reconciler.model.meta import Object
from reconciler.model.storage import Volume
from reconciler.model.vendors import vendors_of

# Kinds that operators offer beside their main one, and that people name after it.
_ACCESSORY = re.compile(
    r"(backups?|schedules?|snapshots?|jobs?|poolers?|monitors?|rules?|routes?|polic(y|ies)|users?|topics?"
    r"|secrets?|certificates?|clients?|buckets?|objectstores?|settings?)$",
    re.IGNORECASE,
)
# A storage system has several resources of these kinds, so one counts only if the PV names it.
_PART = re.compile(r"(Pool|Filesystem|Volume|Replica|Engine)$")
_INSTALLER = re.compile("Helm|Release|Chart|App|Bundle|Addon")


def _domain(name: str) -> list[str]:
    return name.partition("/")[0].split(".")[-2:]


def may_control(key: Key) -> bool:
    """Return whether it is a custom resource whose operator is not known to leave PVCs alone."""
    return key.is_custom and not (key.type in DEPLOYERS or is_bystander(key) or only_runs_pods(key))


def is_accessory(key: Key) -> bool:
    return bool(_ACCESSORY.search(key.kind))


class Suspects:
    def __init__(self, keys: Iterable[Key]) -> None:
        self._by_name: dict[str, list[Key]] = defaultdict(list)
        self._by_vendor: dict[str, list[Key]] = defaultdict(list)
        for key in keys:
            plural, _, group = key.name.partition(".")
            if key.type == DEFINITION and not _ACCESSORY.search(plural):
                vendors = vendors_of(group)
            elif may_control(key) and not is_accessory(key):
                self._by_name[key.name].append(key)
                vendors = vendors_of(key.group, key.kind)
            else:
                continue
            for vendor in vendors:
                self._by_vendor[vendor].append(key)

    def of_object(self, key: Key, item: Object, *, explained: bool) -> Iterator[Key]:
        """Yield the custom resources that the object is labelled with, or named after.

        An object is `explained` if something owns or deploys it. Then a resource counts only if the object
        also bears a label or annotation of that resource's domain.
        """
        meta = item.metadata
        names = {*meta.labels.values(), key.name}
        if not explained:
            names.update(accumulate(key.name.split("-"), "{}-{}".format))
        for name in sorted(names & self._by_name.keys()):
            for each in self._by_name[name]:
                near = each.namespace in ("", key.namespace)
                signed = _domain(each.group) in map(_domain, (*meta.labels, *meta.annotations))
                placed = near or not key.namespace or each.namespace in meta.labels.values()
                if each != key and ((near and not explained) or (signed and placed)):
                    yield each

    def of_release(self, release: Key) -> Iterator[Key]:
        """Yield the resources that may have installed a Helm release, as k3s's HelmChart does."""
        return (each for each in self._by_name.get(release.name, ()) if _INSTALLER.search(each.kind))

    def of_volume(self, volume: Volume) -> Iterator[Key]:
        """Yield the driver of the PV, and the resources of the storage system behind that driver."""
        yield from self._by_name.get(volume.name, ())
        if (csi := volume.spec.csi) is None:
            return
        yield Key(*CSI_DRIVER, "", csi.driver)
        given = csi.volume_attributes
        places = {given.pool, given.fs_name, given.cluster_id, given.share, given.volume}
        # A cloud's handle is a path that ends in the name of the disk.
        places.add(csi.volume_handle.rpartition("/")[2])
        for name in sorted(places & self._by_name.keys()):
            yield from self._by_name[name]
        for vendor in sorted(vendors_of(csi.driver) & self._by_vendor.keys()):
            for each in self._by_vendor[vendor]:
                named = given.pool.startswith(f"{each.name}-")
                cannot_tell = each.kind.endswith(("Pool", "Filesystem")) and not (given.pool or given.fs_name)
                if named or cannot_tell or not _PART.search(each.kind):
                    yield each
