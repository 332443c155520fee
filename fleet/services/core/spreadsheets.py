"""CSV in which text stays text in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

# A spreadsheet runs a cell that begins with one of these, or with its full-width form.
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def csv_heading(names: Iterable[str]) -> str:
    # Without the byte order mark, Excel reads UTF-8 in the system's code page.
    return "\ufeff" + csv_line(names)


def csv_line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, cells))
    return line.getvalue()


def _inert(cell: object) -> object:
    if isinstance(cell, str) and (cell[:1].isspace() or cell.startswith(_FORMULA_STARTS)):
        return "'" + cell
    return cell
