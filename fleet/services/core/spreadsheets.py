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
    return "\ufeff" + csv_line(names)


def csv_line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, cells))
    return line.getvalue()


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # A page shows tabs and line breaks as spaces too.
    text = cell if cell.isprintable() else printable(cell.translate(_AS_SPACES))
    return "'" + text if text[:1].isspace() or text.startswith(_FORMULA_STARTS) else text
