from django.db import migrations, models

UNRESOLVED = models.Q(("resolved_at", None))
QUARANTINED = models.Q(("quarantined_at__isnull", False))
SUMMED = ("namespace", "dismissed", "snoozed_until", "resolved_at", "bytes", "blocked_replicas")


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0033_table_stamps"),
    ]

    operations = [
        migrations.RemoveIndex(model_name="trackedvolume", name="quarantine_by_owner"),
        migrations.AddIndex(
            model_name="trackedvolume",
            index=models.Index(
                condition=models.Q(("gone_at", None)), fields=["-bytes", "id"], name="volume_by_size"
            ),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=UNRESOLVED,
                fields=["owner", "cluster", "storage_class", "node_gone", "rule", *SUMMED],
                name="finding_by_owner",
            ),
        ),
        migrations.AddIndex(
            model_name="trackedvolume",
            index=models.Index(
                condition=QUARANTINED,
                fields=[
                    "owner",
                    "cluster",
                    "storage_class",
                    "node_gone",
                    "namespace",
                    "bytes",
                    "quarantined_at",
                ],
                name="quarantine_by_owner",
            ),
        ),
        migrations.AddIndex(
            model_name="trackedvolume",
            index=models.Index(
                condition=QUARANTINED,
                fields=["deletion", "cluster", "namespace", "quarantined_at"],
                name="quarantine_by_deletion",
            ),
        ),
    ]
