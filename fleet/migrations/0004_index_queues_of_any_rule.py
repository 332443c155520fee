from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0003_search_index"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="finding",
            name="finding_by_queue",
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None)),
                fields=[
                    "rule",
                    "cluster",
                    "queue",
                    "cpu_millis",
                    "memory_bytes",
                    "gpus",
                    "namespace",
                    "dismissed",
                    "snoozed_until",
                    "resolved_at",
                ],
                name="finding_by_queue",
            ),
        ),
    ]
