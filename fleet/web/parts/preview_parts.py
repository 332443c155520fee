"""Previews arranged for a page: strategies side by side, and a picture of the pods by revision and node."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from django.utils.safestring import SafeString

from fleet.templatetags.ui import with_code
from reconciler.controllers.forecast import LEAVING, Fate, Notice, Topic
from reconciler.model.phrases import count
from reconciler.planner.previews.shapes import ClaimFate, PodFate, Preview
from reconciler.planner.request import Strategy

# A page stays quick to redraw at any size: past these, pods are counted, and nodes and rows left out.
MOST_NAMED_PODS = 80
MOST_NODES = 24
MOST_ROWS = 100

STRATEGY_TITLES: dict[Strategy, str] = {
    "controller": "The controller's choice",
    "keep-healthy": "Keep the healthy pods",
}


class Look(NamedTuple):
    label: str
    tone: str
    icon: str


FATES: dict[Fate, Look] = {
    "removed": Look("Removed", "danger", "cross"),
    "held": Look("Waits on a hook", "warn", "pause"),
    "later": Look("Removed later", "danger", "clock"),
    "blocked": Look("Stalled", "warn", "stop"),
    "recreated": Look("Recreated", "warn", "refresh"),
    "updated": Look("Updated in place", "info", "up"),
    "kept": Look("Stays", "ok", "check"),
}
_TOSS_UP = Look("May be removed", "info", "warning")
_STAYS_BROKEN = Look("Stays", "muted", "dash")
_LOOKS = [*FATES.values(), _TOSS_UP, _STAYS_BROKEN]
_TONES: dict[Topic, str] = {"stall": "danger", "toss-up": "info", "budget": "info", "scale-up": "info"}
_CLAIM_CAUSES = {"scale-down": "Deleted", "hook": "Deleted later", "rollout": "Deleted by the rollout"}
_DATA = {
    "destroyed": "data destroyed",
    "retained": "PV retained",
    "none": "no PV",
    "unknown": "PV not read",
}


class Chip(NamedTuple):
    look: Look
    text: str
    # Empty for a running pod.
    health: str
    reason: str = ""


@dataclass(frozen=True)
class Side:
    preview: Preview
    title: str
    warnings: list[tuple[str, SafeString]]
    # Each row is a node, with one cell of chips for each revision.
    picture: list[tuple[str, list[list[Chip]]]]
    deleted_claims: int
    changes: bool

    @property
    def going(self) -> list[str]:
        fates = (*LEAVING, "recreated")
        return [pod.name for pod in self.preview.pods if pod.fate in fates and not pod.uncertain]

    @property
    def tied(self) -> list[str]:
        return [pod.name for pod in self.preview.pods if pod.uncertain]

    @property
    def at_stake(self) -> str:
        """Return a digest of the pods and data that go. A tick to destroy them holds for one digest."""
        outcome = self.preview.outcome
        return hashlib.sha256(
            repr((self.going, self.tied, outcome.pods, outcome.destroyed_bytes)).encode()
        ).hexdigest()[:12]

    @property
    def left_running(self) -> int:
        return self.preview.outcome.running - self.preview.outcome.then_down


@dataclass(frozen=True)
class Comparison:
    sides: list[Side]
    warnings: list[tuple[str, SafeString]]
    revisions: list[str]
    pods: list[tuple[PodFate, list[Chip]]]
    claims: list[tuple[ClaimFate, list[Chip]]]
    more_pods: int
    more_claims: int

    @property
    def idle(self) -> bool:
        """Return whether there is nothing to show: the replica count stays, and no pod is affected."""
        return all(
            side.preview.replicas == side.preview.current_replicas
            and not (side.warnings or side.preview.stalls or any(map(_is_touched, side.preview.pods)))
            for side in self.sides
        )


def compare(previews: list[Preview]) -> Comparison:
    """Arrange previews side by side. They must be of one workload and size, so that their pods line up."""
    shared = [notice for notice in previews[0].warnings if all(notice in p.warnings for p in previews)]
    by_pod = list(zip(*(preview.pods for preview in previews), strict=True))
    by_pod.sort(key=lambda fates: not any(map(_is_touched, fates)))
    revisions = sorted({pod.updated for pod in previews[0].pods})
    nodes = _nodes_to_draw(by_pod)
    by_claim = [{claim.name: claim for claim in preview.claims} for preview in previews]
    claims = {name: claim for side in by_claim for name, claim in side.items()}
    return Comparison(
        sides=[
            Side(
                preview,
                STRATEGY_TITLES[preview.strategy],
                _warnings([notice for notice in preview.warnings if notice not in shared]),
                _picture(preview.pods, nodes, revisions),
                deleted_claims=sum(claim.deleted_by != "kept" for claim in preview.claims),
                changes=preview.replicas < preview.current_replicas
                or (preview.replicas == preview.current_replicas and bool(preview.removed_pods)),
            )
            for preview in previews
        ],
        warnings=_warnings(shared),
        revisions=["Pods"]
        if revisions == [True]
        else ["New revision" if r else "Old revision" for r in revisions],
        pods=[(fates[0], [_chip(pod) for pod in fates]) for fates in by_pod[:MOST_ROWS]],
        claims=[
            (claims[n], [_claim_chip(side.get(n)) for side in by_claim]) for n in sorted(claims)[:MOST_ROWS]
        ],
        more_pods=max(len(by_pod) - MOST_ROWS, 0),
        more_claims=max(len(claims) - MOST_ROWS, 0),
    )


def _warnings(notices: list[Notice]) -> list[tuple[str, SafeString]]:
    return [(_TONES.get(notice.topic, "warn"), with_code(notice.text)) for notice in notices]


def _is_touched(pod: PodFate) -> bool:
    return pod.fate != "kept" or pod.uncertain


def _look(pod: PodFate) -> Look:
    if pod.uncertain:
        return _TOSS_UP
    broken = pod.health not in ("running", "starting")
    return _STAYS_BROKEN if broken and pod.fate == "kept" else FATES[pod.fate]


def _health(pod: PodFate) -> str:
    return "" if pod.health == "running" else pod.health.replace("-", " ")


def _chip(pod: PodFate) -> Chip:
    reason = (
        f"This pod ties with others, so the controller may choose either way. {pod.reason}"
        if pod.uncertain
        else pod.reason
    )
    suffix = pod.name.rpartition("-")[2]
    # An ordinal on its own would look like a number of pods. A random suffix has five characters or more.
    return Chip(_look(pod), pod.name if len(suffix) < 5 else suffix, _health(pod), reason)


def _claim_chip(claim: ClaimFate | None) -> Chip:
    if claim and claim.uncertain:
        return Chip(
            Look("May be deleted", "warn", "trash"),
            "",
            "",
            "The controller may or may not remove this PVC's pod.",
        )
    if claim is None or claim.deleted_by == "kept":
        return Chip(FATES["kept"], "", "", "The PVC is kept after its pod is removed." if claim else "")
    look = Look(_CLAIM_CAUSES[claim.deleted_by], "danger" if claim.data == "destroyed" else "warn", "trash")
    return Chip(look, "", "", f"{_DATA[claim.data].capitalize()}.")


def _nodes_to_draw(by_pod: list[tuple[PodFate, ...]]) -> list[str]:
    """Return the nodes to draw. `by_pod` has the affected pods first, so their nodes are preferred."""
    nodes = list(dict.fromkeys(fates[0].node for fates in by_pod if fates[0].node))
    return sorted(nodes[:MOST_NODES])


def _picture(
    pods: tuple[PodFate, ...], nodes: list[str], revisions: list[bool]
) -> list[tuple[str, list[list[Chip]]]]:
    others = len({pod.node for pod in pods} - {"", *nodes})
    titles = {node: node for node in nodes} | {"": "No node"}
    rest = count(others, "other node")
    cells: dict[str, dict[bool, list[PodFate]]] = defaultdict(lambda: defaultdict(list))
    for pod in pods:
        cells[titles.get(pod.node, rest)][pod.updated].append(pod)
    draw = _named if len(pods) <= MOST_NAMED_PODS else _counted
    rows = [title for title in (*nodes, rest, titles[""]) if title in cells]
    return [(title, [draw(cells[title][revision]) for revision in revisions]) for title in rows]


def _named(pods: list[PodFate]) -> list[Chip]:
    return [_chip(pod) for pod in pods]


def _counted(pods: list[PodFate]) -> list[Chip]:
    counts = Counter((_look(pod), _health(pod)) for pod in pods)
    order = sorted(counts, key=lambda key: (_LOOKS.index(key[0]), key[1]))
    return [Chip(look, f"{counts[look, health]:,} \N{MULTIPLICATION SIGN}", health) for look, health in order]
