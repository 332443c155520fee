import secrets
from typing import Any

from django.db import migrations, models


def name_the_installation(apps: Any, schema_editor: Any) -> None:
    name = secrets.token_hex(6)
    if apps.get_model("fleet", "Cluster").objects.update(installation=name):
        apps.get_model("fleet", "Installation").objects.create(pk=1, name=name)


class Migration(migrations.Migration):
    dependencies = [("fleet", "0019_delivered_notices_and_recycled_volumes")]

    operations = [
        migrations.CreateModel(
            name="Installation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=64)),
            ],
        ),
        migrations.AddField(
            model_name="cluster",
            name="installation",
            field=models.CharField(default="", editable=False, max_length=64),
        ),
        migrations.RunPython(name_the_installation, migrations.RunPython.noop),
    ]
