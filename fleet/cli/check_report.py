"""Prints the result of `check` as text."""

from fleet.cli.preview_report import DATA_STYLES
from fleet.cli.terminal import say
from reconciler.model.phrases import listed
from reconciler.model.quantity import format_bytes
from reconciler.planner.previews.check.shapes import ACCEPT_ANNOTATION, Check, ObjectChange

_STYLES = {"destroys": "bold red", "unknown": "bold yellow", "safe": "bold green"}
_MOST_PODS = 10


def print_check(check: Check) -> None:
    # Print the worst change last, next to the verdict, since people read a terminal or a CI log from its end.
    for change in reversed(check.changes):
        _print_change(change)
        say()
    say((check.summary, _STYLES["unknown" if check.leaves_pods_empty else check.verdict]))
    if check.verdict != "safe":
        say((f'To accept the loss for one object, annotate it with {ACCEPT_ANNOTATION}: "true".', "dim"))
    say(
        (
            " ".join(
                (f"Unchanged workloads and PVCs: {check.unchanged:,}.", *check.notes, "Nothing was applied.")
            ),
            "dim",
        )
    )


def _print_change(change: ObjectChange) -> None:
    say((change.title, _STYLES[change.verdict]), f": {change.summary}")
    for path in change.paths:
        say(("~ ", "dim"), path, indent=2)
    for fate, names in change.pods_by_fate.items():
        say((f"{fate}: ", "bold"), listed(names, _MOST_PODS), indent=2)
    width = max((len(loss.claim) for loss in change.claims), default=0)
    for loss in change.claims:
        remark = " (accepted)" * (change.accepted and loss.costs_data) + ", if it goes" * loss.uncertain
        row = f"PVC {loss.claim:<{width}}  {format_bytes(loss.bytes):>9}  "
        say(row, (loss.data, DATA_STYLES.get(loss.data, "")), remark, indent=2)
    if change.at_stake:
        say(("At stake: ", "bold"), listed((loss.claim for loss in change.at_stake), _MOST_PODS), indent=2)
    for doubt in change.doubts:
        say(("Cannot tell: ", "bold yellow"), doubt, indent=2)
    for warning in change.warnings:
        say(("Warning: ", "bold yellow"), warning, indent=2)
    if change.safer:
        say(("Safer: ", "bold green"), change.safer.text, indent=2)
        for line in change.safer.lines.splitlines():
            say((line, "cyan"), indent=4)
