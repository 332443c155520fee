from typing import Any

from django.db import migrations, models
from django.utils import timezone


def check_at_next_read(apps: Any, _editor: Any) -> None:
    apps.get_model("fleet", "Cluster").objects.exclude(source="upload").update(
        credentials_check_at=timezone.now()
    )


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0021_one_tracker"),
    ]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="credentials_account",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="cluster",
            name="credentials_check_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="cluster",
            name="credentials_end_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="cluster",
            name="credentials_life_seconds",
            field=models.BigIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="cluster",
            name="credentials_problem",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="cluster",
            name="credentials_renew",
            field=models.BooleanField(blank=True, null=True),
        ),
        migrations.RunPython(check_at_next_read, migrations.RunPython.noop),
    ]
