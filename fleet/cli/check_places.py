"""Runs a check against a dump, a kubeconfig's context, or a cluster that a server has registered."""

import io
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import msgspec

from fleet.cli import source
from fleet.cli.terminal import fail
from reconciler.model.manifest import ChangeSet, Json, Originals
from reconciler.planner.previews.check import report
from reconciler.planner.previews.check.shapes import Check
from reconciler.sources.errors import BadFile, ClusterError
from reconciler.sources.manifests import Files, as_list, read_change
from reconciler.sources.repository.targets import Place


@dataclass(frozen=True)
class Places:
    """The command's source options. `default` is used for a target that names no cluster or context."""

    default: Place
    files: list[Path] | None
    kubeconfig: Path | None
    namespace: str
    now: datetime

    def check_files(self, manifests: Files, base: Files | None, place: Place) -> Check:
        if place.cluster:
            change = self._change(manifests, base, "default")
            return self._on_server(place.cluster, change)
        if self.files:
            change, originals = self._change(manifests, base, "default"), Originals()
            snapshot = source.read_files(self.files, originals)
        else:
            from reconciler.sources.concerned import read_concerned

            try:
                with source.connect(self.kubeconfig, place.context or None) as connection:
                    change = self._change(manifests, base, connection.namespace or "default")
                    snapshot, originals = read_concerned(connection, change)
            except ClusterError as error:
                fail(f"{place}: {error}" if place != self.default else str(error))
        source.leave_to_exit(snapshot)
        return report.check(snapshot, originals, change, snapshot.cluster_time(self.now))

    def check_objects(self, manifests: list[Json], base: list[Json], place: Place) -> Check:
        def file(name: str, objects: list[Json]) -> Files:
            text = msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": objects})
            return [(name, io.BytesIO(text))]

        return self.check_files(file("What is rendered", manifests), file("The rendered base", base), place)

    def _change(self, manifests: Files, base: Files | None, fallback: str) -> ChangeSet:
        try:
            return read_change(manifests, base, namespace=self.namespace, fallback=fallback)
        except BadFile as error:
            fail(str(error))
        except OSError as error:
            fail(f"Cannot read {error.filename or 'the file'}: {error.strerror}.")

    def _on_server(self, cluster: str, change: ChangeSet) -> Check:
        from fleet.cli.remote.api import Server

        base = None if change.base is None else as_list(change.base.values())
        body = {"manifests": as_list(change.manifests.values()), "base": base, "namespace": self.namespace}
        with Server.find() as server:
            return msgspec.convert(server.post(f"{server.cluster_path(cluster)}check/", body), Check)

    def locate(self, start: Place, destination: str, named: dict[str, str]) -> Place | None:
        """Return the server's cluster (or context, if `start` is one) with this name or address."""
        if self.files:
            return None
        known = self._clusters if start.cluster else self._contexts
        by_address = (name for name, address in known.items() if address.rstrip("/") == destination)
        name = named.get(destination) or (destination if destination in known else next(by_address, ""))
        return (Place(cluster=name) if start.cluster else Place(context=name)) if name else None

    @cached_property
    def _clusters(self) -> dict[str, str]:
        from fleet.cli.remote.api import Server

        with Server.find() as server:
            return {row["name"]: row["server"] for row in server.rows("clusters/")}

    @cached_property
    def _contexts(self) -> dict[str, str]:
        from reconciler.sources.kubeconfig import servers_by_context

        try:
            return servers_by_context(self.kubeconfig)
        except ClusterError as error:
            fail(str(error))
