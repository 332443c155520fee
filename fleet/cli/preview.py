"""`fleetkeeper preview`, which shows what scaling or a drain would do. It needs no database."""

from difflib import get_close_matches
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from fleet.cli import options, source
from fleet.cli.terminal import fail, print_json, progress
from reconciler.model import kinds
from reconciler.model.kinds import Kind
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload
from reconciler.sources.errors import ClusterError
from reconciler.sources.extent import Extent

_SHORT_NAMES = {
    kinds.CLONE_SET: ("clone",),
    kinds.DEPLOYMENT: ("deploy",),
    kinds.REPLICA_SET: ("rs",),
    kinds.STATEFUL_SET: ("sts",),
    kinds.ADVANCED_STATEFUL_SET: ("sts", "asts", "advancedstatefulset", "advancedstatefulsets"),
}
_CHOICES = ("cloneset", "deployment", "replicaset", "statefulset", "asts", "node")
_NODE_WORDS = ("node", "nodes", "no")


class Strategy(StrEnum):
    CONTROLLER = "controller"
    KEEP_HEALTHY = "keep-healthy"


def _complete_kind(incomplete: str) -> list[str]:
    return [f"{name}/" for name in _CHOICES if name.startswith(incomplete)]


def preview(
    target: Annotated[
        str,
        typer.Argument(
            metavar="KIND/NAMESPACE/NAME",
            help="Such as cloneset/shop/web, sts/db with -n, node/worker-1, or nodes with -l.",
            autocompletion=_complete_kind,
        ),
    ] = "",
    replicas: Annotated[
        int | None,
        typer.Option(min=0, max=2**31 - 1, metavar="N", help="The number of replicas to scale to."),
    ] = None,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", metavar="LABELS", help="A pool of nodes, as in pool=a.")
    ] = None,
    strategy: Annotated[
        Strategy, typer.Option(help="keep-healthy removes a CloneSet's broken pods first.")
    ] = Strategy.CONTROLLER,
    files: options.Files = None,
    at: options.At = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: Annotated[
        str,
        typer.Option(
            "--namespace", "-n", metavar="NAME", help="The namespace of a target given as KIND/NAME."
        ),
    ] = "",
    policy_file: options.PolicyFile = None,
    output: options.Output = options.Format.TABLE,
) -> None:
    """Show which pods and which data a scale-down or a drain would remove. Changes nothing."""
    from fleet.cli.preview_report import print_preview
    from reconciler.planner.plan import Refusal
    from reconciler.planner.previews import scale_down

    now = source.moment(at, files, live_options=bool(kubeconfig or context))
    if target.strip().partition("/")[0].lower() in _NODE_WORDS or (selector is not None and not target):
        if replicas is not None or namespace:
            fail("A node has no replicas and no namespace. Leave out --replicas and -n.")
        _preview_drain(target, selector, files, kubeconfig, context, source.load_policy(policy_file), output)
        return
    candidates, namespace, name = _parse_target(target, namespace)
    if selector is not None:
        fail("-l selects nodes. Write it as `nodes -l pool=a`.")
    if replicas is None:
        fail("Give --replicas, the number of replicas to scale to.")
    if files:
        snapshot = source.read_files(files)
    else:
        try:
            with source.connect(kubeconfig, context) as connection, progress() as show:
                namespace = namespace or connection.namespace or "default"
                only = (*candidates, *scale_down.READS)
                snapshot = source.read_live(connection, Policy(), show, Extent(namespace, kinds=only))
        except ClusterError as error:
            fail(str(error))

    workload = _find(snapshot, candidates, namespace, name)
    try:
        result = scale_down.preview(snapshot, workload, replicas, strategy.value, snapshot.cluster_time(now))
    except Refusal as refusal:
        fail(str(refusal))
    coverage = snapshot.coverage
    lacking = [
        k.key for k in scale_down.READS if k.key in coverage.assumed_empty and k not in kinds.WORKLOADS
    ]
    if output is options.Format.JSON:
        print_json(msgspec.structs.asdict(result) | {"unread": coverage.unread, "assumed_empty": lacking})
    else:
        print_preview(result, lacking, wide=output is options.Format.WIDE)


def _preview_drain(
    target: str,
    selector: str | None,
    files: list[Path] | None,
    kubeconfig: Path | None,
    context: str | None,
    policy: Policy,
    output: options.Format,
) -> None:
    from fleet.cli import drain
    from reconciler.planner.previews.drain import READS

    wanted = drain.parse_target(target, selector)
    if files:
        snapshot = source.read_files(files)
    else:
        try:
            with source.connect(kubeconfig, context) as connection, progress() as show:
                snapshot = source.read_live(connection, policy, show, Extent(kinds=READS))
        except ClusterError as error:
            fail(str(error))
    as_json, wide = output is options.Format.JSON, output is options.Format.WIDE
    drain.report(snapshot, policy, wanted, as_json=as_json, wide=wide)


def _parse_target(target: str, namespace: str) -> tuple[list[Kind], str, str]:
    word, *rest = target.strip().split("/")
    if len(rest) not in (1, 2) or not all(rest):
        fail(f'"{target}" is not KIND/NAMESPACE/NAME. Write it as cloneset/shop/web.')
    if len(rest) == 2 and namespace not in ("", rest[0]):
        fail(f'The target is in namespace "{rest[0]}", but -n says "{namespace}".')
    namespace = rest[0] if len(rest) == 2 else namespace
    source.check_namespace(namespace)
    name, _, group = word.lower().partition(".")
    candidates = [
        kind
        for kind, short in _SHORT_NAMES.items()
        if name in (kind.name.lower(), kind.plural, *short)
        and group in ("", kind.group, *(f"{version}.{kind.group}" for version in kind.versions))
    ]
    if not candidates:
        fail(f'"{word}" is not a kind that can be previewed. Use one of: {", ".join(_CHOICES)}.')
    return candidates, namespace, rest[-1]


def _find(snapshot: Snapshot, candidates: list[Kind], namespace: str, name: str) -> Workload:
    """Return the named workload. As in kubectl, the built-in kind wins if two kinds share a name."""
    others: list[str] = []
    for kind in candidates:
        of_kind = [w for w in snapshot.all(Workload) if (w.group, w.kind) == (kind.group, kind.name)]
        matches = [w for w in of_kind if w.name == name and namespace in ("", w.namespace)]
        if len(matches) > 1:
            fail(f"There is a {name} in each of {', '.join(w.namespace for w in matches)}. Name one with -n.")
        if matches:
            return matches[0]
        if gaps := snapshot.gaps([kind], namespace):
            fail(f"{gaps[0]}.")
        others += [f"{w.namespace}/{w.name}" for w in of_kind]

    return fail(_not_found(snapshot, candidates[0], f"{namespace}/{name}".lstrip("/"), others))


def _not_found(snapshot: Snapshot, kind: Kind, wanted: str, others: list[str]) -> str:
    close = get_close_matches(wanted, others, cutoff=0.4)
    where = "The file" if snapshot.coverage.from_file else "The cluster"
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    return f"{where} has no {kind.name} {wanted}.{hint}"
