from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0031_rescues_and_totals"),
    ]

    operations = [
        migrations.AddField(
            model_name="trackedvolume",
            name="place",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddIndex(
            model_name="trackedvolume",
            index=models.Index(fields=["place"], name="volume_by_place"),
        ),
        migrations.AddField(
            model_name="watch",
            name="failing_since",
            field=models.DateTimeField(blank=True, null=True),
        ),
    ]
