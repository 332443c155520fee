"""The triggers that make the audit log append-only.

SQLite drops a table's triggers when a migration rebuilds the table, so such a migration must end with
`install`. `fleetkeeper audit verify` reports any that are missing.
"""

from django.db.backends.base.base import BaseDatabaseWrapper

_MESSAGE = "The audit log is append-only."
_SQLITE = {
    "audit_no_update": "BEFORE UPDATE ON fleet_auditentry",
    "audit_no_delete": "BEFORE DELETE ON fleet_auditentry",
    # INSERT OR REPLACE removes the old row without firing a delete trigger.
    "audit_no_replace": "BEFORE INSERT ON fleet_auditentry "
    "WHEN EXISTS (SELECT 1 FROM fleet_auditentry WHERE id = NEW.id)",
}


def install(connection: BaseDatabaseWrapper) -> None:
    remove(connection)
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            for name, event in _SQLITE.items():
                cursor.execute(f"CREATE TRIGGER {name} {event} BEGIN SELECT RAISE(ABORT, '{_MESSAGE}'); END")
            return
        cursor.execute(
            "CREATE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
            f"RAISE EXCEPTION '{_MESSAGE}' USING ERRCODE = 'integrity_constraint_violation'; END $$"
        )
        cursor.execute(
            "CREATE TRIGGER audit_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON fleet_auditentry "
            "FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse()"
        )


def remove(connection: BaseDatabaseWrapper) -> None:
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            for name in _SQLITE:
                cursor.execute(f"DROP TRIGGER IF EXISTS {name}")
        else:
            cursor.execute("DROP FUNCTION IF EXISTS audit_refuse CASCADE")


def installed(connection: BaseDatabaseWrapper) -> bool:
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
            return _SQLITE.keys() <= {name for (name,) in cursor.fetchall()}
        cursor.execute(
            "SELECT 1 FROM pg_trigger WHERE tgrelid = 'fleet_auditentry'::regclass "
            "AND tgname = 'audit_append_only' AND tgenabled IN ('O', 'A')"
        )
        return cursor.fetchone() is not None
