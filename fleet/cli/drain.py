"""`fleetkeeper preview node/NAME`, which shows what draining or removing nodes would do."""

from difflib import get_close_matches

import msgspec

from fleet.cli.preview_report import DATA_STYLES
from fleet.cli.terminal import fail, print_json, say, table
from reconciler.model import kinds, selectors
from reconciler.model.meta import Selector
from reconciler.model.node import Node
from reconciler.model.phrases import listed
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.planner.plan import Refusal
from reconciler.planner.previews import drain

_FATE_STYLES = {"stranded": "red", "gone": "yellow", "moves": "green", "stays": "dim"}


def parse_target(target: str, selector: str | None) -> str | Selector:
    name = target.strip().partition("/")[2]
    if bool(name) == bool(selector and selector.strip()):
        fail("Name one node, as in node/worker-1, or select a pool, as in `nodes -l pool=a`.")
    try:
        return name or selectors.parse(selector or "")
    except ValueError as error:
        fail(f"{error}.")


def report(snapshot: Snapshot, policy: Policy, wanted: str | Selector, *, as_json: bool, wide: bool) -> None:
    try:
        result = drain.preview(snapshot, policy, _find(snapshot, wanted))
    except Refusal as refusal:
        fail(str(refusal))
    coverage = snapshot.coverage
    telling = (kinds.CLAIM, kinds.VOLUME, kinds.DISRUPTION_BUDGET)
    lacking = [kind.key for kind in telling if kind.key in coverage.assumed_empty]
    if as_json:
        print_json(msgspec.structs.asdict(result) | {"unread": coverage.unread, "assumed_empty": lacking})
    else:
        _print(result, lacking, wide)


def _find(snapshot: Snapshot, wanted: str | Selector) -> list[Node]:
    if gaps := snapshot.gaps([kinds.NODE]):
        fail(f"{gaps[0]}.")
    if isinstance(wanted, Selector):
        return drain.matching(snapshot, wanted) or fail("No node matches the selector.")
    if wanted not in snapshot.nodes:
        close = get_close_matches(wanted, snapshot.nodes)
        fail(f"There is no node {wanted}." + (f" Did you mean {' or '.join(close)}?" if close else ""))
    return [snapshot.nodes[wanted]]


def _print(result: drain.Drain, assumed_empty: list[str], wide: bool) -> None:
    say((f"Node{'s' * (len(result.nodes) > 1)} {listed(result.nodes)}", "bold"))
    say(result.summary)
    for warning in result.warnings:
        say(("Note: ", "bold yellow"), warning)
    pods = [pod for pod in result.pods if wide or pod.fate in ("stranded", "gone")]
    if pods:
        say()
        table(
            ("Pod", "Fate", "Node", "Reason"),
            (((p.pod, "bold"), (p.fate, _FATE_STYLES[p.fate]), p.node, p.reason) for p in pods),
        )
    if result.claims:
        say()
        table(
            ("PVC deleted by the drain", "Size", "Data"),
            (
                ((c.claim, "bold"), format_bytes(c.bytes), (c.data, DATA_STYLES.get(c.data, "")))
                for c in result.claims
            ),
        )
    if result.budgets:
        say()
        table(
            ("Budget", "Effect", "Reason"),
            (
                ((str(b.budget), "bold"), ("blocks", "red") if b.blocks else "slows", b.reason)
                for b in result.budgets
            ),
        )
    if result.local_volumes:
        say()
        table(
            ("PV lost with the node", "Size", "Node", "Phase", "PVC"),
            (
                ((v.volume, "bold"), format_bytes(v.bytes), v.node, v.phase, v.claim)
                for v in result.local_volumes
            ),
        )
    say()
    if hidden := len(result.pods) - len(pods):
        say((f"-o wide also lists the pods that move or stay: {hidden:,}.", "dim"))
    if assumed_empty:
        say((f"Not in the file, so taken as empty: {', '.join(assumed_empty)}.", "dim"))
    say(("Nothing was changed.", "dim"))
