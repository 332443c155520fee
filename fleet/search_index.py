"""Trigram indexes for searching the two tables that grow large.

PostgreSQL uses its index for `icontains` automatically. SQLite's index is a separate table, which `narrowed`
queries and triggers keep up to date. SQLite drops those triggers when a migration rebuilds the indexed table,
so such a migration must end with `install`.
"""

from collections.abc import Sequence
from typing import Any

from django.db import connection
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

COLUMNS = {
    "fleet_finding": ("name", "namespace", "node", "summary", "related_names", "last_used_by"),
    "fleet_auditentry": ("summary", "target"),
}
# If more rows than this match, a plain scan fills a page sooner, since it can stop early.
MOST_CANDIDATES = 10_000


def narrowed(rows: QuerySet[Any], words: Sequence[str]) -> QuerySet[Any]:
    """Drop the rows that the index shows cannot contain every word. The rest must still be checked."""
    table = rows.model._meta.db_table
    trigrams = {word[start : start + 3] for word in words for start in range(len(word) - 2)}
    if connection.vendor != "sqlite" or table not in COLUMNS or not trigrams:
        return rows
    candidates = f"SELECT rowid FROM {table}_search(%s)"
    all_of = " ".join('"{}"'.format(trigram.replace('"', '""')) for trigram in sorted(trigrams))
    with connection.cursor() as cursor:
        cursor.execute(f"{candidates} LIMIT 1 OFFSET %s", [all_of, MOST_CANDIDATES])
        return rows if cursor.fetchone() else rows.filter(pk__in=RawSQL(candidates, [all_of]))


def install(database: BaseDatabaseWrapper) -> None:
    remove(database)
    statements = _for_sqlite if database.vendor == "sqlite" else _for_postgres
    with database.cursor() as cursor:
        for table, columns in COLUMNS.items():
            # An early migration runs before a later one has added its columns.
            present = {column.name for column in database.introspection.get_table_description(cursor, table)}
            for statement in statements(table, [name for name in columns if name in present]):
                cursor.execute(statement)


def remove(database: BaseDatabaseWrapper) -> None:
    with database.cursor() as cursor:
        for table in COLUMNS:
            if database.vendor == "sqlite":
                for event in ("insert", "update", "delete"):
                    cursor.execute(f"DROP TRIGGER IF EXISTS {table}_search_{event}")
                cursor.execute(f"DROP TABLE IF EXISTS {table}_search")
            else:
                cursor.execute(f"DROP INDEX IF EXISTS {table}_search")


def _for_postgres(table: str, columns: Sequence[str]) -> list[str]:
    # The expression that Django compares for `icontains`.
    keys = ", ".join(f"UPPER({column}::text) gin_trgm_ops" for column in columns)
    return [
        "CREATE EXTENSION IF NOT EXISTS pg_trgm",
        f"CREATE INDEX {table}_search ON {table} USING gin ({keys})",
    ]


def _for_sqlite(table: str, columns: Sequence[str]) -> list[str]:
    index, names = f"{table}_search", ", ".join(columns)
    old, new = (", ".join(f"{row}.{column}" for column in columns) for row in ("OLD", "NEW"))
    add = f"INSERT INTO {index} (rowid, {names}) VALUES (NEW.id, {new});"
    drop = f"INSERT INTO {index} ({index}, rowid, {names}) VALUES ('delete', OLD.id, {old});"
    return [
        f"CREATE VIRTUAL TABLE {index} USING fts5({names}, content={table}, content_rowid=id, "
        "tokenize=trigram, detail=none, columnsize=0)",
        f"INSERT INTO {index} ({index}) VALUES ('rebuild')",
        f"CREATE TRIGGER {index}_insert AFTER INSERT ON {table} BEGIN {add} END",
        f"CREATE TRIGGER {index}_delete AFTER DELETE ON {table} BEGIN {drop} END",
        f"CREATE TRIGGER {index}_update AFTER UPDATE OF {names} ON {table} "
        f"WHEN ({old}) IS NOT ({new}) BEGIN {drop} {add} END",
    ]
