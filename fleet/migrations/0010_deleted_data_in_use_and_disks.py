from django.db import migrations, models

from fleet import search_index


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0009_access_that_ends"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="finding",
            name="finding_by_urgency",
        ),
        migrations.AddField(
            model_name="finding",
            name="doomed_bytes",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="quarantinedvolume",
            name="disk",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="quarantinedvolume",
            name="node",
            field=models.CharField(blank=True, default="", max_length=253),
        ),
        migrations.AddField(
            model_name="quarantinedvolume",
            name="node_gone",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="quarantinedvolume",
            name="provisioned",
            field=models.BooleanField(default=False),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None)),
                fields=[
                    "-doomed_bytes",
                    "-blocked_replicas",
                    "-bytes",
                    "-id",
                    "cluster",
                    "rule",
                    "fixable",
                    "namespace",
                    "owner",
                    "dismissed",
                    "snoozed_until",
                    "resolved_at",
                ],
                name="finding_by_urgency",
            ),
        ),
        migrations.RunPython(
            lambda apps, editor: search_index.install(editor.connection), migrations.RunPython.noop
        ),
    ]
