from django.db import migrations

from fleet import search_index


class Migration(migrations.Migration):
    dependencies = [("fleet", "0002_append_only_audit")]
    operations = [
        migrations.RunPython(
            lambda apps, editor: search_index.install(editor.connection),
            lambda apps, editor: search_index.remove(editor.connection),
        )
    ]
