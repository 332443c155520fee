from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps

from fleet.audit_mentions import mentions_in


def index_entries(apps: StateApps, editor: BaseDatabaseSchemaEditor) -> None:
    mention = apps.get_model("fleet", "AuditMention")
    entries = apps.get_model("fleet", "AuditEntry").objects.filter(
        action__in=["plan.proposed", "plan.observed"]
    )
    for pk in list(entries.values_list("pk", flat=True)):
        entry = entries.get(pk=pk)
        mention.objects.bulk_create(
            mention(entry_id=pk, plan_id=entry.plan_id, **each._asdict())
            for each in mentions_in(entry.target, entry.data)
        )


def name_findings(apps: StateApps, editor: BaseDatabaseSchemaEditor) -> None:
    """The next read does this in full, but a resolved or uploaded finding gets none."""
    findings = apps.get_model("fleet", "Finding").objects
    ids = list(findings.values_list("pk", flat=True))
    for start in range(0, len(ids), 500):
        batch = list(findings.filter(pk__in=ids[start : start + 500]))
        for row in batch:
            chain = [link["object"]["name"] for link in row.content.get("chain", ())]
            row.related_names = " ".join(filter(None, [row.workload.rpartition(" ")[2], *chain]))
        findings.bulk_update(batch, ["related_names"])


def end_reads_of_uploads(apps: StateApps, editor: BaseDatabaseSchemaEditor) -> None:
    apps.get_model("fleet", "Cluster").objects.filter(source="upload").update(read_requested=False)


class Migration(migrations.Migration):
    dependencies = [("fleet", "0014_histories")]

    operations = [
        migrations.RunPython(fill, migrations.RunPython.noop)
        for fill in (index_entries, name_findings, end_reads_of_uploads)
    ]
