from django.core.management.commands import flush
from django.db import connection

from fleet import audit_triggers


class Command(flush.Command):
    def handle(self, **options):
        audit_triggers.remove(connection)
        super().handle(**options)
        audit_triggers.install(connection)
