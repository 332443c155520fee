"""The database behind the pages benchmark: 50 clusters of 40 namespaces. Django must be set up first.

Rows go in by plain SQL, as the services would take an hour. The audit entries therefore form no valid chain.
"""

import random
from datetime import UTC, datetime, timedelta

import msgspec
from django.core.management import call_command
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from fleet.models import (
    AuditEntry,
    AuditHead,
    Cluster,
    DailyTotal,
    Finding,
    Grant,
    Plan,
    Rescue,
    Role,
    TrackedVolume,
    User,
    VolumeEnd,
    Workload,
)
from fleet.services.admin.accounts import tokens
from reconciler.model.policy import Policy
from reconciler.planner.scan import scan
from tests import builders

CLUSTERS = 50
NAMESPACES = 40
RULES = {"orphan-claim": 75, "released-volume": 10, "leaked-podgroup": 10, "stuck-pod": 3, "lost-volume": 2}
ACTIONS = ("finding.opened", "finding.resolved", "plan.proposed", "plan.approved", "plan.call")
LOG_STARTS = datetime(2026, 1, 1, tzinfo=UTC)


def seed(findings, entries, days_recorded=30):
    """Gives the bytes that a finding and an audit entry take, with their indexes."""
    call_command("migrate", verbosity=0)
    chance, now = random.Random(0), timezone.now()
    if connection.vendor == "sqlite":
        # Room for the indexes while they are filled. Closing the connection gives the default back.
        connection.cursor().execute("PRAGMA cache_size = -500000")
    with transaction.atomic():
        for number in range(1, CLUSTERS + 1):
            Cluster.objects.create(
                pk=number,
                name=f"cluster-{number}",
                source=Cluster.Source.INLINE,
                labels={"env": "prod" if number % 2 else "staging"},
                last_read_at=now,
                policy_overrides={"interval_seconds": 3600, "storage_prices": {"class-0": 0.1}},
            )
        [detail] = scan(builders.snapshot(builders.stored()), Policy(), builders.NOW).findings
        sample = Finding(kind=detail.object.kind, seen_since=now, content=msgspec.to_builtins(detail))
        finding_bytes = _insert(sample, (_finding(chance, now, number) for number in range(1, findings + 1)))
        sample = AuditEntry(data={"evidence": detail.evidence}, hash="a" * 64, previous_hash="b" * 64)
        entry_bytes = _insert(sample, (_entry(chance, number) for number in range(1, entries + 1)))
        AuditHead(pk=1, length=entries).save()
        DailyTotal.objects.bulk_create(
            DailyTotal(
                cluster_id=cluster, namespace=f"team-{team}", day=now.date() - timedelta(days), findings=50
            )
            for cluster in range(1, CLUSTERS + 1)
            for team in range(NAMESPACES)
            for days in range(days_recorded)
        )
    if connection.vendor == "postgresql":
        # Autovacuum would have done so while the rows gathered.
        connection.cursor().execute("VACUUM ANALYZE")
    connection.close()
    return finding_bytes / findings, entry_bytes / entries


def seed_each_kind(rows):
    """As many findings, audit entries, daily totals, workloads, plans, bound PVs, PVs in quarantine, rescues,
    losses and savings. All of them are of the last 30 days, so the first page counts every one."""
    seed(rows, rows, days_recorded=max(rows // (CLUSTERS * NAMESPACES), 1))
    chance, now = random.Random(1), timezone.now()

    def places(first, more=lambda _moment: {}):
        for number in range(first * rows + 1, (first + 1) * rows + 1):
            place = {"cluster_id": number % CLUSTERS + 1, "namespace": f"team-{chance.randrange(NAMESPACES)}"}
            yield (
                place | {"id": number, "uid": str(number)} | more(now - timedelta(days=chance.randrange(29)))
            )

    disk = {"bytes": 10 * 1024**3, "storage_class": "class-0"}
    covers, saved = ("protected", "unprotected"), builders.claim()
    with transaction.atomic():
        _insert(Workload(kind="StatefulSet"), places(0))
        plan = Plan(state=Plan.State.SUCCEEDED, content=saved, expires_at=now)
        _insert(plan, places(0, lambda at: {"finished_at": at}))
        _insert(TrackedVolume(**disk), places(0, lambda _: {"cover": chance.choice(covers)}))
        _insert(TrackedVolume(**disk, saved_claim=saved), places(1, lambda at: {"quarantined_at": at}))
        _insert(Rescue(**disk), places(0, lambda at: {"day": at.date().isoformat()}))
        for first, how in enumerate((VolumeEnd.How.LOST, VolumeEnd.How.FREED)):
            _insert(
                VolumeEnd(**disk, how=how, last_seen_at=now), places(first, lambda at: {"noticed_at": at})
            )
    connection.close()


def clients():
    """An admin of the fleet, and a viewer of one cluster. Each has a session and a token."""
    made = {}
    for name, role, cluster in (("admin", Role.ADMIN, None), ("cluster-viewer", Role.VIEWER, 7)):
        user = User.objects.get_or_create(username=name)[0]
        Grant.objects.get_or_create(user=user, role=role, cluster_id=cluster)
        secret = tokens.create(None, user)[1]
        made[name] = Client(headers={"Host": "localhost", "Authorization": f"Bearer {secret}"})
        made[name].force_login(user)
    return made


def _finding(chance, now, number):
    [rule] = chance.choices(list(RULES), RULES.values())
    on_node, group = rule in ("stuck-pod", "lost-volume"), rule == "leaked-podgroup"
    name = f"data-{chance.getrandbits(40):x}"
    return {
        "id": number,
        "cluster_id": (number + 5) % CLUSTERS + 1,
        "namespace": f"team-{chance.randrange(NAMESPACES)}",
        "rule": rule,
        "name": name,
        "uid": f"{chance.getrandbits(128):032x}",
        "summary": f"Nothing uses the 10 GiB claim {name}, a spare of StatefulSet orders.",
        "fixable": rule != "released-volume",
        "node": f"node-{chance.randrange(10)}" if on_node else "",
        "blocked_replicas": int(on_node),
        "bytes": 0 if group else chance.randint(1, 500) * 1024**3,
        "storage_class": "" if group else f"class-{chance.randrange(3)}",
        "queue": f"queue-{chance.randrange(5)}" if group else "",
        "cpu_millis": 4000 * group,
        "first_seen": now - timedelta(minutes=number),
        "snoozed_until": now + timedelta(days=7) if number % 101 == 0 else None,
    }


def _entry(chance, number):
    cluster, name = chance.randint(1, CLUSTERS), f"data-{chance.getrandbits(40):x}"
    return {
        "id": number,
        "at": LOG_STARTS + timedelta(seconds=20 * number),
        "actor": f"person-{chance.randrange(20)}",
        "action": chance.choice(ACTIONS),
        "cluster_id": cluster,
        "cluster_name": f"cluster-{cluster}",
        "namespace": f"team-{chance.randrange(NAMESPACES)}",
        "target": f"PersistentVolumeClaim {name}",
        "plan_id": number // 12 + 1,
        "summary": f"Deletes claim {name} and keeps its 10 GiB in quarantine.",
    }


def _insert(sample, rows):
    """Each row has the columns in which it differs from the sample. Gives the bytes added."""
    before = _database_bytes()
    fields = sample._meta.concrete_fields
    defaults = {
        field.column: field.get_db_prep_save(field.value_from_object(sample), connection) for field in fields
    }
    columns = ", ".join(map(connection.ops.quote_name, defaults))
    table, stamp = f"{sample._meta.db_table} ({columns})", connection.ops.adapt_datetimefield_value
    values = ([stamp(v) if isinstance(v, datetime) else v for v in (defaults | row).values()] for row in rows)
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.executemany(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(defaults))})", values)
        else:
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
    return _database_bytes() - before


def _database_bytes():
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        else:
            cursor.execute("SELECT pg_database_size(current_database())")
        return cursor.fetchone()[0]
