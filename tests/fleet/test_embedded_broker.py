import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fleet.celery import app


@pytest.fixture
def connect(tmp_path):
    return lambda: app.connection(f"sqla+sqlite:///{tmp_path / 'broker.sqlite3'}")


def test_senders_may_start_together_and_a_delivered_message_leaves_no_row(connect, tmp_path):
    def send(number):
        with connect() as connection, connection.SimpleQueue("reads") as queue:
            queue.put(number)

    def rows():
        with closing(sqlite3.connect(tmp_path / "broker.sqlite3")) as database:
            return database.execute("SELECT count(*) FROM kombu_message").fetchone()[0]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(20)))
    assert rows() == 20
    with connect() as connection, connection.SimpleQueue("reads", no_ack=True) as queue:
        assert sorted(queue.get(timeout=60).payload for _ in range(20)) == list(range(20))
    assert rows() == 0
