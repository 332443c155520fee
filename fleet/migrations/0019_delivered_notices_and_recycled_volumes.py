import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0018_findings_on_gone_nodes"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="loss",
            name="one_loss_per_volume",
        ),
        migrations.AddField(
            model_name="notification",
            name="announces",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="undelivered",
                to="fleet.plan",
            ),
        ),
        migrations.AddField(
            model_name="plan",
            name="told_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddConstraint(
            model_name="loss",
            constraint=models.UniqueConstraint(
                fields=("cluster", "uid", "claim_uid"), name="one_loss_per_binding"
            ),
        ),
    ]
