"""Reconciles with a stand-in for the cluster, for tests of what is stored."""

from contextlib import contextmanager, suppress
from datetime import timedelta
from unittest import mock

from django.db import connection
from django.utils import timezone

from fleet.services.core import connections
from fleet.services.inventory import saved_volumes, schedule
from fleet.services.loop import keeping, reconcile, upkeep
from reconciler.model.packing import mirror_of
from reconciler.sources import watch
from tests import builders as b

# Made once, since making a MagicMock costs as much as several of a read's queries.
_CONNECTION = mock.MagicMock()


def _nothing(*_, **__):
    pass


def read(cluster, *manifests, unread=(), error=None, during=lambda: None):
    """One reconcile that lists these manifests and a Ready node, or that fails with `error`."""

    def list_all(*_):
        during()
        if error:
            raise error
        return mirror_of(b.snapshot(b.node(), *manifests, unread=unread))

    schedule.read_soon(cluster)
    with (
        mock.patch.object(connections, "connect", lambda *_, **__: _CONNECTION),
        mock.patch.object(connections, "check_identity", _nothing),
        mock.patch.object(keeping, "after_read", _nothing),
        mock.patch.object(saved_volumes, "after_read", _nothing),
        mock.patch.object(upkeep, "after_read", _nothing),
        mock.patch.object(watch, "list_all", list_all),
    ):
        stored = reconcile.reconcile(cluster.pk)
    with suppress(cluster.DoesNotExist):
        cluster.refresh_from_db()
    assert error or not stored or not cluster.error, cluster.error
    return stored


class Clock:
    """Stops Django's clock, at the time that the builders' manifests are written for."""

    def __init__(self, monkeypatch):
        self.now = b.NOW
        monkeypatch.setattr(timezone, "now", lambda: self.now)

    def skip(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self.now


@contextmanager
def tables_written():
    tables = set()

    def note(execute, sql, *rest):
        if sql.startswith(("INSERT", "UPDATE", "DELETE")):
            tables.add(sql.split('"')[1].removeprefix("fleet_"))
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        yield tables
