"""`fleetkeeper audit`, which verifies and exports the audit log."""

import re
import sys
from typing import Annotated

import typer

from fleet.cli.server import django_loaded
from fleet.cli.terminal import fail, note

app = typer.Typer(name="audit", help="Check and export the audit log.")


@app.command()
def verify(
    head: Annotated[
        str | None,
        typer.Option(
            metavar="HASH", help="A hash that `audit head` printed earlier. The log must still contain it."
        ),
    ] = None,
) -> None:
    """Check the whole hash chain. Exits 1 if an entry was changed, removed or moved."""
    # Refuse an empty value too, since that is what a script passes if the file with its saved hash has gone.
    if head is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", head.strip()):
        fail("--head takes the 64 hexadecimal digits that `fleetkeeper audit head` printed.")
    with django_loaded():
        from fleet.services.core import audit_chain

        verdict = audit_chain.verify((head or "").strip().lower())
    if verdict.unguarded:
        note("Warning: the triggers that keep the log append-only have been removed or disabled.")
    if verdict.problems:
        fail(" ".join(["The audit log is broken.", *verdict.problems]), 1)
    typer.echo(f"The audit log is intact. Entries: {verdict.length}. Head: {verdict.head}")


@app.command()
def head() -> None:
    """Print the newest entry's hash. Save it where the database's administrator cannot change it."""
    with django_loaded():
        from fleet.services.core import audit_chain

        typer.echo(audit_chain.head().hash)


@app.command()
def export(
    after: Annotated[int, typer.Option(metavar="ID", min=0, help="Only the entries after this one.")] = 0,
    csv: Annotated[bool, typer.Option("--csv", help="Write CSV instead of JSON Lines.")] = False,
) -> None:
    """Write the log to standard output, oldest first."""
    with django_loaded():
        from fleet.models import AuditEntry
        from fleet.services.core import audit_export

        lines = audit_export.csv_lines if csv else audit_export.jsonl
        sys.stdout.buffer.writelines(map(str.encode, lines(AuditEntry.objects.filter(id__gt=after))))
