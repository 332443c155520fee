from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models
from django.utils import timezone


def start_the_clock(apps: Any, schema_editor: Any) -> None:
    """Those who came through the provider have from the upgrade, not from their last sign-in."""
    linked = apps.get_model("socialaccount", "SocialAccount").objects.values("user_id")
    apps.get_model("fleet", "User").objects.filter(pk__in=linked).update(vouched_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0008_protection_and_losses"),
        ("socialaccount", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="user",
            name="vouched_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.CreateModel(
            name="RefreshToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("issuer", models.TextField()),
                ("encrypted", models.TextField()),
                ("asked_at", models.DateTimeField()),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.RunPython(start_the_clock, migrations.RunPython.noop),
    ]
