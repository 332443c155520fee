"""Describes, in sentences, what `connect` does to the objects in a cluster."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from reconciler.executor.access import Change, rights
from reconciler.model.phrases import count, listed

_READING = ("get", "list", "watch")


def steps(changes: Sequence[Change]) -> Iterator[str]:
    for change in changes:
        if change.verb == "update" and change.wanted["kind"] == "ServiceAccount":
            yield f"Note the server's new address on {change.title}."
        elif change.verb != "keep":
            old, new = rights(change.live), rights(change.wanted)
            added = f" It may {_described(new - old)}." if new - old else ""
            removed = f" It may no longer {_described(old - new)}." if old - new else ""
            yield f"{change.verb.capitalize()} {change.title}.{added}{removed}"


def adopted(changes: Sequence[Change]) -> list[str]:
    """Return a sentence for each object that is used as it is, though `connect` did not make it."""
    return [f"{each.title} exists already, and is used as it is." for each in changes if _is_foreign(each)]


def warnings(changes: Sequence[Change]) -> Iterator[str]:
    written = [each for each in changes if each.verb != "keep"]
    for each in changes:
        if written and _is_foreign(each) and each.wanted["kind"] == "ServiceAccount":
            yield f"`connect` did not make {each.title}. Whoever has a token of it gets these rights too."
    added = {right for each in written for right in rights(each.wanted) - rights(each.live)}
    if any(verb == "patch" for verb, *_ in added):
        yield "The role cannot read a Secret, but whoever has its token can patch a workload to mount one."


def _is_foreign(change: Change) -> bool:
    return change.verb == "keep" and not change.made_for


def _described(granted: set[tuple[str, ...]]) -> str:
    """Describe these rights. Each write is named, and the many kinds that are only read are counted."""
    targets = defaultdict(set)
    for verb, _group, resource, name in granted:
        targets["read" if verb in _READING else verb].add(
            f"{resource} for {name} alone" if name else resource
        )
    parts = [f"{verb} {', '.join(sorted(targets[verb]))}" for verb in sorted(targets.keys() - {"read"})]
    if read := sorted({each.partition(" ")[0] for each in targets["read"]}):
        parts.insert(0, f"read {count(len(read), 'kind')} ({listed(read)})")
    return "; ".join(parts)
