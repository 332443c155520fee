"""The commands that need the database. Each loads Django only once it runs."""

import typer

from fleet.cli import audit, cluster, config, database, key, processes, token, up, user

_FAMILY = "On the server itself"


def mount(app: typer.Typer) -> None:
    app.command(rich_help_panel=_FAMILY)(up.up)
    for process in (processes.web, processes.worker, processes.beat):
        app.command(rich_help_panel=_FAMILY)(process)
    for group in (cluster, config, user, token, audit, key):
        app.add_typer(group.app, rich_help_panel=_FAMILY, no_args_is_help=True)
    for command in (database.migrate, database.backup):
        app.command(rich_help_panel=_FAMILY)(command)
