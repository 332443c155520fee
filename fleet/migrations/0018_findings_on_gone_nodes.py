from django.db import migrations, models

from fleet import search_index


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0017_outdated_plans"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="finding",
            name="finding_totals",
        ),
        migrations.AddField(
            model_name="finding",
            name="node_gone",
            field=models.BooleanField(default=False),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None)),
                fields=[
                    "cluster",
                    "rule",
                    "storage_class",
                    "fixable",
                    "node_gone",
                    "bytes",
                    "blocked_replicas",
                    "namespace",
                    "owner",
                    "dismissed",
                    "snoozed_until",
                    "resolved_at",
                ],
                name="finding_totals",
            ),
        ),
        migrations.RunPython(
            lambda apps, editor: search_index.install(editor.connection), migrations.RunPython.noop
        ),
    ]
