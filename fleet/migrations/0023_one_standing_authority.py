"""Standing purges move into the table of standing approvals, and keep the ids that the API showed."""

from typing import Any

import django.db.models.deletion
from django.core.management.color import no_style
from django.db import migrations, models

CASCADE, SET_NULL = django.db.models.deletion.CASCADE, django.db.models.deletion.SET_NULL
CARRIED = (
    *("cluster_id", "namespace", "saved_scope", "quarantine_seconds", "approver_id", "created_at"),
    *("voided_at", "confirmed_by_id", "confirmed_at", "unsigned"),
)


def move_purges(apps: Any, schema_editor: Any) -> None:
    authorities, plans = apps.get_model("fleet", "StandingAuthority"), apps.get_model("fleet", "Plan")
    # Each new key is then above every former id, so no later row can show the same id as one of these.
    offset = authorities.objects.aggregate(last=models.Max("pk"))["last"] or 0
    for old in apps.get_model("fleet", "StandingPurge").objects.all():
        fields = {name: getattr(old, name) for name in CARRIED}
        new = authorities.objects.create(pk=offset + old.pk, former_id=old.pk, **fields)
        plans.objects.filter(standing_purge=old.pk).update(standing=new.pk)
    # A plan forgets an authority that is removed, but the audit log does not.
    approvals = apps.get_model("fleet", "AuditEntry").objects.filter(
        action="plan.approved", summary__startswith="Approved by a standing approval"
    )
    unattended = models.Q(standing__isnull=False) | models.Q(pk__in=approvals.values("plan_id"))
    plans.objects.filter(unattended).update(unattended=True)
    connection = schema_editor.connection
    for statement in connection.ops.sequence_reset_sql(no_style(), [authorities]):
        schema_editor.execute(statement)
    # PostgreSQL alters no table that still has deferred checks to make.
    connection.check_constraints()


def key() -> tuple[str, Any]:
    return "id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


def cluster() -> Any:
    return models.ForeignKey(on_delete=CASCADE, related_name="+", to="fleet.cluster")


def proxy(name: str) -> migrations.CreateModel:
    options = {"proxy": True, "indexes": [], "constraints": []}
    return migrations.CreateModel(name, fields=[], options=options, bases=("fleet.standingauthority",))


class Migration(migrations.Migration):
    dependencies = [("fleet", "0022_credentials_that_end")]

    operations = [
        migrations.RemoveConstraint("standingapproval", "one_standing_approval"),
        migrations.RenameModel("StandingApproval", "StandingAuthority"),
        migrations.AlterField("standingauthority", "cluster", cluster()),
        migrations.AlterField("standingauthority", "rule", models.CharField(blank=True, max_length=40)),
        migrations.AlterField("standingauthority", "remedy", models.CharField(blank=True, max_length=40)),
        migrations.AddField("standingauthority", "saved_scope", models.JSONField(blank=True, null=True)),
        migrations.AddField("standingauthority", "quarantine_seconds", models.BigIntegerField(default=0)),
        migrations.AddField("standingauthority", "former_id", models.BigIntegerField(blank=True, null=True)),
        migrations.AddConstraint(
            "standingauthority",
            models.UniqueConstraint(
                condition=models.Q(("rule", ""), _negated=True),
                fields=("cluster", "namespace", "rule"),
                name="one_standing_approval",
            ),
        ),
        migrations.AddField("plan", "unattended", models.BooleanField(default=False)),
        migrations.RunPython(move_purges),
        migrations.RemoveField("plan", "standing_purge"),
        migrations.DeleteModel("StandingPurge"),
        proxy("StandingApproval"),
        proxy("StandingPurge"),
        migrations.AddField(
            "cluster", "claims_cursor", models.TextField(blank=True, default="", editable=False)
        ),
        migrations.CreateModel(
            "PurgeNotice",
            fields=[
                key(),
                ("destination", models.CharField(max_length=32)),
                ("claim_uids", models.JSONField()),
                ("delivered_at", models.DateTimeField(blank=True, null=True)),
                ("cluster", cluster()),
            ],
        ),
        migrations.AddField(
            "notification",
            "purge_notice",
            models.ForeignKey(
                blank=True, null=True, on_delete=SET_NULL, related_name="undelivered", to="fleet.purgenotice"
            ),
        ),
        migrations.CreateModel(
            "SeenInterest",
            fields=[
                key(),
                ("claim_uid", models.CharField(max_length=64)),
                ("code", models.CharField(max_length=40)),
                ("at", models.DateTimeField()),
                ("text", models.TextField()),
                ("cluster", cluster()),
            ],
        ),
    ]
