"""Prints to a terminal or a pipe. Text from a cluster or a file is never read as markup or escape codes."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import msgspec
import typer

from reconciler.model.phrases import printable

BAD_INPUT = 2

# Text, or text and a Rich style.
Cell = str | tuple[str, str]


def note(message: str) -> None:
    """Print to standard error, which keeps standard output for the token or link that a script wants."""
    typer.echo(printable(message), err=True)


def fail(message: str, code: int = BAD_INPUT) -> NoReturn:
    note(f"Error: {message}")
    raise typer.Exit(code)


def print_json(value: Any) -> None:
    # `printable` writes escapes that are also valid JSON, and formatting leaves strings as they are.
    typer.echo(msgspec.json.format(printable(msgspec.json.encode(value).decode()).encode()))


def print_manifests(manifests: Sequence[dict[str, Any]], *, as_json: bool) -> None:
    """Print objects for `kubectl apply -f -`."""
    import yaml

    if as_json:
        print_json({"apiVersion": "v1", "kind": "List", "items": manifests})
        return
    # A role's short lists read best on one line, and an admission policy's expressions each on their own.
    styles = ((each, False if "spec" in each else None) for each in manifests)
    texts = (yaml.safe_dump(m, sort_keys=False, default_flow_style=style, width=100) for m, style in styles)
    typer.echo("---\n".join(texts), nl=False)


def prose_aside(as_json: bool) -> contextlib.AbstractContextManager[object]:
    """Return a context that sends printed text to standard error when standard output is for JSON."""
    return contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout)


def _text(cell: Cell) -> str:
    return printable(cell if isinstance(cell, str) else cell[0])


def _styled(cell: Cell) -> Any:
    from rich.text import Text

    return Text(_text(cell), style="" if isinstance(cell, str) else cell[1])


def say(*cells: Cell, indent: int = 0) -> None:
    """Print one paragraph: wrapped on a terminal, and on a single line in a pipe."""
    if not cells or not sys.stdout.isatty():
        typer.echo(" " * indent + "".join(map(_text, cells)))
        return
    from rich import get_console
    from rich.padding import Padding
    from rich.text import Text

    get_console().print(Padding(Text.assemble(*map(_styled, cells)), (0, 0, 0, indent), expand=False))


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Print a table. In a pipe, each row is one line of aligned columns, as kubectl prints them."""
    if not sys.stdout.isatty():
        lines = [[heading.upper() for heading in headings], *([_text(c) or "-" for c in row] for row in rows)]
        widths = [min(max(map(len, column)), 80) for column in zip(*lines, strict=True)]
        typer.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
        return
    from rich import box, get_console
    from rich.table import Table

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        grid.add_column(heading, overflow="fold")
    for row in rows:
        grid.add_row(*map(_styled, row))
    get_console().print(grid)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows a status spinner. Nothing shows until it is called, or in a pipe."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console

    status = Console(stderr=True).status("")

    def show(message: str) -> None:
        status.update(_styled(message))
        status.start()

    try:
        yield show
    finally:
        status.stop()
