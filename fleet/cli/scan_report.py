"""Prints the result of `scan` as text or JSON."""

from datetime import datetime
from typing import Any

import msgspec

from fleet.cli.terminal import Cell, say, table
from reconciler.model.phrases import count, not_judged
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Skipped, Unread
from reconciler.planner.finding import Finding

MOST_SKIPPED_SHOWN = 10

_SHORT_NAMES = {"PersistentVolumeClaim": "pvc", "PersistentVolume": "pv"}


class Result(msgspec.Struct, frozen=True):
    """The scan of one cluster, or of one set of files."""

    context: str
    at: datetime
    namespace: str = ""
    objects: int = 0
    findings: tuple[Finding, ...] = ()
    unread: tuple[Unread, ...] = ()
    undecided: tuple[str, ...] = ()
    from_file: bool = False
    assumed_empty: tuple[str, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    # Objects that would be findings if they were known to be old enough.
    too_young: int = 0
    undated: int = 0
    # Why the cluster could not be read at all.
    error: str = ""


def results_as_json(results: list[Result], *, several: bool) -> Any:
    if not several:
        return results[0]

    def rows(field: str) -> list[dict[str, Any]]:
        return [
            {"context": result.context, **msgspec.structs.asdict(row)}
            for result in results
            for row in getattr(result, field)
        ]

    return {
        "findings": rows("findings"),
        "unread": rows("unread"),
        "contexts": [
            {
                name: getattr(r, name)
                for name in ("context", "objects", "undecided", "too_young", "undated", "error")
            }
            for r in results
        ],
    }


def print_results(results: list[Result], *, several: bool, wide: bool) -> None:
    found = sorted(
        ((result.context, finding) for result in results for finding in result.findings),
        key=lambda row: _urgency(row[1]),
    )
    if wide:
        for context, finding in found:
            _print_in_full(finding, context if several else "")
    elif found:
        first = 0 if several else 1
        headings = ("Context", "Rule", "Object", "Impact", "Remedies", "Summary")
        table(headings[first:], (_row(context, finding)[first:] for context, finding in found))
        say()
    for result in results:
        _print_outcome(result, (f"{result.context}: ", "bold") if several else "", wide=wide)
    if found and not wide:
        say(("-o wide shows the evidence, and why a remedy is withheld.", "dim"))


def _urgency(finding: Finding) -> tuple[int, int, str, int]:
    impact = finding.impact
    return -impact.doomed_bytes, -impact.blocked_replicas, finding.rule, -impact.bytes


def _name(finding: Finding) -> str:
    ref = finding.object
    return "/".join(filter(None, (_SHORT_NAMES.get(ref.kind, ref.kind.lower()), ref.namespace, ref.name)))


def _impact(finding: Finding) -> Cell:
    impact = finding.impact
    if impact.doomed_bytes:
        return f"{format_bytes(impact.doomed_bytes)} in use", "bold red"
    if impact.blocked_replicas:
        return f"blocks {count(impact.blocked_replicas, 'replica')}", "bold red"
    amounts = (
        impact.bytes and format_bytes(impact.bytes),
        impact.cpu_millis and f"{impact.cpu_millis / 1000:g} CPU",
        impact.memory_bytes and f"{format_bytes(impact.memory_bytes)} memory",
        impact.gpus and count(impact.gpus, "GPU"),
    )
    return ", ".join(amount for amount in amounts if amount)


def _row(context: str, finding: Finding) -> tuple[Cell, ...]:
    remedies = ",".join(remedy.name for remedy in finding.remedies)
    return (
        context,
        (finding.rule, "cyan"),
        (_name(finding), "bold"),
        _impact(finding),
        (remedies, "green") if remedies else ("none", "dim"),
        finding.summary,
    )


def _print_in_full(finding: Finding, context: str) -> None:
    say(f"{context}  " if context else "", (finding.rule, "cyan"), "  ", (_name(finding), "bold"))
    say(finding.summary, indent=2)
    for line in (*finding.evidence, *finding.elsewhere):
        say(line, indent=4)
    for remedy in finding.remedies:
        label = f"{remedy.name}{' (unverified)' if remedy.unverified else ''}: "
        say((label, "red" if remedy.destroys_data else "green"), remedy.summary, indent=2)
        say(("Keeps: ", "dim"), remedy.keeps, indent=4)
        say(("Loses: ", "dim"), remedy.loses, indent=4)
    for line in dict.fromkeys(line for remedy in finding.remedies for line in remedy.assumes):
        say(("Assumes: ", "yellow"), line, indent=2)
    for line in finding.withheld:
        say(("Withheld: ", "yellow"), line, indent=2)
    say()


def _print_outcome(result: Result, prefix: Cell, *, wide: bool) -> None:
    if result.error:
        say(prefix, ("Not read. ", "bold red"), result.error)
        return
    scope = count(result.objects, "object") + (
        f" of namespace {result.namespace}" if result.namespace else ""
    )
    found = f"{count(len(result.findings), 'finding') if result.findings else 'No findings'} in {scope}"
    if result.unread:
        say(prefix, (f"{found}, but the read is incomplete.", "bold yellow"))
    elif left_out := result.too_young + result.undated:
        say(prefix, (f"{found}, with {left_out:,} not judged.", "bold"))
    else:
        say(prefix, (f"{found}.", "bold" if result.findings else "bold green"))
    for sentence in not_judged(result.too_young, result.undated):
        say(sentence, indent=2)
    for unread in result.unread:
        say(f"{unread}.", indent=2)
    if result.undecided:
        say(f"These rules offer no remedy and may miss findings: {', '.join(result.undecided)}.", indent=2)
    shown = result.skipped if wide else result.skipped[:MOST_SKIPPED_SHOWN]
    for each in shown:
        say((f"Skipped {each.file}, which {each.reason}.", "dim"))
    if more := len(result.skipped) - len(shown):
        say((f"Skipped {count(more, 'more file')}, which -o wide names.", "dim"))
    if result.assumed_empty:
        say((f"Not in the file, so taken as empty: {', '.join(result.assumed_empty)}.", "dim"))
    if result.from_file and any(finding.remedies for finding in result.findings):
        say(("Remedies are unverified, since a file may be partial or out of date.", "yellow"))
