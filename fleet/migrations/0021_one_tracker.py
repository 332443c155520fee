"""Merges the tables that each followed PVs into two. Quarantine's ids and those of losses stay."""

from typing import Any

import django.db.models.deletion
from django.db import migrations, models

from fleet import search_index

_BATCH = 500
_OWNERSHIP = ("by_object", "by_workload", "by_namespace")


def merge(apps: Any, editor: Any) -> None:
    def model(name: str) -> Any:
        return apps.get_model("fleet", name)

    _keep_former_ids(model)
    clusters = list(model("Cluster").objects.all())
    for cluster in clusters:
        _merge_volumes(model, cluster)
        _merge_ends(model, cluster, clusters)
    _link_dumps(model, clusters)
    if editor.connection.vendor == "postgresql":
        # A table with checks still pending cannot be altered.
        editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


def _keep_former_ids(model: Any) -> None:
    """First, so that no new row takes an id that an old link has."""
    tracked = model("TrackedVolume")
    rows = []
    for left in model("LeftQuarantine").objects.exclude(id__in=tracked.objects.values("id")).values():
        at = left.pop("left_at")
        rows.append(tracked(**left, left_quarantine_at=at, gone_at=at))
    tracked.objects.bulk_create(rows, _BATCH)


def _merge_volumes(model: Any, cluster: Any) -> None:
    def rows_of(name: str) -> Any:
        return model(name).objects.filter(cluster=cluster)

    tracked = model("TrackedVolume")
    quarantined = {row.uid: row for row in rows_of("TrackedVolume").filter(gone_at=None)}
    others: dict[str, Any] = {}
    owners = {row.uid: row for row in rows_of("KnownOwner")}

    def row_for(old: Any, name: str, *more: str) -> Any:
        if row := quarantined.get(old.uid) or others.get(old.uid):
            return row
        copied = {
            each: getattr(old, each)
            for each in ("uid", "namespace", "bytes", "storage_class", "owner", *more)
        }
        others[old.uid] = tracked(
            cluster=cluster, api_version="v1", kind="PersistentVolume", name=name, **copied
        )
        return others[old.uid]

    for seen in rows_of("SeenVolume"):
        row = row_for(seen, seen.volume, "claim_name", "workload", "cause", "cover")
        row.claim_uid, row.sighting = seen.claim_uid, seen.sighting
        for source in _OWNERSHIP:
            setattr(row, source, getattr(owners.get(seen.claim_uid), source, ""))
    for leftover in rows_of("Leftover"):
        if leftover.uid not in quarantined:
            row_for(leftover, leftover.name).leftover = "reported"
    tracked.objects.bulk_update(quarantined.values(), ["claim_uid", "sighting", *_OWNERSHIP], _BATCH)
    tracked.objects.bulk_create(others.values(), _BATCH)


def _merge_ends(model: Any, cluster: Any, clusters: list[Any]) -> None:
    end = model("VolumeEnd")
    twice = any(each != cluster and each.identity == cluster.identity != "" for each in clusters)
    shared = {"cluster_name": cluster.name, "may_repeat": twice}
    end.objects.filter(cluster=cluster).update(**shared)
    copied = ("cluster_id", "namespace", "owner", "uid", "storage_class", "bytes", "plan_number")
    savings = [
        end(
            how="cleaned-up" if saving.plan_number is None else "freed",
            volume=saving.name,
            last_seen_at=saving.freed_at,
            noticed_at=saving.freed_at,
            **shared,
            **{name: getattr(saving, name) for name in copied},
        )
        for saving in model("Saving").objects.filter(cluster=cluster).order_by("pk")
    ]
    end.objects.bulk_create(savings, _BATCH)


def _link_dumps(model: Any, clusters: list[Any]) -> None:
    tracked = model("TrackedVolume").objects
    for dump in (each for each in clusters if each.source == "upload"):
        own = tracked.filter(cluster=dump).exclude(uid__contains=" ").values("uid")
        if same := tracked.filter(uid__in=own).exclude(cluster__identity="").first():
            model("Cluster").objects.filter(pk=dump.pk).update(dump_of=same.cluster.identity)


def _text(length: int) -> Any:
    return models.CharField(blank=True, default="", max_length=length)


def _proxy(name: str, of: str) -> migrations.CreateModel:
    options = {"proxy": True, "indexes": [], "constraints": []}
    return migrations.CreateModel(name=name, fields=[], options=options, bases=(f"fleet.{of}",))


_HOW = [
    ("lost", "Destroyed outside a plan"),
    ("freed", "Freed by a plan"),
    ("cleaned-up", "Left over, and cleaned up by hand"),
    ("unexplained", "Gone in a time that a restored database has no record of"),
]
_LEFTOVER = [
    ("reported", "A finding reported it as left over"),
    ("finished", "A finding showed that its data is finished with"),
]


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0020_installation"),
    ]

    operations = [
        migrations.AddField("cluster", "tracked_in", _text(20)),
        migrations.AddField("cluster", "dump_of", _text(64)),
        migrations.RemoveConstraint("quarantinedvolume", "one_row_per_volume"),
        migrations.RenameModel("QuarantinedVolume", "TrackedVolume"),
        migrations.AlterField("trackedvolume", "quarantined_at", models.DateTimeField(blank=True, null=True)),
        migrations.AlterField("trackedvolume", "saved_claim", models.JSONField(blank=True, null=True)),
        migrations.AddField("trackedvolume", "claim_uid", _text(64)),
        migrations.AddField("trackedvolume", "cover", _text(20)),
        migrations.AddField("trackedvolume", "sighting", models.TextField(default="{}")),
        migrations.AddField(
            "trackedvolume",
            "leftover",
            models.CharField(blank=True, choices=_LEFTOVER, default="", max_length=10),
        ),
        *(migrations.AddField("trackedvolume", name, _text(100)) for name in _OWNERSHIP),
        migrations.AddField(
            "trackedvolume", "left_quarantine_at", models.DateTimeField(blank=True, null=True)
        ),
        migrations.AddField("trackedvolume", "gone_at", models.DateTimeField(blank=True, null=True)),
        migrations.AddConstraint(
            "trackedvolume",
            models.UniqueConstraint(
                condition=models.Q(("gone_at", None)),
                fields=("uid", "cluster"),
                name="one_row_per_existing_volume",
            ),
        ),
        migrations.RemoveConstraint("loss", "one_loss_per_binding"),
        migrations.RemoveIndex("loss", "loss_by_age"),
        migrations.RenameModel("Loss", "VolumeEnd"),
        migrations.AddField(
            "volumeend", "how", models.CharField(choices=_HOW, default="lost", max_length=20)
        ),
        migrations.AddField("volumeend", "cluster_name", models.CharField(default="", max_length=100)),
        migrations.AddField("volumeend", "last_price", models.FloatField(blank=True, null=True)),
        migrations.AddField("volumeend", "may_repeat", models.BooleanField(default=False)),
        migrations.AddField("volumeend", "plan_number", models.BigIntegerField(blank=True, null=True)),
        migrations.AlterField("volumeend", "uid", models.CharField(db_index=True, max_length=64)),
        migrations.AlterField(
            "volumeend",
            "cluster",
            models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="fleet.cluster",
            ),
        ),
        migrations.AddConstraint(
            "volumeend",
            models.UniqueConstraint(fields=("cluster", "uid", "claim_uid"), name="one_end_per_binding"),
        ),
        migrations.AddIndex("volumeend", models.Index(fields=["how", "noticed_at", "id"], name="end_by_age")),
        migrations.RunPython(merge),
        *(migrations.DeleteModel(name) for name in ("SeenVolume", "Leftover", "LeftQuarantine", "Saving")),
        _proxy("QuarantinedVolume", "trackedvolume"),
        _proxy("Loss", "volumeend"),
        _proxy("Saving", "volumeend"),
        # Renaming the table of losses has rebuilt that of findings, on SQLite.
        migrations.RunPython(lambda apps, editor: search_index.install(editor.connection)),
    ]
