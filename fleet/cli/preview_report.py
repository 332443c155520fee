"""Prints the result of a scale-down preview as text."""

from fleet.cli.terminal import say, table
from reconciler.controllers.forecast import Fate
from reconciler.model.phrases import count
from reconciler.model.quantity import format_bytes
from reconciler.planner.previews.shapes import Preview

# Worst first, which is the order of the rows.
_FATE_STYLES: dict[Fate, str] = {
    "removed": "red",
    "held": "yellow",
    "later": "yellow",
    "blocked": "yellow",
    "recreated": "magenta",
    "updated": "cyan",
    "kept": "green",
}
_FATE_WORDS: dict[Fate, str] = {"held": "waits on a hook"}
DATA_STYLES = {"destroyed": "bold red", "unknown": "yellow", "retained": "green", "protected": "green"}


def print_preview(preview: Preview, assumed_empty: list[str], *, wide: bool) -> None:
    change = f"{preview.current_replicas} to {count(preview.replicas, 'replica')}"
    say((f"{preview.workload}: {change}", "bold"), (f" (strategy: {preview.strategy})", "dim"))
    say(preview.summary)
    for warning in preview.warnings:
        say(("Note: ", "bold yellow"), warning.text)

    order = list(_FATE_STYLES)
    pods = [pod for pod in preview.pods if wide or pod.fate != "kept" or pod.uncertain]
    if pods:
        say()
        table(
            ("Pod", "Fate", "Health", "Revision", "Node", "Reason"),
            (
                (
                    (pod.name, "bold"),
                    (_FATE_WORDS.get(pod.fate, pod.fate) + "?" * pod.uncertain, _FATE_STYLES[pod.fate]),
                    pod.health,
                    "new" if pod.updated else "old",
                    pod.node,
                    pod.reason,
                )
                for pod in sorted(pods, key=lambda pod: order.index(pod.fate))
            ),
        )
    if preview.claims:
        say()
        table(
            ("PVC", "Size", "Deleted by", "Reclaim", "Data"),
            (
                (
                    (claim.name, "bold"),
                    format_bytes(claim.bytes),
                    ("nothing" if claim.deleted_by == "kept" else claim.deleted_by) + "?" * claim.uncertain,
                    claim.reclaim_policy,
                    (claim.data, DATA_STYLES.get(claim.data, "")),
                )
                for claim in preview.claims
            ),
        )

    say()
    if hidden := len(preview.pods) - len(pods):
        say((f"-o wide also lists the {count(hidden, 'pod')} that will stay untouched.", "dim"))
    if preview.uncertain_pods:
        say(("? marks a tie: the controller may just as well choose another pod.", "dim"))
    if assumed_empty:
        say((f"Not in the file, so taken as empty: {', '.join(assumed_empty)}.", "dim"))
    say(("Nothing was changed.", "dim"))
