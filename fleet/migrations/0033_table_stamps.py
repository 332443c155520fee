from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("fleet", "0032_places_and_failing_watches")]

    operations = [
        migrations.AddField(
            model_name="cluster", name="stamps", field=models.JSONField(blank=True, default=dict)
        ),
    ]
