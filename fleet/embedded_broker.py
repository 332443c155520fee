"""Adapts Kombu's SQLite transport to work with several processes, and to run unattended."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from django.conf import settings
from kombu.transport import sqlalchemy as kombu_sql
from sqlalchemy import Engine, create_engine, event

from fleet.home import file_lock


class Channel(kombu_sql.Channel):
    def _engine_from_config(self) -> Engine:
        assert self.connection.client is not None
        engine = create_engine(str(self.connection.client.hostname), connect_args={"timeout": 60})
        event.listen(engine, "connect", _skip_syncing)
        return engine

    def _open(self) -> Any:
        with _setup_lock():
            return super()._open()

    def _new_queue(self, queue: str, **options: Any) -> None:
        # Create the session before taking the lock, since creating it takes the same lock.
        self.session.rollback()
        with _setup_lock():
            super()._new_queue(queue, **options)

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        """Return the next message, and delete delivered ones, which Kombu would keep forever."""
        message = super()._get(queue)
        self.session.query(self.message_cls).filter_by(visible=False).delete(synchronize_session=False)
        self.session.commit()
        return message


class Transport(kombu_sql.Transport):
    Channel = Channel
    polling_interval = 0.25


def _skip_syncing(connection: Any, _: object) -> None:
    """Sync less often. A power cut may lose the last messages, which beat resends, but not the file."""
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=NORMAL")


def _setup_lock() -> AbstractContextManager[None]:
    """Return a file lock, so that processes starting together do not race to create tables and queues."""
    return file_lock(Path(settings.HOME, "broker.lock"))
