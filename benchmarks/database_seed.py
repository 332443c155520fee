"""Fills a server's database with the rows of a fleet: 50 clusters of 40 namespaces, and 80 owners.

Django must be set up first. Rows go in by plain SQL, since the services would take minutes to make them.
Each is a copy of a row that the services did make, with its own place, name and size.
"""

import random
from datetime import date, datetime, timedelta

from django.db import connection, transaction
from django.utils import timezone

from fleet.models import (
    AuditEntry,
    CloneSet,
    Cluster,
    DailyTotal,
    Finding,
    Grant,
    Plan,
    QuarantinedVolume,
    Rescue,
    Role,
    TrackedVolume,
    User,
    VolumeEnd,
    Workload,
)
from fleet.services.admin.accounts import tokens
from fleet.services.core import audit

CLUSTERS = 50
NAMESPACES = 40
OWNERS_IN_A_NAMESPACE = 2
STORAGE_CLASSES = 3
ROWS_FOR_A_PERSON = 50
RULES = {"orphan-claim": 75, "released-volume": 10, "leaked-podgroup": 10, "stuck-pod": 3, "lost-volume": 2}
STATES = {"succeeded": 85, "proposed": 5, "rejected": 4, "expired": 4, "failed": 2}
ACTIONS = ("finding.opened", "finding.resolved", "plan.proposed", "plan.approved", "plan.call")
# Above the id of any row that is there already.
FIRST_ID = 1_000_000


def add_rows(count, world):
    """Add `count` each of findings, audit entries, daily totals, workloads, CloneSets, plans, bound PVs, PVs
    in quarantine, rescues, losses and savings. All are of the last 30 days, so the first page counts them.

    `world` has the ids of the rows to copy. Return the bytes that a finding and an audit entry take.
    """
    if connection.vendor == "sqlite":
        # Room for the indexes while they are filled. Closing the connection gives the default back.
        connection.cursor().execute("PRAGMA cache_size = -500000")
    with transaction.atomic():
        fleet = _Fleet(count)
        sizes = fleet.add_findings(world) / count, fleet.add_audit_entries(world) / count
        fleet.add_workloads_and_plans(world)
        fleet.add_volumes(world)
        fleet.add_daily_totals()
        fleet.add_people()
    if connection.vendor == "postgresql":
        # Autovacuum would have done so while the rows gathered.
        connection.cursor().execute("VACUUM ANALYZE")
    connection.close()
    return sizes


class _Fleet:
    def __init__(self, count):
        self.count, self.chance, self.now = count, random.Random(0), timezone.now()
        self.clusters = [
            Cluster.objects.create(
                name=f"cluster-{number}",
                source=Cluster.Source.INLINE,
                identity=f"identity-{number}",
                labels={"env": "prod" if number % 2 else "staging"},
                last_read_at=self.now,
                policy_overrides={
                    "interval_seconds": 3600,
                    "storage_prices": {"class-0": 0.1, "class-1": 0.04 + number % 3 / 100},
                },
            )
            for number in range(1, CLUSTERS + 1)
        ]

    def rows(self, more=lambda row: {}, batch=0):
        """Yield the columns of `count` rows. Each further batch for one table has ids of its own."""
        for number in range(self.count):
            cluster, team = self.chance.choice(self.clusters), self.chance.randrange(NAMESPACES)
            name, pk = f"data-{self.chance.getrandbits(40):x}", FIRST_ID + batch * self.count + number
            row = {
                "id": pk,
                "uid": f"{self.chance.getrandbits(128):032x}",
                "cluster_id": cluster.pk,
                "cluster_name": cluster.name,
                "identity": cluster.identity,
                "namespace": f"team-{team}",
                "owner": f"owner-{team}-{self.chance.randrange(OWNERS_IN_A_NAMESPACE)}",
                "name": name,
                "claim_name": name,
                "bytes": self.chance.randint(1, 500) * 1024**3,
                "storage_class": f"class-{self.chance.randrange(STORAGE_CLASSES)}",
                "at": self.now - timedelta(days=28) * (1 - number / self.count),
            }
            yield row | more(row)

    def pick(self, weights):
        return self.chance.choices(list(weights), weights.values())[0]

    def add_findings(self, world):
        def columns(row):
            rule = self.pick(RULES)
            on_node = rule in ("stuck-pod", "lost-volume")
            quota = {"bytes": 0, "storage_class": "", "queue": f"queue-{row['id'] % 5}", "cpu_millis": 4000}
            return {
                "rule": rule,
                "claim_name": "",
                "summary": f"Nothing uses the 10 GiB PVC {row['name']}, which belongs to StatefulSet orders.",
                "fixable": rule != "released-volume",
                "node": f"node-{self.chance.randrange(10)}" if on_node else "",
                "blocked_replicas": int(on_node),
                "first_seen": row["at"],
                "snoozed_until": self.now + timedelta(days=7) if row["id"] % 101 == 0 else None,
            } | (quota if rule == "leaked-podgroup" else {})

        return _insert(Finding.objects.get(pk=world.finding), self.rows(columns))

    def add_audit_entries(self, world):
        """These go through the service, so that `audit verify` finds a whole chain."""
        before, evidence = _database_bytes(), Finding.objects.get(pk=world.finding).content["evidence"]
        audit.record_many(
            AuditEntry(
                **{column: row[column] for column in ("cluster_id", "cluster_name", "namespace")},
                actor=f"person-{self.chance.randrange(20)}",
                action=self.chance.choice(ACTIONS),
                target=f"PersistentVolumeClaim {row['namespace']}/{row['name']}",
                plan_id=FIRST_ID + row["id"] % self.count // 12,
                summary=f"Deletes claim {row['name']} and keeps its 10 GiB in quarantine.",
                data={"evidence": evidence},
            )
            for row in self.rows()
        )
        return _database_bytes() - before

    def add_workloads_and_plans(self, world):
        workloads = list(self.rows(lambda row: {"workload_id": row["id"]}))
        _insert(Workload.objects.get(pk=world.workload), workloads)
        _insert(CloneSet.objects.get(pk=world.workload), workloads)

        def columns(row):
            state = self.pick(STATES)
            ended = None if state == "proposed" else row["at"]
            return {"state": state, "created_at": row["at"], "finished_at": ended, "finding_id": row["id"]}

        _insert(Plan.objects.get(pk=world.plan), self.rows(columns))

    def add_volumes(self, world):
        def kept(row):
            return {"quarantined_at": row["at"], "deletion": row["name"], "claim_uid": row["uid"]}

        bound = TrackedVolume.objects.exclude(cover="").first()
        _insert(bound, self.rows(lambda _: {"cover": self.pick({"protected": 1, "unprotected": 1})}))
        _insert(QuarantinedVolume.objects.get(pk=world.volume), self.rows(kept, batch=1))
        _insert(Rescue(), self.rows(lambda row: {"day": row["at"].date()}))
        for batch, hows in enumerate(({"lost": 1}, {"freed": 4, "cleaned-up": 1})):
            ends = self.rows(lambda row: {"noticed_at": row["at"], "volume": f"pv-{row['name']}"}, batch)
            _insert(VolumeEnd(last_seen_at=self.now), (row | {"how": self.pick(hows)} for row in ends))

    def add_daily_totals(self):
        places = [(cluster, team) for cluster in self.clusters for team in range(NAMESPACES)]
        totals = (
            {
                "id": FIRST_ID + number,
                "cluster_id": places[number % len(places)][0].pk,
                "namespace": f"team-{places[number % len(places)][1]}",
                "day": self.now.date() - timedelta(number // len(places)),
            }
            for number in range(self.count)
        )
        _insert(DailyTotal(findings=50, bound_bytes=2**40, protected_bytes=2**39), totals)

    def add_people(self):
        for number in range(self.count // ROWS_FOR_A_PERSON):
            person = User.objects.create(username=f"person-{number}")
            Grant.objects.create(user=person, role=Role.OPERATOR, cluster=self.chance.choice(self.clusters))
            tokens.create(None, person)


def _insert(sample, rows):
    """Insert a copy of `sample` for each row, with those of the row's columns that its table has.

    Return the bytes that this added to the database.
    """
    before = _database_bytes()
    fields = sample._meta.concrete_fields
    defaults = {
        field.column: field.get_db_prep_save(field.value_from_object(sample), connection) for field in fields
    }
    table = f"{sample._meta.db_table} ({', '.join(map(connection.ops.quote_name, defaults))})"
    values = (
        [_stored(row[column]) if column in row else default for column, default in defaults.items()]
        for row in rows
    )
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.executemany(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(defaults))})", values)
        else:
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
    return _database_bytes() - before


def _stored(value):
    if isinstance(value, datetime):
        return connection.ops.adapt_datetimefield_value(value)
    return value.isoformat() if isinstance(value, date) else value


def _database_bytes():
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        else:
            cursor.execute("SELECT pg_database_size(current_database())")
        return cursor.fetchone()[0]
