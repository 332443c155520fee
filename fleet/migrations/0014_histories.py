import django.db.models.deletion
from django.db import migrations, models

from fleet import search_index


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0013_breaker_causes"),
    ]

    operations = [
        migrations.AddField(
            model_name="finding",
            name="claim_name",
            field=models.CharField(blank=True, default="", max_length=253),
        ),
        migrations.AddField(
            model_name="finding",
            name="related_names",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.CreateModel(
            name="AuditMention",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("entry_id", models.BigIntegerField()),
                ("plan_id", models.BigIntegerField(null=True)),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("via", models.TextField(blank=True)),
            ],
            options={
                "indexes": [models.Index(fields=["name", "namespace", "plan_id"], name="mention_by_name")],
            },
        ),
        migrations.CreateModel(
            name="LeftQuarantine",
            fields=[
                ("api_version", models.CharField(max_length=317)),
                ("kind", models.CharField(max_length=63)),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("uid", models.CharField(max_length=64)),
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("claim_name", models.CharField(max_length=253)),
                ("left_at", models.DateTimeField()),
                (
                    "cluster",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="fleet.cluster"),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.RunPython(
            lambda apps, editor: search_index.install(editor.connection), migrations.RunPython.noop
        ),
    ]
