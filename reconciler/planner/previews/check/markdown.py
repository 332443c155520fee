"""Renders a check as a pull-request comment: the verdict, a row for each notable object, then the details."""

import re
from collections import Counter
from collections.abc import Iterator

from reconciler.model.phrases import count, listed
from reconciler.model.quantity import format_bytes
from reconciler.planner.previews.check.safer import ACCEPT_LINES
from reconciler.planner.previews.check.shapes import ACCEPT_ANNOTATION, Check, ObjectChange

# GitHub refuses a comment of over 65,536 characters.
MOST_CHARACTERS = 60_000
MOST_ROWS = 30
MOST_LINES = 20

_SIGNS = {
    "destroys": "\N{NO ENTRY}",
    "unknown": "\N{BLACK QUESTION MARK ORNAMENT}",
    "safe": "\N{WHITE HEAVY CHECK MARK}",
}
_WARNING = "\N{WARNING SIGN}\N{VARIATION SELECTOR-16}"
_DATA = {"unknown": "PV not read", "none": "not bound"}
# Characters that could start markup, a link or a mention.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|&~#@!$]|:(?=//)|(?<=www)\.|[^ -~]")


def _text(sentence: str) -> str:
    """Return the sentence escaped for Markdown, except for field paths in backticks.

    A sentence may contain names from a cluster, which must not become markup.
    """

    def plain(part: str) -> str:
        return _ACTIVE.sub(lambda match: f"&#{ord(match[0])};" if match[0].isprintable() else " ", part)

    parts = re.split(r"(`[A-Za-z0-9_./?\[\]() -]+`)", sentence)
    return "".join(part if place % 2 else plain(part) for place, part in enumerate(parts))


def _code(name: str) -> str:
    return f"`{re.sub(r'[`|]|[^ -~]', '?', name[:400])}`"


def as_markdown(check: Check) -> str:
    notable = [each for each in check.changes if each.is_notable]
    quiet = [each for each in check.changes if not each.is_notable]
    blocks = [f"### {_WARNING if check.leaves_pods_empty else _SIGNS[check.verdict]} {_text(check.summary)}"]
    if notable:
        blocks.append(_table(notable))
    closing = [
        f"<details><summary>{count(len(quiet), 'other change')}</summary>\n\n{_table(quiet)}\n\n</details>"
    ]
    closing = closing if notable and quiet else [_table(quiet)] if quiet else []
    if check.verdict != "safe":
        accept = f"Add this to the object:\n\n```yaml\n{ACCEPT_LINES}```"
        closing.append(f"<details><summary>Is the loss intended?</summary>\n\n{accept}\n\n</details>")
    notes = _text(" ".join(check.notes))
    closing.append(f"<sub>Fleetkeeper. Unchanged workloads and PVCs: {check.unchanged:,}. {notes}</sub>")
    room = MOST_CHARACTERS - sum(map(len, (*blocks, *closing)))
    for place, change in enumerate(notable):
        section = "\n\n".join(_section(change))
        room -= len(section) + 2
        if room < 0 or place == MOST_ROWS:
            blocks.append(f"No room for the details of {len(notable) - place:,} more. `-o json` has them.")
            break
        blocks.append(section)
    return "\n\n".join((*blocks, *closing)) + "\n"


def _sign(change: ObjectChange) -> str:
    return (
        _WARNING
        if change.verdict == "safe" and (change.warnings or change.costly or change.starts_empty)
        else _SIGNS[change.verdict]
    )


def _table(changes: list[ObjectChange]) -> str:
    rows = [f"| {_sign(c)} {_code(c.title)} | {_text(c.summary)} | {_data(c)} |" for c in changes[:MOST_ROWS]]
    more = [f"| and {len(changes) - MOST_ROWS:,} more | | |"] if len(changes) > MOST_ROWS else []
    return "\n".join(("| Object | What happens | Data |", "|---|---|---|", *rows, *more))


def _data(change: ObjectChange) -> str:
    sizes: Counter[str] = Counter()
    for loss in [each for each in change.claims if each.deleted] or change.claims:
        sizes[_DATA.get(loss.data, loss.data if loss.deleted or not loss.costs_data else "at risk")] += (
            loss.bytes
        )
    text = ", ".join(f"{format_bytes(size)} {fate}" for fate, size in sizes.items())
    if change.accepted and (change.costly or change.doubts):
        return f"{text or 'cannot tell'}, accepted"
    return f"**{text}**" if change.costly else "**cannot tell**" if change.doubts else text or "none lost"


def _section(change: ObjectChange) -> Iterator[str]:
    changed = f" changes {listed(map(_code, change.paths), 3)}" if change.paths else ""
    yield f"**{_code(change.title)}**{changed}"
    notes = [*(f"Cannot tell: {doubt}" for doubt in change.doubts), *change.warnings]
    if change.accepted and change.costly:
        notes.append(f"`{ACCEPT_ANNOTATION}` accepts the loss.")
    if notes:
        yield "\n".join(f"- {_text(note)}" for note in notes)
    if change.safer:
        yield f"Safer: {_text(change.safer.text)}"
        if change.safer.lines:
            yield f"```yaml\n{change.safer.lines}```"
    lines = [
        f"- {_code(loss.claim)}, {format_bytes(loss.bytes)}: {_DATA.get(loss.data, loss.data)}"
        + (", if the PVC is deleted" if loss.uncertain else "")
        for loss in change.claims[:MOST_LINES]
    ]
    if len(change.claims) > MOST_LINES:
        lines.append(f"- and {len(change.claims) - MOST_LINES:,} more")
    if change.at_stake:
        lines.append(f"- At stake: {listed((_code(loss.claim) for loss in change.at_stake), MOST_LINES)}")
    if len(change.paths) > 3:
        lines.append(f"- Paths: {listed(map(_code, change.paths), MOST_LINES)}")
    if lines:
        yield "<details><summary>PVCs and paths</summary>\n\n" + "\n".join(lines) + "\n\n</details>"
