from typing import Any

from django.db import migrations, models


def record_earlier_savings(apps: Any, _editor: Any) -> None:
    """One row for each plan that freed something. Which PVs it spared, only its steps tell."""
    saving = apps.get_model("fleet", "Saving")
    freeing = apps.get_model("fleet", "Plan").objects.filter(state="succeeded", freed_bytes__gt=0)
    shared = ("cluster_id", "namespace", "name", "storage_class")
    saving.objects.bulk_create(
        (
            saving(
                uid=f"plan {number}",
                plan_number=number,
                bytes=size,
                freed_at=at,
                **dict(zip(shared, rest, strict=True)),
            )
            for number, size, at, *rest in freeing.values_list("pk", "freed_bytes", "finished_at", *shared)
        ),
        batch_size=500,
    )


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0006_owners_routes_and_savings"),
    ]

    operations = [
        migrations.CreateModel(
            name="FleetFile",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("content", models.JSONField()),
                ("applied_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="plan",
            name="destroyed_classes",
            field=models.JSONField(blank=True, default=dict),
        ),
        migrations.AddField(
            model_name="plan",
            name="due_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="plan",
            name="owner",
            field=models.CharField(blank=True, default="", max_length=100),
        ),
        migrations.AddField(
            model_name="plan",
            name="workload",
            field=models.CharField(blank=True, default="", max_length=317),
        ),
        migrations.AddField(
            model_name="standingapproval",
            name="unsigned",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="plan",
            name="state",
            field=models.CharField(
                choices=[
                    ("proposed", "Proposed"),
                    ("scheduled", "Scheduled"),
                    ("approved", "Approved"),
                    ("applying", "Applying"),
                    ("succeeded", "Succeeded"),
                    ("failed", "Failed"),
                    ("stale", "Stale"),
                    ("rejected", "Rejected"),
                    ("expired", "Expired"),
                    ("cancelled", "Cancelled"),
                ],
                default="proposed",
                max_length=12,
            ),
        ),
        migrations.RunPython(record_earlier_savings, migrations.RunPython.noop),
    ]
