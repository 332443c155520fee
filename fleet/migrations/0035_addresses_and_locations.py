from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0034_totals_by_owner"),
    ]

    operations = [
        migrations.AddField(
            model_name="trackedvolume",
            name="address",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="trackedvolume",
            name="location",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddIndex(
            model_name="trackedvolume",
            index=models.Index(fields=["address"], name="volume_by_address"),
        ),
        # The next read fills in all three columns of a row that has no place.
        migrations.RunSQL("UPDATE fleet_trackedvolume SET place = ''", migrations.RunSQL.noop),
    ]
