"""Kombu's SQLite transport, made fit for several processes and for running unattended."""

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
        with _alone():
            return super()._open()

    def _new_queue(self, queue: str, **options: Any) -> None:
        # The session is made first, as that takes the lock too.
        self.session.rollback()
        with _alone():
            super()._new_queue(queue, **options)

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        """Kombu only hides a message that it has delivered, so its table would grow without end."""
        message = super()._get(queue)
        self.session.query(self.message_cls).filter_by(visible=False).delete(synchronize_session=False)
        self.session.commit()
        return message


class Transport(kombu_sql.Transport):
    Channel = Channel
    polling_interval = 0.25


def _skip_syncing(connection: Any, _: object) -> None:
    """A power cut may then lose the last messages, which beat sends again, but cannot damage the file."""
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=NORMAL")


def _alone() -> AbstractContextManager[None]:
    """Processes that start together would race to create the same tables and queues."""
    return file_lock(Path(settings.HOME, "broker.lock"))
