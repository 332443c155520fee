"""Backs up and restores each database by the steps in docs/security.md."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys

import psycopg
import pytest

from fleet.home import new_key
from tests.fleet.kubeconfigs import TOKEN, kubeconfig
from tests.lab.product import Product
from tests.lab.tools import tool


def in_django(product, code):
    command = [sys.executable, "-m", "django", "shell", "-v0", "--settings=fleet.settings", "-c", code]
    return subprocess.run(command, env=product.env, capture_output=True, text=True, check=True).stdout.strip()


def fill(product):
    """Stores credentials, and returns the audit log's head."""
    return in_django(
        product,
        "from fleet import schema; schema.prepare(upgrade=True)\n"
        "from fleet.services.core import audit_chain\n"
        "from fleet.services.admin import clusters\n"
        f"clusters.register_inline(None, 'prod', {kubeconfig()!r})\n"
        "from fleet.models import Cluster\n"
        "from fleet.services.core import database_copies\n"
        "Cluster.objects.update(tracked_in=database_copies.current())\n"
        "print(audit_chain.head())",
    )


def assert_restored(product, head):
    verified = product.cli("audit", "verify", "--head", head)
    assert (head in verified.stdout, verified.stderr) == (True, "")
    stored = in_django(
        product,
        "from fleet.services.admin import clusters\n"
        "from fleet.services.core import credentials, database_copies\n"
        "assert clusters.named('prod').tracked_in not in ('', database_copies.current())\n"
        "clusters.register_upload(None, 'added-afterwards')\n"
        "print(credentials.decrypt(clusters.named('prod').encrypted_kubeconfig))",
    )
    assert TOKEN in stored


def test_sqlite_is_copied_whole_while_a_write_is_open(own_servers):
    with Product() as old, Product() as new:
        head, file = fill(old), old.folder / "backup.sqlite3"
        writer = sqlite3.connect(old.home / "fleetkeeper.sqlite3")
        writer.execute("UPDATE fleet_cluster SET name = 'uncommitted'")
        old.cli("backup", file)
        writer.close()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert TOKEN.encode() not in file.read_bytes()
        assert "exists already" in old.cli("backup", file, check=False).stderr

        new.home.mkdir()
        shutil.copy(file, new.home / "fleetkeeper.sqlite3")
        shutil.copy(old.home / "credential-keys", new.home)
        assert_restored(new, head)


def test_postgres_is_dumped_and_restored_with_its_triggers(postgres):
    shared = {
        "FLEETKEEPER_CREDENTIAL_KEYS": new_key(),
        "PATH": f"{tool('pg_dump').parent}{os.pathsep}{os.environ['PATH']}",
    }
    source, target = postgres.create_database(), postgres.create_database()
    with Product(shared | {"DATABASE_URL": source}) as old, Product(shared | {"DATABASE_URL": target}) as new:
        head, file = fill(old), old.folder / "backup.dump"
        old.cli("backup", file)
        restore = [tool("pg_restore"), "--no-owner", "--single-transaction", "--dbname", target, file]
        subprocess.run(restore, check=True)
        assert_restored(new, head)
    with psycopg.connect(target) as database, pytest.raises(psycopg.IntegrityError, match="append-only"):
        database.execute("DELETE FROM fleet_auditentry")


def test_a_wrong_home_is_not_backed_up_as_if_all_were_well(own_servers):
    with Product() as product:
        assert "there is no database" in product.cli("backup", "file", check=False).stderr
        assert not (product.folder / "file").exists()
