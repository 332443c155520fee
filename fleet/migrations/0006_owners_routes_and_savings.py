import django.db.models.deletion
from django.db import migrations, models

from fleet import search_index


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0005_second_admin_confirms"),
    ]

    operations = [
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("destination", models.CharField(max_length=32)),
                ("topic", models.CharField(max_length=20)),
                ("key", models.CharField(max_length=200)),
                ("incident", models.TextField()),
                ("text", models.TextField()),
                ("path", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="KnownOwner",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uid", models.CharField(max_length=64)),
                ("by_object", models.CharField(blank=True, max_length=100)),
                ("by_workload", models.CharField(blank=True, max_length=100)),
                ("by_namespace", models.CharField(blank=True, max_length=100)),
                ("workload", models.CharField(blank=True, max_length=317)),
            ],
        ),
        migrations.CreateModel(
            name="Leftover",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("owner", models.CharField(blank=True, max_length=100)),
                ("name", models.CharField(max_length=253)),
                ("uid", models.CharField(max_length=64)),
                ("storage_class", models.CharField(blank=True, max_length=253)),
                ("bytes", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Route",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("encrypted_url", models.TextField()),
                ("destination", models.CharField(max_length=32)),
                ("service", models.CharField(max_length=100)),
                ("cluster_labels", models.JSONField(blank=True, default=dict)),
                ("namespaces", models.JSONField(blank=True, default=list)),
                ("owners", models.JSONField(blank=True, default=list)),
                (
                    "urgency",
                    models.PositiveSmallIntegerField(
                        choices=[(1, "info"), (2, "warning"), (3, "urgent")], default=1
                    ),
                ),
                ("url_variable", models.CharField(blank=True, max_length=200)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Saving",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("owner", models.CharField(blank=True, max_length=100)),
                ("name", models.CharField(max_length=253)),
                ("uid", models.CharField(max_length=64)),
                ("storage_class", models.CharField(blank=True, max_length=253)),
                ("bytes", models.BigIntegerField()),
                ("freed_at", models.DateTimeField(db_index=True)),
                ("plan_number", models.BigIntegerField(blank=True, null=True)),
            ],
        ),
        migrations.RemoveIndex(
            model_name="finding",
            name="finding_by_urgency",
        ),
        migrations.RemoveIndex(
            model_name="finding",
            name="finding_by_node",
        ),
        migrations.RemoveIndex(
            model_name="finding",
            name="finding_totals",
        ),
        migrations.RemoveIndex(
            model_name="finding",
            name="finding_by_queue",
        ),
        migrations.AddField(
            model_name="finding",
            name="owner",
            field=models.CharField(blank=True, default="", max_length=100),
        ),
        migrations.AddField(
            model_name="finding",
            name="workload",
            field=models.CharField(blank=True, default="", max_length=317),
        ),
        migrations.AddField(
            model_name="notification",
            name="ends",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="notification",
            name="incident",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="notification",
            name="urgency",
            field=models.PositiveSmallIntegerField(
                choices=[(1, "info"), (2, "warning"), (3, "urgent")], default=1
            ),
        ),
        migrations.AddField(
            model_name="quarantinedvolume",
            name="owner",
            field=models.CharField(blank=True, default="", max_length=100),
        ),
        migrations.AddField(
            model_name="quarantinedvolume",
            name="workload",
            field=models.CharField(blank=True, default="", max_length=317),
        ),
        migrations.AlterField(
            model_name="notification",
            name="topic",
            field=models.CharField(max_length=20),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None)),
                fields=[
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
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None), ("node__gt", "")),
                fields=[
                    "cluster",
                    "node",
                    "rule",
                    "fixable",
                    "blocked_replicas",
                    "namespace",
                    "owner",
                    "dismissed",
                    "snoozed_until",
                    "resolved_at",
                ],
                name="finding_by_node",
            ),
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
                    "owner",
                    "dismissed",
                    "snoozed_until",
                    "resolved_at",
                ],
                name="finding_by_queue",
            ),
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
        migrations.AddField(
            model_name="alert",
            name="cluster",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="fleet.cluster",
            ),
        ),
        migrations.AddField(
            model_name="knownowner",
            name="cluster",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="fleet.cluster",
            ),
        ),
        migrations.AddField(
            model_name="leftover",
            name="cluster",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="fleet.cluster",
            ),
        ),
        migrations.AddField(
            model_name="saving",
            name="cluster",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="fleet.cluster",
            ),
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(
                fields=("cluster", "topic", "key", "destination"), name="one_alert"
            ),
        ),
        migrations.AddConstraint(
            model_name="knownowner",
            constraint=models.UniqueConstraint(fields=("cluster", "uid"), name="one_owner_per_object"),
        ),
        migrations.AddConstraint(
            model_name="leftover",
            constraint=models.UniqueConstraint(fields=("cluster", "uid"), name="one_leftover_per_volume"),
        ),
        migrations.AddConstraint(
            model_name="saving",
            constraint=models.UniqueConstraint(fields=("cluster", "uid"), name="one_saving_per_volume"),
        ),
        migrations.RunPython(
            lambda apps, editor: search_index.install(editor.connection), migrations.RunPython.noop
        ),
    ]
