from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0029_deleted_objects"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="trackedvolume",
            index=models.Index(fields=["disk"], name="volume_by_disk"),
        ),
    ]
