"""Writes CSV whose text a spreadsheet never runs as a formula."""

import csv
import io
from collections.abc import Iterable

from reconciler.model.phrases import printable

# A spreadsheet treats a cell as a formula if it begins with one of these. The last four are full-width forms.
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_AS_SPACES = str.maketrans("\t\r\n", "   ")


def csv_heading(names: Iterable[str]) -> str:
    # Without the byte order mark, Excel reads UTF-8 in the system's code page.
    return "\ufeff" + csv_text([names])


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def _inert(cell: str) -> str:
    # A page shows tabs and line breaks as spaces too.
    text = cell if cell.isprintable() else printable(cell.translate(_AS_SPACES))
    return "'" + text if text[:1].isspace() or text.startswith(_FORMULA_STARTS) else text
