"""Reads the custom kinds that are not in the table in `model/custom.py`, where they may matter.

Those are the kinds that own an object which was read, and every kind in a namespace with an unused PVC, since
any of them may refer to that PVC.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from reconciler.model import kinds
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, group_of
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Unread
from reconciler.model.storage import Claim
from reconciler.sources.connection import Connection
from reconciler.sources.discovery import Discovery, Served
from reconciler.sources.errors import ClusterError, TimedOut, ends_the_read
from reconciler.sources.listing import Listing

AT_ONCE = 6
# After this many time-outs, the remaining kinds count as failed without being tried.
MOST_TIMEOUTS = 3

# Lists a kind, given the connection, the kind, the API version and the namespaces that are wanted.
FetchNear = Callable[[Connection, Kind, str, frozenset[str]], Listing]

# The group and the kind of an owner, and the namespace of what it owns.
OwnerKind = tuple[str, str, str]

_MAY_HOLD_CREDENTIALS = re.compile("secret|token|credential|password")


def custom_kinds_served(discovery: Discovery, groups: Iterable[str]) -> tuple[list[Served], list[str]]:
    """Return the custom kinds that can be listed, and the groups whose discovery failed.

    Kinds whose name suggests that they contain credentials are left out.
    """

    def kinds_of(group: str) -> list[Served] | None:
        try:
            return discovery.listable(group)
        except ClusterError as error:
            if ends_the_read(error):
                raise
            return None

    names = sorted(filter(kinds.is_custom_group, groups))
    with ThreadPoolExecutor(AT_ONCE, "discovery") as pool:
        found = dict(zip(names, pool.map(kinds_of, names), strict=True))
    served = [each for group in found.values() for each in group or ()]
    return (
        [each for each in served if not _MAY_HOLD_CREDENTIALS.search(each.kind.plural)],
        [name for name, group in found.items() if group is None],
    )


def namespaces_with_unused_claims(objects: Sequence[Object]) -> set[str]:
    """Return the namespaces with a PVC that no unfinished pod names. Only there can a PVC be unused."""
    used: set[tuple[str, str]] = set()
    for pod in objects:
        if type(pod) is Pod:
            # Every read runs this over all pods, and `claim_names` would take twice as long.
            for volume in pod.spec.volumes or ():
                if (source := volume.persistent_volume_claim) and not pod.finished:
                    used.add((pod.metadata.namespace, source.claim_name))
                elif volume.ephemeral is not None and not pod.finished:
                    used.update([(pod.metadata.namespace, name) for name in pod.claim_names])
    claims = [claim.metadata for claim in objects if type(claim) is Claim]
    return {c.namespace for c in claims if (c.namespace, c.name) not in used and not c.deletion_timestamp}


class Survey:
    """Lists the further custom kinds for one read. A kind that fails is recorded, and affects no other."""

    def __init__(
        self,
        connection: Connection,
        discovery: Discovery,
        fetch: FetchNear,
        known: Collection[Kind],
        refused: Collection[str] = (),
    ) -> None:
        self._connection = connection
        self._discovery = discovery
        self._fetch = fetch
        self._known = {kind.key for kind in known}
        self._refused = refused
        self._timeouts = 0
        # The namespaces already listed, by kind key. None stands for every namespace.
        self._covered: dict[str, frozenset[str] | None] = {}
        self._objects: dict[str, list[Object]] = {}
        # Kinds that the credentials may not list, and API groups that do not say what they serve.
        self.unlisted: set[str] = set()
        self.failed: dict[str, Unread] = {}
        self.passing: set[str] = set()

    def read(self, owners: set[OwnerKind], namespace: str, everything_in: set[str]) -> list[Object]:
        """List every kind in the namespaces `everything_in`, and the kinds of `owners` and of their owners.

        Owners are read even if no PVC is unused, so that no finding or plan depends on whether one is.
        """
        if everything_in:
            served = self._served(self._discovery.groups)
            self._list(dict.fromkeys(served, everything_in))
        asked: set[OwnerKind] = set()
        while fresh := owners - asked:
            asked |= fresh
            places = defaultdict(set)
            for group, name, place in fresh:
                places[group, name].add(place)
            served = self._served({group for group, _ in places})
            self._list({each: places[each.kind.group, each.kind.name] for each in served})
            owners = owner_kinds(self._found(), namespace)
        return self._found()

    def _found(self) -> list[Object]:
        return [item for key in sorted(self._objects) for item in self._objects[key]]

    def _served(self, groups: Iterable[str]) -> list[Served]:
        served, silent = custom_kinds_served(self._discovery, groups)
        self.unlisted.update(f"*.{group}" for group in silent)
        return [each for each in served if each.kind.key not in self._known]

    def _list(self, wanted: dict[Served, set[str]]) -> None:
        jobs = []
        for served, namespaces in wanted.items():
            covered = self._covered.get(served.kind.key, frozenset())
            if covered is not None and not namespaces <= covered:
                jobs.append(partial(self._list_one, served, covered | namespaces))
        with ThreadPoolExecutor(AT_ONCE, "survey") as pool:
            list(pool.map(lambda job: job(), jobs))

    def _list_one(self, served: Served, namespaces: frozenset[str]) -> None:
        key = served.kind.key
        self._covered[key] = None
        if key in self._refused:
            self.unlisted.add(key)
            return
        try:
            if self._timeouts >= MOST_TIMEOUTS:
                raise TimedOut("not tried, as other kinds had timed out")
            listing = self._fetch(self._connection, served.kind, served.api_version, namespaces)
        except ClusterError as error:
            if ends_the_read(error):
                raise
            self._timeouts += isinstance(error, TimedOut)
            if error.status == 403:
                self.unlisted.add(key)
            # A 404 or 405 means that the CRD was deleted since discovery, and its objects with it.
            elif error.status not in (404, 405):
                self.failed[key] = Unread(key, str(error).removesuffix("."))
                self.passing.update([key] * error.passing)
        else:
            self._objects[key], self._covered[key] = listing.objects, listing.namespaces
            if listing.partly_forbidden:
                self.unlisted.add(f"{key} in some namespaces")


def owner_kinds(objects: Sequence[Object], namespace: str) -> set[OwnerKind]:
    """Return the custom kinds that own any of the objects. Given a namespace, ignore objects in others."""
    named = {
        (owner.api_version, owner.kind, item.metadata.namespace)
        for item in objects
        for owner in item.metadata.owner_references
    }
    return {
        (group_of(api_version), kind, place)
        for api_version, kind, place in named
        if not kinds.kind_of(api_version, kind) and (not namespace or place in ("", namespace))
    }
