from django.db import migrations

from fleet import audit_triggers


class Migration(migrations.Migration):
    dependencies = [("fleet", "0001_initial")]
    operations = [
        migrations.RunPython(
            lambda apps, editor: audit_triggers.install(editor.connection),
            lambda apps, editor: audit_triggers.remove(editor.connection),
        )
    ]
